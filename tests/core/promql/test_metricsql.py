"""What vmalert leaves to its step is written out."""

import pytest

from alertscore.core.errors import InputError
from alertscore.core.promql.metricsql import with_windows
from alertscore.core.rules.routing import Route
from alertscore.core.rules.rule import Rule


@pytest.mark.parametrize(
    ("terse", "spelt"),
    [
        ('increase(a{b="c,)"}) > 1', 'increase(a{b="c,)"}[300s]) > 1'),
        ("rate(a offset 1h)", "rate(a[300s] offset 1h)"),
        ("quantile_over_time(0.9, a)", "quantile_over_time(0.9, a[300s])"),
        ("predict_linear(a, 60)", "predict_linear(a[300s], 60)"),
        ("max_over_time(rate(a) / 2)", "max_over_time((rate(a[300s]) / 2)[300s:300s])"),
        ("avg_over_time(sum(a)[1h:])", "avg_over_time(sum(a)[1h:300s])"),
        ("rate(offset)", "rate(offset)"),
        ("rate(a[2i])", "rate(a[600s])"),
        ("rate(a[5m]) > rate(b[1h:1m])", "rate(a[5m]) > rate(b[1h:1m])"),
    ],
)
def test_windows(terse, spelt):
    assert with_windows(terse) == spelt


@pytest.mark.parametrize("function", ["range_max", "running_sum", "keep_last_value", "topk_avg"])
def test_a_function_of_the_whole_range_is_refused(function):
    with pytest.raises(InputError, match=function):
        Rule(name="R", expr=f"{function}(a) > 1").check()


def test_its_alerts_are_already_as_old_as_the_usual_group_wait():
    routes = Route(routes=(Route(group_wait=60_000),)).waiting_only_over(30_000)
    assert [route.group_wait for route in routes.walk()] == [0, 60_000]

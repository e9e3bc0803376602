import pytest

from alertscore.core.advice.exclusions import Hours, without_exclusions
from alertscore.core.advice.limits import level_beyond
from alertscore.core.advice.naming import name_series
from alertscore.core.arrays import ints
from alertscore.core.promql.editing import narrowed, operands, with_selector
from alertscore.core.promql.selector import Matcher, format_matchers
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK
from alertscore.core.tuning.schedules import Schedule, daily_schedule, weekly_schedule
from alertscore.core.workloads import lasting_series
from tests.support.data import T0
from tests.support.worlds import bursts

INF = float("inf")


@pytest.mark.parametrize(
    ("peak", "height", "ceiling", "level"),
    [(92, 52, 100, 95), (200, 190, INF, 220), (99.9, 60, 100, 100), (0.43, 0.3, 1, 0.45)],
)
def test_a_limit_is_a_round_number_a_little_beyond_the_habit(peak, height, ceiling, level):
    assert level_beyond(peak, height, ceiling) == level


def test_hours_may_pass_midnight():
    saturday = (T0 + 6 * DAY + 22 * HOUR) % WEEK
    weekly = Hours.around(Schedule(WEEK, saturday, saturday + 3 * HOUR), HOUR, HOUR)
    clock = "day_of_week() * 24 + hour()"
    assert weekly.condition == f"({clock} >= 165 or {clock} < 3)"
    daily = Hours.around(Schedule(DAY, 23 * HOUR, 23 * HOUR), 0, HOUR)
    assert daily.condition == "(hour() >= 23 or hour() < 1)"
    assert daily.hold(ints([T0, T0 + HOUR])).tolist() == [True, False]


def test_a_schedule_must_beat_chance():
    scattered = [
        ints([T0 + minute * MINUTE for minute, _, _ in bursts(0, seed=seed)]) for seed in range(50)
    ]
    assert sum(daily_schedule(onsets) is not None for onsets in scattered) <= 5
    assert daily_schedule(ints([T0 + day * DAY + 2 * HOUR for day in (0, 2, 3, 5)]))
    sundays = ints([T0 + week * WEEK for week in range(3)])
    assert weekly_schedule(sundays) and not daily_schedule(sundays)
    assert not weekly_schedule(ints([T0, T0 + WEEK, T0 + 3 * WEEK]))


def test_series_are_named_by_their_subject_and_pods_by_their_workload():
    disks = [{"instance": host, "device": disk} for host in "ab" for disk in ("sda", "sdb")]
    assert format_matchers(name_series(disks, {0, 1})) == 'instance="a"'
    assert format_matchers(name_series(disks, {0})) == 'instance="a",device="sda"'
    assert name_series(disks, {0, 3}) is None
    pods = [{"pod": pod} for pod in ("api-7d9f6c5b4-x2k9p", "api-gateway-7d9f6c5b4-b7t5m")]
    (matcher,) = name_series(pods, {0})
    assert matcher.accepts("api-5c8b7d6f9-qq2vz") and not matcher.accepts(pods[1]["pod"])


@pytest.mark.parametrize(
    ("names", "named"),
    [
        (("node-exporter-x2k9p", "node-exporter-b7t5m"), 'instance="a"'),
        (("db-0", "db-1"), 'pod="db-0"'),
        (("blackbox-6d4cf56db6-x7k2p",) * 2, 'instance="a"'),
        (("exporter-0",) * 2, 'instance="a"'),
    ],
)
def test_pods_that_are_not_interchangeable_have_habits_of_their_own(names, named):
    pods = [{"pod": pod, "instance": host} for pod, host in zip(names, "ab", strict=True)]
    assert lasting_series(pods).tolist() == [0, 1]
    assert named in format_matchers(name_series(pods, {0}))


def test_a_daemon_set_has_a_series_for_each_node():
    pods = [{"pod": f"agent-{suffix}", "instance": "ksm"} for suffix in ("x2k9p", "b7t5m", "qq2vz")]
    assert lasting_series(pods).tolist() == [0, 1, 2]
    placed = [pod | {"node": node} for pod, node in zip(pods, "aab", strict=True)]
    assert lasting_series(placed).tolist() == [0, 0, 1]


def test_text_is_edited_only_where_the_selector_stands():
    expr = 'sum by (a) (a{b="or"}) / a or {"x.y"} # a'
    assert operands(expr, "or") == ['sum by (a) (a{b="or"}) / a', '{"x.y"} # a']
    assert with_selector(expr, "a", "c") == 'sum by (a) (a{b="or"}) / c or {"x.y"} # a'
    assert '{"x.y", "h.n"="1"}' in narrowed(expr, '{__name__="x.y"}', [Matcher("h.n", "1")])
    assert without_exclusions("a > 1 unless b unless on () (hour() < 4)") == (
        "a > 1 unless b",
        ["on () (hour() < 4)"],
    )

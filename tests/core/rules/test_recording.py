import pytest

from alertscore.core.errors import InputError
from alertscore.core.promql.syntax import same_expression
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, SECOND


def records(name, expr, **fields):
    return Rule(name=name, expr=expr, records=True, **fields)


@pytest.mark.parametrize(
    ("expr", "count"),
    [("load + load", 2), ('x{load="load"}', 0), ("sum by (load) (x)", 0), ("load(x)", 0)],
)
def test_only_a_metric_of_that_name_is_a_use(expr, count):
    assert len(recording.uses(expr, "load")) == count


def test_what_a_rule_reads_includes_what_those_read():
    others = [records("a", "b * 2"), records("b", "x"), records("ab", "y")]
    assert recording.read_by([Rule(name="R", expr="a > 1")], others) == others[:2]


def test_a_change_spreads_to_readers_and_spacing_is_none():
    old = [records("a", "b*2"), records("b", "x"), records("c", "y+1")]
    new = [records("a", "b*2"), records("b", "z"), records("c", "y + 1")]
    assert recording.changed(old, new) == {"a", "b"}


@pytest.mark.parametrize(
    ("expr", "step", "expected"),
    [
        ("a > 1", MINUTE, "((x / 2)) > 1"),
        ("max_over_time(a[5m])", MINUTE, "max_over_time(((x / 2))[5m:1m])"),
        ("a > 1", 15 * SECOND, "last_over_time(((x / 2))[59999ms:1m]) > 1"),
    ],
)
def test_a_name_is_replaced_by_what_would_have_been_recorded(expr, step, expected):
    assert same_expression(recording.substitute(expr, [records("a", "x / 2")], step), expected)


@pytest.mark.parametrize(("expr", "fields"), [("a @ 5", {}), ("a", {"limit": 1})])
def test_what_would_give_other_series_is_refused(expr, fields):
    with pytest.raises(InputError):
        recording.substitute(expr, [records("a", "x", **fields)], MINUTE)

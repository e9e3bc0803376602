import pytest

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Selector
from alertscore.core.promql.syntax import parse, selectors
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.rules.rule import Rule


@pytest.mark.parametrize(
    ("expr", "op", "value", "rewritten", "value_expr"),
    [
        ("x > 80", ">", 80, "x > 7", "x"),
        ("80 <= x", ">=", 80, "7 <= x", "x"),
        ("((x) < (10))", "<", 10, "((x) < (7))", "((x))"),
        ("x / y * 100 > 3 * 1024 # why", ">", 3072, "x / y * 100 > 7 # why", "x / y * 100 # why"),
        ("x < -1.5e1", "<", -15, "x < 7", "x"),
        (
            'x{a="b > 3"} > .5 and on(a) y',
            ">",
            0.5,
            'x{a="b > 3"} > 7 and on(a) y',
            'x{a="b > 3"} and on(a) y',
        ),
        ("(x > 1 unless y) and z", ">", 1, "(x > 7 unless y) and z", "(x unless y) and z"),
        (
            "holt_winters(x[1h], 0.3, 0.3) > 2",
            ">",
            2,
            "holt_winters(x[1h], 0.3, 0.3) > 7",
            "holt_winters(x[1h], 0.3, 0.3)",
        ),
        ("x > 1 or y", ">", 1, "x > 7 or y", None),
        ("(x > 1 and z) or y", ">", 1, "(x > 7 and z) or y", None),
        ("y and x > 1", ">", 1, "y and x > 7", None),
        ("y unless on(a) (x > 1)", ">", 1, "y unless on(a) (x > 7)", None),
        ("count(x > 1)", ">", 1, "count(x > 7)", None),
        ("(x > 1) * y", ">", 1, "(x > 7) * y", None),
        ("x > bool 1", ">", 1, "x > bool 7", None),
    ],
)
def test_the_threshold_is_found_and_one_fetch_is_used_only_where_sound(
    expr, op, value, rewritten, value_expr
):
    (found,) = find_thresholds(expr)
    assert (found.op, found.value, found.with_value(7), found.value_expr) == (
        op,
        value,
        rewritten,
        value_expr,
    )


@pytest.mark.parametrize(
    "expr", ["x > y", "x > 2 * y", "absent(x)", "1 > bool 0", "x >", "> 3", ")) > ("]
)
def test_no_threshold(expr):
    assert find_thresholds(expr) == []


def test_selectors_lose_their_ranges_and_offsets():
    assert sorted(selectors('rate(a{b="}"}[5m] offset 1h) / c offset 1d')) == ['a{b="}"}', "c"]


def test_labels_take_their_precedence_and_templates():
    labels = {
        "a": "rule",
        "gone": "",
        "t": "{{ $labels.a }}-{{- .Labels.instance | stripPort | toUpper }}{{ $labels.no }}",
    }
    series = {
        "__name__": "x",
        "a": "series",
        "gone": "1",
        "instance": "nas:1",
        "alertname": "other",
    }
    assert Rule(name="R", expr="x", labels=labels).alert_labels(series) == {
        "a": "rule",
        "instance": "nas:1",
        "t": "series-NAS",
    }


def test_a_pathological_pattern_takes_linear_time():
    assert not Selector.parse('{kind=~"(a+)+(a|aa)*b"}').matches({"kind": "a" * 4000})


@pytest.mark.parametrize(
    "expr",
    ["(" * 9000 + "x" + ")" * 9000, "-" * 19000 + "x", "x+" * 9000 + "x", "x" * 30_000],
    ids=range(4),
)
def test_an_expression_that_would_overflow_the_parser_is_refused(expr):
    with pytest.raises(InputError, match=r"more than|longer than"):
        parse(expr)

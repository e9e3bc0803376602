"""Finding a rule's firings exactly, without evaluating it at every tick.

A rule with `for: 15m` fires only where its condition holds for 15 minutes on end. One look every
15 minutes therefore meets each such stretch, and only the time around those looks needs the rest.
"""

from collections.abc import Sequence

from alertscore.core.arrays import distinct
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches
from alertscore.core.labels import Labels
from alertscore.core.promql.reach import is_partitioned_by
from alertscore.core.promql.rewrite import narrowed_if_valid
from alertscore.core.promql.selector import any_of
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import ceil_div

_LEAST_STRIDE = 3  # with less, the second look costs more than the first saves
# Evaluating fewer points than this, or fewer ticks, is quicker than making another request.
_BRIDGED_POINTS, _BRIDGED_TICKS = 4000, 360
_MOST_VALUES = 100  # in one matcher


def stride_of(rule: Rule, grid: Grid) -> int:
    """The most ticks between two evaluations that still meet every stretch that could fire."""
    if rule.keep_firing_for or rule.limit or rule.grafana:  # then any stretch can
        return 1
    stride = ceil_div(rule.hold, grid.step) + 1
    return stride if stride >= _LEAST_STRIDE else 1


def thinned(grid: Grid, stride: int) -> Grid:
    """Every tick of a grid that is a multiple of the stride."""
    first, last = ceil_div(grid.first, stride), grid.last // stride
    return Grid(first, last, grid.step * stride, grid.offset, grid.phase)


def parts_around(met: Stretches, grid: Grid, stride: int) -> list[Grid]:
    """The parts of the full grid to evaluate around the stretches `met` on the thinned one."""
    bridged = max(_BRIDGED_TICKS, _BRIDGED_POINTS // max(1, len(distinct(met.series))))
    spans = Spans.union((met.first - 1) * stride + 1, met.after * stride + bridged)
    return [grid.cut(first, after - bridged - 1) for first, after in spans.stretches()]


def focused(rule: Rule, expr: str, alerts: Sequence[Labels]) -> str:
    """Add matchers to an expression, so that it reads only the series behind these alerts.

    The expression is returned as it is where that could change its results.
    """
    if rule.exports_labels or rule.grafana or not alerts:  # their labels are not the series' own
        return expr
    shared = set.intersection(*map(set, alerts)) - rule.labels.keys()
    values_by_label = {name: sorted({labels[name] for labels in alerts}) for name in sorted(shared)}
    matchers = [
        any_of(name, values)
        for name, values in values_by_label.items()
        if len(values) <= _MOST_VALUES and is_partitioned_by(expr, name)
    ]
    return narrowed_if_valid(expr, matchers)

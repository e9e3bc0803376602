"""One branch of a rule's `or`, or its whole expression: what it compares, and how it fired."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats, Ints, ints
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches, fire
from alertscore.core.inference.heuristics import CLOCK_UNITS
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.syntax import metric_names, tokenize
from alertscore.core.promql.threshold import Threshold
from alertscore.core.promql.units import ceiling_of
from alertscore.core.search.edits import Signal
from alertscore.core.search.habits import Firings, Habit
from alertscore.core.search.values import Points
from alertscore.core.times import Millis, ceil_div
from alertscore.core.workloads import lasting_series

_FAILURE_WORDS = re.compile(
    r"(?<![a-z])(fail|kill|oom|crash|restart)|_(down|dead|code|state|status)\b|Fail"
)
_COUNTING_EVENTS = frozenset({"absent", "absent_over_time", "changes", "resets"})


class ValueSample(Struct, frozen=True, kw_only=True):
    """The compared value of every series that a branch watches, at a few hundred times."""

    labels: Sequence[Labels]
    points: Points  # numbered by `labels`
    grid: Grid


class Branch(Struct, frozen=True, kw_only=True):
    expr: str
    threshold: Threshold | None  # the comparison that decides it, if one does
    watched: Sequence[Labels]  # the series that it reads, as alerts would carry them
    firing: Stretches
    firings: Firings  # row for row with `firing`
    habits: Sequence[Habit] = ()
    is_flag: bool = False  # its value is only ever 0 or 1
    is_age: bool = False  # its value rises with the clock until something renews it

    @property
    def level(self) -> Threshold | None:
        """Its threshold, if that is a level that an edit could move, and not a state."""
        threshold = self.threshold
        return threshold if threshold and threshold.is_inequality and not self.is_state else None

    @property
    def is_state(self) -> bool:
        """Whether it tests a state, such as down, absent or killed, and not a level."""
        return self.is_flag or is_about_state(self.expr, self.threshold)

    @property
    def ceiling(self) -> float:
        """The worst that its value can get, signed, or infinity if no bound is known."""
        assert self.threshold is not None
        return ceiling_of(self.threshold, float(self.firings.peak.max(initial=-np.inf)))


def is_about_state(expr: str, threshold: Threshold | None) -> bool:
    """Whether a condition tests for a failure and not a level, going by its text."""
    words = {token.text for token in tokenize(expr)}
    if not _COUNTING_EVENTS.isdisjoint(words):
        return True
    compared = threshold.operand if threshold else expr
    if any(map(_FAILURE_WORDS.search, metric_names(compared))):
        return True
    if threshold is None:
        return words.isdisjoint({"<", "<=", ">", ">="})
    is_about_any = (threshold.op, threshold.value) in ((">", 0), ("<=", 0))
    return is_about_any or not threshold.is_inequality


def measure(expr: str, signal: Signal, sample: ValueSample, threshold: Threshold | None) -> Branch:
    """Fire one branch of a rule, and measure the peak and length of each firing.

    The caller marks which firings belong to incidents or were labelled noise.
    """
    rule, grid = signal.rule, signal.grid
    # Fetched first, so that `holds` can be answered from these values without another query.
    breaches = signal.breaches(threshold) if threshold and threshold.is_inequality else None
    holding = signal.holds(expr)
    firing = fire(holding, grid, rule.hold, rule.keep_firing_for)
    # A firing is measured from when its condition first held to when it last did.
    first = np.maximum(firing.first - ceil_div(rule.hold, grid.step), grid.first)
    last_held = np.searchsorted(holding.keyed().start, firing.keyed().end) - 1
    after = np.where(firing.after > grid.last, firing.after, holding.after[last_held])

    labels = signal.label_sets.labels
    # The sample's series come first, so one numbering serves both.
    lasting = lasting_series([*sample.labels, *labels])
    sampled, series = lasting[sample.points.series], lasting[len(sample.labels) :][firing.series]
    count = int(lasting.max(initial=-1)) + 1
    seen_since = np.full(count, grid.time(grid.first if threshold is None else grid.last))
    np.minimum.at(seen_since, sampled, sample.grid.time(sample.points.ticks))
    np.minimum.at(seen_since, series, grid.time(first))

    peak, usual = np.zeros(len(first)), np.zeros(len(first))
    if threshold and breaches:
        peak = breaches.highest(Stretches(firing.series, first, after), threshold.sign)
        medians = _medians(sampled, threshold.sign * sample.points.values, count)
        usual = np.fmin(medians[series], threshold.sign * threshold.value)
    firings = Firings(
        series=series,
        onset=grid.time(first),
        length=ints((after - first) * grid.step),
        peak=peak,
        usual=usual,
        seen_since=seen_since[series],
        is_real=~np.isfinite(peak),  # an infinite value is beyond every habit
        is_said_noise=np.zeros(len(first), dtype=bool),
        nearness=np.zeros(len(first), dtype=np.int64),
    )
    return Branch(
        expr=expr,
        threshold=threshold,
        watched=list({label_key(read): read for read in (*sample.labels, *labels)}.values()),
        firing=firing,
        firings=firings,
        is_flag=bool(threshold and _is_flag(threshold, sample, peak)),
        is_age=bool(threshold and threshold.rises and breaches and _is_age(breaches, grid.step)),
    )


def _medians(groups: Ints, values: Floats, count: int) -> Floats:
    """The median of each group's values, or NaN for a group with none."""
    order = np.argsort(groups, kind="stable")
    edges = groups[order].searchsorted(np.arange(count + 1))
    medians = np.full(count, np.nan)
    for group in np.flatnonzero(np.diff(edges)):
        members = values[order[edges[group] : edges[group + 1]]]
        medians[group] = np.partition(members, len(members) // 2)[len(members) // 2]
    return medians


def _is_flag(threshold: Threshold, sample: ValueSample, peaks: Floats) -> bool:
    """Whether the value is only ever 0 or 1, and the threshold tells the two apart."""
    seen = np.concatenate((sample.points.values, np.abs(peaks)))
    return threshold.passes(0) != threshold.passes(1) and bool(np.isin(seen, (0, 1)).all())


def _is_age(breaches: Points, step: Millis) -> bool:
    """Whether the breaching values nearly always rise at the pace of the clock."""
    rises = np.diff(breaches.values)[np.diff(breaches.ticks) == 1]
    if not len(rises):
        return False
    ticks_by_clock = (np.isclose(rises, step / unit, rtol=0.1) for unit in CLOCK_UNITS)
    return any(is_by_clock.mean() > 0.9 for is_by_clock in ticks_by_clock)

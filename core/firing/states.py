"""Alert states, worked out from when an expression held, as Prometheus does it."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.errors import DuplicateLabelsError
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import LabelKey, Labels, format_labels, label_key, without
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import TIME_BITS, TIME_MASK, LabelSets
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import Millis, ceil_div, format_time


class Stretches(Struct, frozen=True):
    """Ticks `[first, after)`, sorted by series and then by time."""

    series: Ints
    first: Ints
    after: Ints
    # Of a Grafana rule: while Grafana knows of each series. Nothing keeps firing beyond that.
    known: "Stretches | None" = None

    @classmethod
    def throughout(cls, series: Ints, grid: Grid) -> "Stretches":
        """One stretch for each of these series, over the whole grid."""
        return cls(series, np.full(len(series), grid.first), np.full(len(series), grid.last + 1))

    @classmethod
    def empty(cls) -> "Stretches":
        return cls(ints(), ints(), ints())

    def take(self, rows: Ints | Flags) -> "Stretches":
        """These rows only."""
        return Stretches(self.series[rows], self.first[rows], self.after[rows])

    def within(self, grid: Grid) -> "Stretches":
        """Cut to a grid, as if nothing had been evaluated outside it."""
        first = np.maximum(self.first, grid.first)
        after = np.minimum(self.after, grid.last + 1)
        return Stretches(self.series, first, after).take(after > first)

    def union(self, *others: "Stretches") -> "Stretches":
        """The ticks that lie in these stretches or in any of the others."""
        spans = [part.keyed() for part in (self, *others)]
        starts, ends = [s.start for s in spans], [s.end for s in spans]
        return Stretches.of_keyed(Spans.union(np.concatenate(starts), np.concatenate(ends)))

    def intersect(self, other: "Stretches") -> "Stretches":
        """The ticks that lie in both."""
        return Stretches.of_keyed(self.keyed().intersect(other.keyed()))

    def during(self, ticks: Spans) -> "Stretches":
        """The parts that lie in some spans of ticks, which are the same for every series."""
        rows, first, after = Spans(self.first, self.after).overlaps(ticks)
        return Stretches(self.series[rows], first, after)

    def keyed(self) -> Spans:
        """These stretches as one set of spans, with the series in the high bits of each tick."""
        return Spans(
            (self.series << TIME_BITS) + self.first, (self.series << TIME_BITS) + self.after
        )

    @classmethod
    def of_keyed(cls, spans: Spans) -> "Stretches":
        """Make stretches of spans that have the series in the high bits of each tick."""
        return cls(spans.start >> TIME_BITS, spans.start & TIME_MASK, spans.end & TIME_MASK)

    def chain_starts(self, gap: int) -> Flags:
        """Which stretches begin more than `gap` ticks after the previous one of their series."""
        starts = np.ones(len(self.first), dtype=bool)
        starts[1:] = (self.series[1:] != self.series[:-1]) | (
            self.first[1:] - self.after[:-1] > gap
        )
        return starts


class Numbering:
    """Gives each alert label set a number, and keeps them in that order."""

    def __init__(self) -> None:
        self.labels: list[Labels] = []
        self._numbers: dict[LabelKey, int] = {}

    def __call__(self, labels: Labels) -> int:
        number = self._numbers.setdefault(label_key(labels), len(self.labels))
        if number == len(self.labels):
            self.labels.append(labels)
        return number

    def of(self, alerts: AlertTable, ignoring: Collection[str] = ()) -> Ints:
        """The number of each alert's label set, less any labels to ignore."""
        label_sets = alerts.label_sets.labels
        if ignoring:
            label_sets = [without(labels, ignoring) for labels in label_sets]
        return ints(list(map(self, label_sets)))[alerts.series]


class Presence:
    """Collects an expression's results chunk by chunk, keeping only where they were present."""

    def __init__(self, rule: Rule, grid: Grid) -> None:
        self._rule = rule
        self._grid = grid
        self._numbering = Numbering()
        self._parts: list[Ints] = [np.empty((3, 0), dtype=np.int64)]
        self.labels = self._numbering.labels

    def add(self, chunk: Iterable[Series]) -> None:
        """Take in one chunk of results."""
        limits = np.array(self._rule.value_limits)
        for series in chunk:
            if not len(series.ticks):
                continue
            if not len(limits):
                self._add(series.labels, series.ticks)
                continue
            # Values on the same side of every limit give the same labels. Searching from both ends
            # makes "equal to a limit" a side of its own.
            sides = limits.searchsorted(series.values) + limits.searchsorted(series.values, "right")
            sides[np.isnan(series.values)] = -1
            for side, row in zip(*np.unique(sides, return_index=True), strict=True):
                self._add(series.labels, series.ticks[sides == side], series.values[row])

    def _add(self, labels: Labels, ticks: Ints, value: float = 0) -> None:
        breaks = np.flatnonzero(np.diff(ticks) != 1)
        first = ticks[np.append(0, breaks + 1)]
        last = ticks[np.append(breaks, -1)]
        number = self._numbering(self._rule.alert_labels(labels, value))
        self._parts.append(np.stack((np.full(len(first), number), first, last + 1)))

    def stretches(self) -> Stretches:
        """When each alert label set was present, over all the chunks."""
        return joined(Stretches(*np.concatenate(self._parts, axis=1)), self.labels, self._grid)


def joined(pieces: Stretches, labels: Sequence[Labels], grid: Grid) -> Stretches:
    """Sort pieces of stretches, and join those that a chunk's edge cut apart."""
    if not len(pieces.first):  # as in most drills
        return pieces
    stretches = pieces.take(np.lexsort((pieces.first, pieces.series)))
    clashes = np.flatnonzero(~stretches.chain_starts(-1))
    if len(clashes):
        series = stretches.series[clashes[0]]
        tick = int(stretches.first[clashes[0]])
        raise DuplicateLabelsError(
            f"two series give the labels {format_labels(labels[series])} at "
            f"{format_time(grid.time(tick))}, which fails the rule in Prometheus too"
        )
    starts = stretches.chain_starts(0)
    return Stretches(
        stretches.series[starts], stretches.first[starts], stretches.after[np.roll(starts, -1)]
    )


def fire(
    stretches: Stretches, grid: Grid, hold: Millis, keep_firing_for: Millis, limit: int = 0
) -> Stretches:
    """The ticks at which each series was firing."""
    if not len(stretches.first):
        return stretches
    if keep_firing_for and stretches.known is not None:
        return _fire_while_known(stretches, stretches.known, grid, hold, keep_firing_for)
    wait = ceil_div(hold, grid.step)
    keep = ceil_div(keep_firing_for, grid.step)
    if limit and _most_at_once(stretches, keep) > limit:
        return fire_stepwise(stretches, grid, hold, keep_firing_for, limit)
    # Stretches no more than `keep` apart form a chain. It fires from its first stretch that
    # outlasts `for` until `keep` after its last.
    starts = stretches.chain_starts(keep)
    chain = np.cumsum(starts) - 1
    long = np.flatnonzero(stretches.after - stretches.first > wait)
    long = long[np.diff(chain[long], prepend=-1) > 0]
    chain_end = stretches.after[np.roll(starts, -1)]
    return Stretches(
        stretches.series[long], stretches.first[long] + wait, chain_end[chain[long]] + keep
    ).within(grid)


def _fire_while_known(
    stretches: Stretches, known: Stretches, grid: Grid, hold: Millis, keep_firing_for: Millis
) -> Stretches:
    """As `fire`, but a series that is forgotten resolves, and starts anew if it returns."""
    rows = np.searchsorted(known.keyed().start, stretches.keyed().start, side="right") - 1
    firing = fire(Stretches(rows, stretches.first, stretches.after), grid, hold, keep_firing_for)
    after = np.minimum(firing.after, known.after[firing.series])
    return Stretches(known.series[firing.series], firing.first, after)


def fire_stepwise(
    stretches: Stretches, grid: Grid, hold: Millis, keep_firing_for: Millis, limit: int = 0
) -> Stretches:
    """Do what `fire` does, one evaluation at a time.

    This is needed where a group's `limit` is passed, since that erases the rule's state.
    """
    changes: dict[int, list[int]] = {}
    for series, first, after in np.stack(
        (stretches.series, stretches.first, stretches.after), axis=1
    ).tolist():
        changes.setdefault(first, []).append(series)
        changes.setdefault(after, []).append(series)
    present: set[int] = set()
    active_at: dict[int, int] = {}
    fired_at: dict[int, int] = {}
    absent_since: dict[int, int] = {}
    alerts = []

    def resolve(series: int, tick: int) -> None:
        del active_at[series]
        absent_since.pop(series, None)
        start = fired_at.pop(series, tick)
        if start < tick:
            alerts.append((series, start, tick))

    for tick in range(grid.first, grid.last + 1):
        present ^= set(changes.get(tick, ()))
        for series in active_at.keys() - present:
            absent_for = (tick - absent_since.setdefault(series, tick)) * grid.step
            if series not in fired_at or absent_for >= keep_firing_for:
                resolve(series, tick)
        for series in present:
            absent_since.pop(series, None)
            if (tick - active_at.setdefault(series, tick)) * grid.step >= hold:
                fired_at.setdefault(series, tick)
        if limit and len(active_at) > limit:
            for series in list(active_at):
                resolve(series, tick)
    for series in list(active_at):
        resolve(series, grid.last + 1)
    return Stretches(*ints(sorted(alerts)).reshape(-1, 3).T)


def to_alerts(name: str, label_sets: LabelSets, firing: Stretches, grid: Grid) -> AlertTable:
    """Turn firing stretches into alerts. One that reaches the grid's end is still open."""
    end = np.where(firing.after > grid.last, OPEN, grid.time(firing.after))
    return AlertTable.build(name, label_sets, firing.series, grid.time(firing.first), end)


def combine(name: str, tables: list[AlertTable]) -> AlertTable:
    """Join the alerts of rules that share a name.

    Of those with equal labels and start, the longest stands for all.
    """
    if len(tables) == 1:
        return tables[0]
    numbering = Numbering()
    parts = [np.empty((3, 0), dtype=np.int64)]
    for table in tables:
        parts.append(np.stack((numbering.of(table), table.start, table.end)))
    rows = np.unique(np.concatenate(parts, axis=1), axis=1)
    longest = np.diff(rows[:2], append=-1).any(axis=0)
    series, start, end = rows[:, longest]
    return AlertTable.build(name, LabelSets(numbering.labels, name), series, start, end)


def _most_at_once(stretches: Stretches, keep: int) -> int:
    """An upper bound on how many series were ever pending or firing together."""
    first = np.sort(stretches.first)
    after = np.sort(stretches.after + keep)
    begun = np.arange(1, len(first) + 1)
    return int((begun - np.searchsorted(after, first, side="right")).max(initial=0))

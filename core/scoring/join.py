"""Which alerts agree with which incidents, without comparing every pair.

Two label sets agree when they are equal on the names they share. So for each combination of
shared names, both sides fall into classes of equal values. A class number above the bits of a
time makes one sortable key, and every question becomes a binary search. With two decimal digits
for the time, where the code has TIME_BITS:

    alerts on nas (class 1) at 10 and 50, and on pi (class 2) at 20    110  150  220
    an incident on nas from 15 to 60                                   115 to 160
    so a search for that range finds the one alert that matches        150
"""

from bisect import insort
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import NONE, Flags, Ints, expanded, ints
from alertscore.core.labels import LabelKey, Labels, alternatives, comparable, label_key
from alertscore.core.scoring.spans import Spans, covering, range_max

TIME_BITS = 43
TIME_MASK = 2**TIME_BITS - 1

# A shape is a combination of label names. Each on one side is joined with each on the other. Past
# this many pairs of shapes, listing the agreeing rows is quicker, as long as they fit in memory.
_MANY_SHAPES = 400
_MAX_PAIRS = 20_000_000
_MAX_LISTED = 10_000  # combinations of the values that one row lists
# New label sets are inserted one by one only where the old are this many times as numerous.
_INSERTION_RATIO = 10

LabelNames = tuple[str, ...]
LabelValues = tuple[str, ...]


class LabelSets:
    """A numbered list of label sets, with what has been worked out about them."""

    def __init__(self, labels: Sequence[Labels], rule: str | None = None) -> None:
        self.labels = labels
        self._rule = rule
        self._order: list[int] = []
        self._columns: dict[str, tuple[list[str], Ints]] = {}
        self._projections: dict[tuple[LabelNames, LabelNames], tuple[list[LabelValues], Ints]] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def extended(self, more: Sequence[Labels]) -> "LabelSets":
        """A copy with more members. What was worked out for the old ones is reused."""
        result = LabelSets([*self.labels, *more], self._rule)
        result._order = self._order
        result._projections = dict(self._projections)
        return result

    def comparable(self, number: int) -> dict[str, str]:
        """One member's labels as they are compared, with `alertname` for a rule's."""
        labels = comparable(self.labels[number])
        if self._rule is not None:
            labels["alertname"] = self._rule
        return labels

    @cached_property
    def ranks(self) -> Ints:
        """Each member's position when they are sorted by their labels."""

        def key(number: int) -> LabelKey:
            return label_key(self.labels[number])

        order = self._order[:]
        new = range(len(self._order), len(self))
        if len(new) * _INSERTION_RATIO > len(order):
            order = sorted(range(len(self)), key=key)
        else:
            for number in new:
                insort(order, number, key=key)
        self._order = order
        return np.argsort(ints(order))

    @cached_property
    def by_names(self) -> dict[LabelNames, Ints]:
        """The members that have each combination of label names."""
        extra = () if self._rule is None else ("alertname",)
        members: dict[LabelNames, list[int]] = {}
        for number, labels in enumerate(self.labels):
            members.setdefault(tuple(labels), []).append(number)
        shapes: dict[LabelNames, Ints] = {}
        for names, numbers in members.items():
            shape = tuple(sorted({*names, *extra}))
            shapes[shape] = np.sort(np.append(shapes.get(shape, ints()), numbers))
        return shapes

    def project(self, shape: LabelNames, names: LabelNames) -> tuple[list[LabelValues], Ints]:
        """The distinct values of `names` among a shape's members, and which each one has."""
        members = self.by_names[shape]
        values, coded = self._projections.get((shape, names), ([], ints()))
        if len(coded) < len(members):
            codes = {value: code for code, value in enumerate(values)}
            rows = (self.comparable(number) for number in members[len(coded) :].tolist())
            new = [codes.setdefault(tuple(row[n] for n in names), len(codes)) for row in rows]
            values = list(codes)
            coded = np.append(coded, new)
            self._projections[shape, names] = (values, coded)
        return values, coded

    def column(self, name: str) -> tuple[list[str], Ints]:
        """The distinct values of one label as given, and which each member has."""
        if name not in self._columns:
            codes: dict[str, int] = {}
            coded = [codes.setdefault(labels.get(name, ""), len(codes)) for labels in self.labels]
            self._columns[name] = list(codes), ints(coded)
        return self._columns[name]


class JoinSide(Struct, frozen=True):
    """Rows sorted by class and then by start, with each one's class in its high bits."""

    rows: Ints
    keys: Ints

    def where(self, wanted: Flags | None) -> "JoinSide":
        """Only the wanted rows; all of them if `wanted` is None."""
        if wanted is None:
            return self
        selected = wanted[self.rows]
        return JoinSide(self.rows[selected], self.keys[selected])

    def keyed(self, times: Ints) -> Ints:
        """Each row's time, with the row's class in the bits above it."""
        return ints(self.keys + np.minimum(np.maximum(times[self.rows], 0), TIME_MASK))


class Join(Struct, frozen=True):
    """Pairs of sides within which equal classes mean agreeing labels."""

    blocks: tuple[tuple[JoinSide, JoinSide], ...]

    @classmethod
    def of_pairs(cls, left: Ints, right: Ints) -> "Join":
        """A join in which exactly these pairs of rows agree.

        Each right row is a class of its own, and a left row stands in one class for each of its
        pairs.
        """
        rows = np.unique(right)
        return cls(((_side(left, right), _side(rows, rows)),) if len(rows) else ())

    def flipped(self) -> "Join":
        """The same join with left and right exchanged."""
        return Join(tuple((right, left) for left, right in self.blocks))

    def extended(self, other: "Join", offset: int) -> "Join":
        """Add the blocks of another join, whose right rows come `offset` rows later."""
        moved = ((left, replace(right, rows=right.rows + offset)) for left, right in other.blocks)
        return Join((*self.blocks, *moved))

    def where(self, left: Flags | None = None, right: Flags | None = None) -> "Join":
        """Restrict the join to the flagged rows of either side."""
        sides = ((one.where(left), other.where(right)) for one, other in self.blocks)
        return Join(tuple(pair for pair in sides if len(pair[0].rows) and len(pair[1].rows)))

    def among(self, left_groups: Ints, allowed: Ints) -> "Join":
        """Restrict the join to `allowed`: sorted pairs of a right row and a left row's group.

        Each class is split by group. A right row stands in one part for each group that it allows.
        """
        allowed_rows, allowed_groups = allowed.T
        blocks = []
        for left, right in self.blocks:
            first, after = allowed_rows.searchsorted([right.rows, right.rows + 1])
            positions, pairs = expanded(first, after - first)
            # A key has its class in the high bits, which leaves the low ones for the group.
            right_parts = right.keys[positions] + allowed_groups[pairs]
            left_parts = left.keys + left_groups[left.rows]
            parts, numbers = np.unique(right_parts, return_inverse=True)
            if (is_paired := np.isin(left_parts, parts)).any():
                left_side = _side(left.rows[is_paired], parts.searchsorted(left_parts[is_paired]))
                blocks.append((left_side, _side(right.rows[positions], numbers)))
        return Join(tuple(blocks))

    def partners(self) -> Iterator[tuple[int, Ints]]:
        """Each right row, with left rows that agree with it. A row may come more than once."""
        for left, right in self.blocks:
            first, after = left.keys.searchsorted([right.keys, right.keys + 1])
            for row, low, high in zip(right.rows.tolist(), first, after, strict=True):
                if high > low:
                    yield row, left.rows[low:high]

    def range_around(self, points: Ints, low: Ints, high: Ints) -> Ints:
        """For each left row, a right row whose closed range holds its point, or NONE."""
        result = np.full(len(points), NONE, dtype=np.int64)
        for left, right in self.blocks:
            ranges = covering(left.keyed(points), right.keyed(low), right.keyed(high))
            covered = ranges >= 0
            np.maximum.at(result, left.rows[covered], right.rows[ranges[covered]])
        return result

    def first_inside(self, starts: Ints, low: Ints, high: Ints) -> Ints:
        """For each right row, the first left row that starts in its closed range, or NONE."""
        result = np.full(len(low), len(starts), dtype=np.int64)
        for left, rows, first, _ in self._inside(starts, low, high):
            np.minimum.at(result, rows, left.rows[first])
        return np.where(result < len(starts), result, NONE)

    def largest_inside(self, starts: Ints, values: Ints, low: Ints, high: Ints) -> Ints:
        """For each right row, the largest value of the left rows that start in its range."""
        result = np.full(len(low), NONE, dtype=np.int64)
        for left, rows, first, after in self._inside(starts, low, high):
            np.maximum.at(result, rows, range_max(values[left.rows], first, after))
        return result

    def overlap(self, left_start: Ints, left_end: Ints, start: Ints, end: Ints) -> Spans:
        """The time during which a left row and an agreeing right row are both under way.

        Keyed times lay the classes end to end on one line, so one intersection serves them all:

            alerts       110-130  220-240
            incidents    120-160
            both         120-130, which is 20-30 once the class is masked off
        """
        starts = [ints()]
        ends = [ints()]
        for left, right in self.blocks:
            both = Spans.union(left.keyed(left_start), left.keyed(left_end)).intersect(
                Spans.union(right.keyed(start), right.keyed(end))
            )
            starts.append(both.start & TIME_MASK)
            ends.append(both.end & TIME_MASK)
        return Spans.union(np.concatenate(starts), np.concatenate(ends))

    def _inside(
        self, starts: Ints, low: Ints, high: Ints
    ) -> Iterator[tuple[JoinSide, Ints, Ints, Ints]]:
        """Find the left rows that start in each right row's range.

        Yields, for each block, its left side, the right rows that hold any, and the bounds of their
        slices of that side.
        """
        for left, right in self.blocks:
            keys = left.keyed(starts)
            first = np.searchsorted(keys, right.keyed(low), side="left")
            after = np.searchsorted(keys, right.keyed(high), side="right")
            occupied = after > first
            yield left, right.rows[occupied], first[occupied], after[occupied]


class _SharedLabels(Struct, frozen=True):
    """The indexed rows that share exactly `names` with some shape of alert."""

    names: LabelNames
    classes: dict[LabelValues, int]
    side: JoinSide


class LabelIndex:
    """The right side of joins: one label set per row, the rows in order of start."""

    def __init__(self, label_sets: LabelSets) -> None:
        self._label_sets = label_sets
        self._names = {name for shape in label_sets.by_names for name in shape}
        self._groups: dict[tuple[LabelNames, bool], list[_SharedLabels]] = {}

    def agreeing(self, label_sets: LabelSets, series: Ints, ignored: frozenset[str]) -> Join:
        """Join rows with the indexed ones that agree with them on every label not `ignored`."""
        return self._join(label_sets, series, ignored, whole=False)

    def carried_by(self, label_sets: LabelSets, series: Ints) -> Join:
        """As `agreeing`, but the left row must carry every label of the right one."""
        return self._join(label_sets, series, frozenset(), whole=True)

    def _join(self, sets: LabelSets, series: Ints, ignored: frozenset[str], whole: bool) -> Join:
        if not len(self._label_sets):
            return Join(())
        # Shapes that differ only in names unknown to this side behave alike.
        alike: dict[LabelNames, list[LabelNames]] = {}
        for shape in sets.by_names:
            usable = tuple(name for name in shape if name in self._names and name not in ignored)
            alike.setdefault(usable, []).append(shape)
        shape_pairs = len(alike) * len(self._label_sets.by_names)
        if shape_pairs > _MANY_SHAPES and len(series) * len(self._label_sets) <= _MAX_PAIRS:
            return self._pairs(sets, series, sorted(self._names - ignored), whole)
        blocks = []
        for usable, shapes in alike.items():
            for group in self._groups_for(usable, whole):
                classes = np.full(len(sets), NONE, dtype=np.int64)
                for shape in shapes:
                    values, codes = sets.project(shape, group.names)
                    class_of_value = ints([group.classes.get(value, NONE) for value in values])
                    classes[sets.by_names[shape]] = class_of_value[codes]
                rows = np.flatnonzero(classes[series] >= 0)
                if len(rows):
                    blocks.append((_side(rows, classes[series[rows]]), group.side))
        return Join(tuple(blocks))

    def _pairs(self, sets: LabelSets, series: Ints, names: list[str], whole: bool) -> Join:
        """Build the join by comparing each indexed row with every label set."""
        codes: dict[str, dict[str, int]] = {name: {} for name in names}
        values = {name: np.full(len(sets), NONE) for name in names}
        for number in range(len(sets)):
            for name, value in sets.comparable(number).items():
                if name in codes:
                    values[name][number] = codes[name].setdefault(value, len(codes[name]))
        partners = []
        for row in range(len(self._label_sets)):
            fits = np.ones(len(sets), dtype=bool)
            for name, value in self._label_sets.comparable(row).items():
                if name in codes:
                    listed = [codes[name].get(v, len(sets)) for v in alternatives(name, value)]
                    equal = np.isin(values[name], listed)
                    fits &= equal if whole else equal | (values[name] == NONE)
            partners.append(np.flatnonzero(fits[series]))
        right = np.repeat(np.arange(len(partners)), [len(rows) for rows in partners])
        return Join.of_pairs(np.concatenate(partners), right)

    def _groups_for(self, usable: LabelNames, whole: bool) -> list[_SharedLabels]:
        """Group the indexed rows by which of the `usable` label names they have."""
        if (usable, whole) not in self._groups:
            sharing: dict[LabelNames, list[LabelNames]] = {}
            for shape in self._label_sets.by_names:
                shared = tuple(name for name in shape if name in usable)
                if shared == shape or not whole:
                    sharing.setdefault(shared, []).append(shape)
            self._groups[usable, whole] = [self._group(*item) for item in sharing.items()]
        return self._groups[usable, whole]

    def _group(self, names: LabelNames, shapes: list[LabelNames]) -> _SharedLabels:
        """Index the rows of these shapes by their values of `names`.

        A row whose label lists several values is put in a class for each.
        """
        classes: dict[LabelValues, int] = {}
        rows, numbers = [], []
        for shape in shapes:
            members = self._label_sets.by_names[shape]
            values, codes = self._label_sets.project(shape, names)
            rows.append(members)
            numbers.append(ints([classes.setdefault(v, len(classes)) for v in values])[codes])
            for code, given in enumerate(values):
                for listed in islice(product(*map(alternatives, names, given)), 1, _MAX_LISTED):
                    rows.append(members[codes == code])
                    numbers.append(np.full(len(rows[-1]), classes.setdefault(listed, len(classes))))
        return _SharedLabels(names, classes, _side(np.concatenate(rows), np.concatenate(numbers)))


def _side(rows: Ints, classes: Ints) -> JoinSide:
    """Rows are in order of start, so sorting class and row as one number sorts by both.

    rows 0, 1, 2 of classes 2, 1, 2    200  101  202
    sorted                             101  200  202
    parted again                       rows 1, 0, 2 with the keys 100, 200, 200
    """
    keys = np.sort((classes << TIME_BITS) + rows)
    return JoinSide(keys & TIME_MASK, keys & ~TIME_MASK)

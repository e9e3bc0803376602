"""Sets of time, and searches between points and ranges. Everything here is n log n."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import NONE, Flags, Ints, expanded, ints


class Spans(Struct, frozen=True):
    """Sorted, disjoint, half-open spans."""

    start: Ints
    end: Ints

    @classmethod
    def union(cls, start: Ints, end: Ints) -> Self:
        """The time covered by any of these spans, which may overlap and come in any order."""
        lasting = end > start
        start = start[lasting]
        end = end[lasting]
        if not len(start):
            return cls(start, end)
        order = np.argsort(start, kind="stable")
        start = start[order]
        reach = np.maximum.accumulate(end[order])
        first = np.flatnonzero(np.concatenate(([True], start[1:] > reach[:-1])))
        return cls(start[first], reach[np.append(first[1:] - 1, -1)])

    @classmethod
    def between(cls, stretches: Sequence[tuple[int, int]]) -> Self:
        """The time covered by any of these pairs of a start and an end."""
        starts, ends = [start for start, _ in stretches], [end for _, end in stretches]
        return cls.union(ints(starts), ints(ends))

    @classmethod
    def union_of(cls, sets: Iterable["Spans"]) -> Self:
        """The time that lies in any of these sets."""
        listed = [NO_SPANS, *sets]
        starts, ends = [spans.start for spans in listed], [spans.end for spans in listed]
        return cls.union(np.concatenate(starts), np.concatenate(ends))

    def stretches(self) -> tuple[tuple[int, int], ...]:
        """The start and the end of each span."""
        return tuple(zip(self.start.tolist(), self.end.tolist(), strict=True))

    def intersect(self, other: "Spans") -> "Spans":
        """The time that lies in both sets."""
        _, start, end = self.overlaps(other)
        return Spans(start, end)

    def overlaps(self, other: "Spans") -> tuple[Ints, Ints, Ints]:
        """Each overlap of one of these spans with one of the others: its row, start and end."""
        low = np.searchsorted(other.end, self.start, side="right")
        count = np.searchsorted(other.start, self.end, side="left") - low
        # One entry for each overlapping pair: span n meets `count[n]` others, from `low[n]` on.
        mine, theirs = expanded(low, count)
        start = np.maximum(self.start[mine], other.start[theirs])
        return mine, start, np.minimum(self.end[mine], other.end[theirs])

    def holds(self, times: Ints) -> Flags:
        """Flag the times that lie in the set."""
        ends = np.append(self.end, 0)  # the 0 is picked for a time before the first span
        return times < ends[self.start.searchsorted(times, side="right") - 1]

    def within(self, start: int, end: int) -> int:
        """How much of the set lies between two times."""
        low = int(self.end.searchsorted(start, side="right"))
        high = int(self.start.searchsorted(end, side="left"))
        if high <= low or end <= start:
            return 0
        total = int((self.end[low:high] - self.start[low:high]).sum())
        return total - max(0, start - int(self.start[low])) - max(0, int(self.end[high - 1]) - end)


NO_SPANS = Spans(ints(), ints())


def covering(points: Ints, low: Ints, high: Ints) -> Ints:
    """For each point, the closed range around it that reaches furthest, or NONE."""
    if not len(low):
        return np.full(len(points), NONE, dtype=np.int64)
    order = np.argsort(low, kind="stable")
    ends = high[order]
    reach = np.maximum.accumulate(ends)
    # At each position, the range so far that has that reach.
    holder = np.maximum.accumulate(np.where(ends == reach, np.arange(len(ends)), 0))
    last = np.searchsorted(low[order], points, side="right") - 1
    return np.where((last >= 0) & (reach[last] >= points), order[holder[last]], NONE)


def range_max(values: Ints, low: Ints, high: Ints) -> Ints:
    """The largest of `values[low:high]`, for many ranges that are not empty."""
    result = values[low]
    level = values
    width = 1
    # Each pass doubles the width that `level` summarises; two such blocks cover any range.
    while True:
        wide = np.flatnonzero(high - low >= 2 * width)
        if not len(wide):
            return result
        level = np.maximum(level[:-width], level[width:])
        width *= 2
        result[wide] = np.maximum(level[low[wide]], level[high[wide] - width])

"""Evaluation times, and what an expression gave at them."""

from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels
from alertscore.core.times import Millis, ceil_div

Ticks = TypeVar("Ticks", int, Ints)


class Grid(Struct, frozen=True):
    """Tick n is the time n × step + phase, and reads the data at n × step − offset."""

    first: int
    last: int
    step: Millis
    offset: Millis = 0
    phase: Millis = 0

    @classmethod
    def within(
        cls, start: Millis, end: Millis, step: Millis, delay: Millis = 0, phase: Millis = 0
    ) -> "Grid":
        """The ticks between two times, both included. Each reads the data of `delay` before it."""
        return cls(ceil_div(start - phase, step), (end - phase) // step, step, delay - phase, phase)

    def time(self, tick: Ticks) -> Ticks:
        """When a tick is evaluated."""
        return tick * self.step + self.phase

    @property
    def times(self) -> Ints:
        """When each of its ticks is evaluated."""
        return self.time(np.arange(self.first, self.last + 1))

    def __len__(self) -> int:
        return max(0, self.last - self.first + 1)

    def cut(self, first: int, last: int) -> "Grid":
        """The part of the grid between two ticks, both included."""
        return replace(self, first=max(first, self.first), last=min(last, self.last))

    def between(self, start: Millis, end: Millis) -> "Grid":
        """The part of the grid between two times, both included."""
        return self.cut(ceil_div(start - self.phase, self.step), (end - self.phase) // self.step)

    def query_time(self, tick: int) -> Millis:
        """The time of the data that a tick reads."""
        return tick * self.step - self.offset


class Series(Struct, frozen=True):
    """One label set's results, at the ticks where there was one."""

    labels: Labels
    ticks: Ints
    values: Floats

    def within(self, grid: Grid) -> "Series":
        """Its results on a part of its grid."""
        low, high = self.ticks.searchsorted([grid.first, grid.last + 1])
        return Series(self.labels, self.ticks[low:high], self.values[low:high])

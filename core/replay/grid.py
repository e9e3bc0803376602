"""Evaluation times, and what an expression gave at them."""

from dataclasses import dataclass, replace

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels
from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True)
class Grid:
    """Tick n is the time n × step, at which the data of `offset` earlier is read."""

    first: int
    last: int
    step: Millis
    offset: Millis = 0

    @classmethod
    def within(cls, start: Millis, end: Millis, step: Millis, offset: Millis = 0) -> "Grid":
        return cls(-(-start // step), end // step, step, offset)

    def __len__(self) -> int:
        return max(0, self.last - self.first + 1)

    def cut(self, first: int, last: int) -> "Grid":
        return replace(self, first=max(first, self.first), last=min(last, self.last))

    def between(self, start: Millis, end: Millis) -> "Grid":
        return self.cut(-(-start // self.step), end // self.step)

    def query_time(self, tick: int) -> Millis:
        return tick * self.step - self.offset


@dataclass(frozen=True, slots=True)
class Series:
    """One label set's results, at the ticks where there was one."""

    labels: Labels
    ticks: Ints
    values: Floats

"""Hours of the day or the week that a rule leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.replay.grid import Grid
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import DAY, HOUR, WEEK, Millis, ceil_div

_FIRST_SUNDAY = 3 * DAY


@dataclass(frozen=True, slots=True)
class QuietHours:
    """Whole hours in UTC, which is all that PromQL knows."""

    period: Millis
    # The first hour and the number of hours of each run, counted from midnight, or Sunday's.
    runs: tuple[tuple[int, int], ...]

    @classmethod
    def covering(cls, period: Millis, spans: Iterable[tuple[Millis, Millis]]) -> "QuietHours":
        """The hours that hold these spans of time in each day or week. They must leave one free."""
        is_quiet = np.zeros(period // HOUR, dtype=bool)
        for start, end in spans:
            hours = np.arange((start - _FIRST_SUNDAY) // HOUR, ceil_div(end - _FIRST_SUNDAY, HOUR))
            is_quiet[hours % len(is_quiet)] = True
        firsts = np.flatnonzero(is_quiet & ~np.roll(is_quiet, 1)).tolist()
        return cls(period, tuple((n, int(np.roll(is_quiet, -n).argmin())) for n in firsts))

    @property
    def count(self) -> int:
        return sum(count for _, count in self.runs)

    def spans(self, start: Millis, end: Millis) -> list[tuple[Millis, Millis]]:
        """These hours in order, from a period before `start` to one after `end`."""
        earliest, latest = ((time - _FIRST_SUNDAY) // self.period for time in (start, end))
        begins = (_FIRST_SUNDAY + n * self.period for n in range(earliest - 1, latest + 2))
        return [
            (begin + first * HOUR, begin + (first + count) * HOUR)
            for begin in begins
            for first, count in self.runs
        ]

    def other_ticks(self, grid: Grid) -> Spans:
        """The ticks of a grid that lie outside these hours."""
        times = ints(self.spans(grid.query_time(grid.first), grid.query_time(grid.last)))
        ticks = -(-(times + grid.offset) // grid.step)
        return Spans.union(ticks[:-1, 1], ticks[1:, 0])

    @property
    def condition(self) -> str:
        """PromQL that has a result in these hours only."""
        return f"({' or '.join(self._condition(first, first + n) for first, n in self.runs)})"

    def _condition(self, first: int, after: int) -> str:
        clock, bounds, size = "hour()", [], self.period // HOUR
        if self.period == WEEK and first // 24 == (after - 1) // 24:
            bounds.append(f"day_of_week() == {first // 24}")
            first, after, size = first % 24, after - first // 24 * 24, 24
        elif self.period == WEEK:
            clock = "day_of_week() * 24 + hour()"
        if after > size:
            return f"{clock} >= {first} or {clock} < {after - size}"
        bounds += [f"{clock} >= {first}"] if first else []
        bounds += [f"{clock} < {after}"] if after < size else []
        return " and ".join(bounds)

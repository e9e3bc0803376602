"""Round limits a little beyond a habit: how high, how long, and at which hours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import product
from math import floor, log10

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.advice.exclusions import Exclusion, Hours
from alertscore.core.arrays import Ints, ints
from alertscore.core.promql.selector import Matcher
from alertscore.core.scoring.calendar import wall_clock
from alertscore.core.times import DAY, HOUR, YEAR, Millis
from alertscore.core.tuning.habits import Habit, Measured
from alertscore.core.tuning.schedules import Schedule
from alertscore.core.tuning.signal import Signal


@dataclass(frozen=True)
class Limits:
    signal: Signal
    firings: Measured
    zone: tzinfo

    def exclusions(
        self, habits: Sequence[Habit], matchers: tuple[Matcher, ...]
    ) -> Iterator[Exclusion]:
        """First the one that holds all of these habits with a margin, and then narrower ones."""
        rows = np.concatenate([habit.rows for habit in habits])
        schedule = joint_schedule(habits)
        hours = self._hours(schedule) if schedule else [None]
        lengths = self._lengths(rows, is_scheduled=schedule is not None)
        for when, level, length in product(hours, self._levels(rows), lengths):
            yield Exclusion(matchers=matchers, length=length, level=level, hours=when)

    def _levels(self, rows: Ints) -> Sequence[float | None]:
        if not self.signal.has_level:
            return [None]
        peaks, usual = self.firings.peak[rows], float(self.firings.usual[rows].max())
        tops = [float(peaks.max()), *np.quantile(peaks, heuristics.LOWER_LEVELS).tolist()]
        ceiling = self._ceiling(tops[0])
        levels = [level_beyond(top, top - usual, ceiling) for top in tops]
        return [self.signal.sign * level + 0.0 for level in dict.fromkeys(levels)]

    def _ceiling(self, peak: float) -> float:
        """The signed value that the series cannot pass, if it looks as if there is one."""
        if self.signal.sign < 0:
            return 0.0 if peak <= 0 else np.inf
        return next((ceiling for ceiling in heuristics.CEILINGS if peak <= ceiling), np.inf)

    def _lengths(self, rows: Ints, is_scheduled: bool) -> list[Millis]:
        """Longest first. The rule's own `for` comes on top of each."""
        margin = heuristics.SCHEDULED_LENGTH_MARGIN if is_scheduled else heuristics.LENGTH_MARGIN
        step, longest = self.signal.grid.step, int(self.firings.length[rows].max())
        # One step more, since Prometheus 3 leaves out the first sample of a range.
        needed = max(margin * longest, longest + step) - self.signal.rule.hold
        lengths = [length for length in heuristics.LENGTHS if length >= 2 * step]
        enough = next((length for length in lengths if length >= needed), None)
        return [length for length in reversed(lengths) if enough is None or length <= enough]

    def _hours(self, schedule: Schedule) -> Sequence[Hours | None]:
        """With room for the change of clocks first, and then ever tighter."""
        earlier, later = _clock_changes(self.zone, int(self.firings.onset.max()))
        step, margin = self.signal.grid.step, heuristics.HOURS_MARGIN
        before, after = max(earlier, margin), max(later, margin)
        margins = ((before, after), (margin, after), (before, margin), (margin, margin), (0, 0))
        # The last calm moment, which must lie in the hours, is one step before the onset.
        return list(dict.fromkeys(Hours.around(schedule, a + step, b) for a, b in margins))


def joint_schedule(habits: Sequence[Habit]) -> Schedule | None:
    """The schedule that spans those of these habits, which lie near each other."""
    schedules = [habit.schedule for habit in habits if habit.schedule]
    if not schedules:
        return None
    period, origin = schedules[0].period, schedules[0].first
    shifts = [(each.first - origin + period // 2) % period - period // 2 for each in schedules]
    ends = [shift + each.last - each.first for shift, each in zip(shifts, schedules, strict=True)]
    return Schedule(period, origin + min(shifts), origin + max(ends))


def level_beyond(peak: float, height: float, ceiling: float) -> float:
    """The roundest number a little above a peak, and below the ceiling unless the peak is at it."""
    room = ceiling - peak
    if room <= heuristics.LEAST_LEVEL_MARGIN * height:
        return ceiling
    height = height or abs(peak) or 1
    low = peak + min(heuristics.LEAST_LEVEL_MARGIN * height, room / 4)
    high = peak + min(heuristics.MOST_LEVEL_MARGIN * height, room * 3 / 4)
    unit = 10.0 ** (floor(log10(high - low)) + 2)
    while True:
        for step in (unit, unit / 2):
            number = float(f"{floor(high / step) * step:.12g}")
            if number >= low:
                return number
        unit /= 10


def _clock_changes(zone: tzinfo, now: Millis) -> tuple[Millis, Millis]:
    """By how much a job on local time may come earlier, and later, in UTC during the year."""
    if zone is UTC or str(zone) == "UTC":  # the default, which says nothing of the user's clocks
        return HOUR, HOUR
    times = ints(range(now, now + YEAR, 30 * DAY))
    offsets = wall_clock(times, zone) - times
    return int(offsets.max() - offsets[0]), int(offsets[0] - offsets.min())

"""Which firings of a rule are habits, and so the only ones that a change may remove.

A habit belongs to one series. A firing lies inside it if that series went about as high, for about
as long, on other days. Every other firing may have been an outage that nobody wrote down.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints
from alertscore.core.times import DAY, Millis
from alertscore.core.tuning import heuristics
from alertscore.core.tuning.schedules import Schedule, daily_schedule, weekly_schedule


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A rule's firings as columns. Values are signed so that higher is always worse."""

    series: Ints  # with the pods of one workload taken as one
    onset: Ints  # when the condition began to hold
    length: Ints  # for how long it held
    peak: Floats  # 0 throughout, if the rule compares with no level
    usual: Floats  # the series' ordinary value
    is_evidence: Flags  # it must be kept, whatever it looks like
    is_said_noise: Flags

    @property
    def height(self) -> Floats:
        return np.maximum(self.peak - self.usual, 0)


@dataclass(frozen=True, slots=True)
class Habit:
    series: int
    rows: Ints  # the firings that lie inside it
    schedule: Schedule | None  # None if they come at any time


def could_have_habit(series: Ints, onset: Ints) -> bool:
    """Whether any series fires on enough days for its values to be worth fetching."""
    series_and_day = np.unique(np.stack((series, onset // DAY)), axis=1)
    return bool(np.bincount(series_and_day[0]).max(initial=0) >= heuristics.FEWEST_SCHEDULED)


def find_habits(firings: Measured) -> list[Habit]:
    """Every habit of every series: first those that keep a schedule, and then the rest."""
    order = np.argsort(firings.series, kind="stable")
    habits: list[Habit] = []
    for rows in np.split(order, np.flatnonzero(np.diff(firings.series[order])) + 1):
        if len(rows) >= heuristics.FEWEST_SCHEDULED:
            habits += _habits_of_series(firings, rows)
    unscheduled = sum(len(habit.rows) for habit in habits if habit.schedule is None)
    if unscheduled < heuristics.FEWEST_UNSCHEDULED:
        return [habit for habit in habits if habit.schedule]
    return habits


def is_noise(firings: Measured, habits: Sequence[Habit]) -> Flags:
    """Which firings a change may remove."""
    noise = firings.is_said_noise.copy()
    for habit in habits:
        noise[habit.rows] = True
    return noise


def _habits_of_series(firings: Measured, rows: Ints) -> Iterator[Habit]:
    series = int(firings.series[rows[0]])
    rows = rows[firings.length[rows] <= heuristics.LONGEST_HABIT]
    finders = [weekly_schedule]
    if _days(firings.onset[rows]) >= heuristics.FEWEST_HABIT_DAYS:
        finders.insert(0, daily_schedule)
    for find_schedule in finders:
        while len(rows) >= heuristics.FEWEST_SCHEDULED:
            schedule = find_schedule(firings.onset[rows])
            if schedule is None:
                break
            on_schedule = schedule.holds(firings.onset[rows])
            inside = _inside(firings, rows[on_schedule], schedule.first, witnesses=1)
            rows = rows[~on_schedule]
            if len(inside):
                yield Habit(series, inside, _spanning(schedule, firings.onset[inside]))
    inside = _inside(firings, rows, 0, heuristics.UNSCHEDULED_WITNESSES)
    if _days(firings.onset[inside]) >= heuristics.FEWEST_HABIT_DAYS:
        yield Habit(series, inside, None)


def _inside(firings: Measured, rows: Ints, day_begins: Millis, witnesses: int) -> Ints:
    """Those of these firings that were about as high and as long on so many other days."""
    rows = rows[~firings.is_evidence[rows]]
    day = (firings.onset[rows] - day_begins) // DAY
    peak, length = firings.peak[rows], firings.length[rows]
    reaches_up_to = peak + heuristics.ABOUT_AS_HIGH * firings.height[rows]
    lasts_up_to = length * heuristics.ABOUT_AS_LONG + heuristics.LENGTH_SLACK
    days_alike = np.zeros(len(rows), dtype=np.int64)
    for witness_day in np.unique(day).tolist():
        # That day's firings from the longest down, and the highest among each and those before it.
        of_day = np.flatnonzero(day == witness_day)
        of_day = of_day[np.argsort(-lasts_up_to[of_day])]
        highest = np.maximum.accumulate(reaches_up_to[of_day])
        long_enough = np.searchsorted(-lasts_up_to[of_day], -length, side="right")
        days_alike += (long_enough > 0) & (highest[long_enough - 1] >= peak) & (day != witness_day)
    return rows[days_alike >= witnesses]


def _spanning(schedule: Schedule, onsets: Ints) -> Schedule:
    """The schedule, cut to these of its onsets."""
    into = (onsets - schedule.first) % schedule.period
    first, last = schedule.first + int(into.min()), schedule.first + int(into.max())
    return replace(schedule, first=first, last=last)


def _days(times: Ints) -> int:
    return len(np.unique(times // DAY))

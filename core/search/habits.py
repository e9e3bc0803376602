"""Which firings of a rule are habits, and so the only ones that a change may remove.

A habit belongs to one series, or is spread thinly over many like series. A firing lies inside it if
it went about as high, for about as long, on other days. Every other firing may have been an outage
that nobody wrote down. So may a habit that is new or grows, which is therefore a question.
"""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from math import erfc, sqrt
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Floats, Ints, ints
from alertscore.core.drills.heuristics import CLEARLY_MORE, FAR_MORE
from alertscore.core.inference.flap_groups import occasions
from alertscore.core.inference.heuristics import (
    FEWEST_FOR_PATTERN,
    MAJORITY,
    UNLIKELY,
    VERY_UNLIKELY,
)
from alertscore.core.inference.schedules import periods
from alertscore.core.scoring.counts import Window
from alertscore.core.search import heuristics
from alertscore.core.times import DAY, WEEK, Millis

Doubt = Literal["new", "growing", "ended", "failure"]


class Firings(Struct, frozen=True, kw_only=True):
    """A condition's firings as columns. Values are signed so that higher is always worse."""

    series: Ints  # with the pods of one workload taken as one
    onset: Ints  # when the condition began to hold
    length: Ints  # for how long it held
    peak: Floats  # 0 throughout, if the rule compares with no level
    usual: Floats  # the series' ordinary value
    seen_since: Ints  # when the series first had a value
    is_real: Flags  # it must be kept, whatever it looks like
    is_said_noise: Flags
    # The width of the window around an incident that just holds the firing; 0 if it is near none.
    nearness: Ints

    @property
    def height(self) -> Floats:
        return np.maximum(self.peak - self.usual, 0)


class Habit(Struct, frozen=True, eq=False):
    rows: Ints  # the firings that lie inside it
    period: Millis = 0  # DAY or WEEK, if it keeps a schedule
    doubt: Doubt | None = None  # why it is not taken to be harmless


def could_have_habit(onsets: Ints) -> bool:
    """Whether a rule fires on enough days for its values to be worth fetching."""
    return _days(onsets) >= FEWEST_FOR_PATTERN


def find_habits(firings: Firings, window: Window, zone: tzinfo) -> list[Habit]:
    """Find a condition's habits: those of each series, then those shared by many series.

    Firings that the user labelled noise, and that lie in no harmless habit, come last as one more.
    """
    finder = _Finder(firings, window, zone)
    habits: list[Habit] = []
    ordinary = []
    order = np.lexsort((firings.onset, firings.series))
    for rows in np.split(order, np.flatnonzero(np.diff(firings.series[order])) + 1):
        rows = rows[firings.length[rows] <= heuristics.LONGEST_HABIT]
        scheduled, rest = finder.scheduled(rows)
        habits += scheduled
        ordinary.append(finder.without_outage_days(rest))
    habits += finder.unscheduled(ordinary)
    habits = [finder.with_growth_of_series(habit) for habit in habits]
    said = np.flatnonzero(firings.is_said_noise & ~is_noise(firings, habits))
    return [*habits, Habit(said)] if len(said) else habits


def is_noise(firings: Firings, habits: Sequence[Habit]) -> Flags:
    """Flag the firings that lie in a harmless habit, which a change may remove without asking."""
    noise = np.zeros(len(firings.onset), dtype=bool)
    for habit in habits:
        noise[habit.rows] |= habit.doubt is None
    return noise


def as_failures(habits: Sequence[Habit], is_brief: Flags) -> list[Habit]:
    """Split each habit of a rule about a failure into its harmless blips and the rest."""
    parted = []
    for habit in habits:
        brief = is_brief[habit.rows]
        parted.append(replace(habit, rows=habit.rows[brief]))
        parted.append(replace(habit, rows=habit.rows[~brief], doubt=habit.doubt or "failure"))
    return [habit for habit in parted if len(habit.rows)]


def phases(onsets: Ints, period: Millis) -> Ints:
    """Each onset's offset into the day or week.

    The period is cut at the longest gap between onsets, so that midnight splits no routine.
    """
    into = onsets % period
    ordered = np.sort(into)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - period).argmax()]
    return ints(first + (into - first) % period)


class _Finder(Struct, frozen=True):
    """The steps of `find_habits`. Each works on rows of `firings`."""

    firings: Firings
    window: Window
    zone: tzinfo

    def scheduled(self, rows: Ints) -> tuple[list[Habit], Ints]:
        """The habits of one series that keep a schedule, and its firings that keep none."""
        habits = []
        for tolerance in heuristics.SCHEDULE_TOLERANCES:
            onsets = self.firings.onset[rows]
            if not could_have_habit(onsets):
                break
            # From its first firing on, or a routine that has just begun would go unrecognised.
            since = max(self.window.start, int(onsets[0]) - DAY)
            surprise = heuristics.SCHEDULE_SURPRISE
            period_of = periods(onsets, since, self.window.end, self.zone, tolerance, surprise)
            groups = [
                (period, group)
                for period in (DAY, WEEK)
                for group in self._by_time(rows[period_of == period], period, tolerance)
            ]
            for period, group in groups:
                group = rows[self._is_during(rows, group, period)]
                rows = rows[~np.isin(rows, group)]
                inside = self._inside(self.without_outage_days(group), similar_days=1)
                if len(inside):
                    habits.append(Habit(inside, period, self._doubt(group, period)))
        return habits, rows

    def unscheduled(self, of_each_series: Sequence[Ints]) -> Iterator[Habit]:
        """The habits among firings that come at any time."""
        habitual, stray = [], [ints()]
        for rows in of_each_series:
            inside = self._inside(rows, heuristics.UNSCHEDULED_SIMILAR_DAYS)
            if _days(self.firings.onset[inside]) >= heuristics.FEWEST_HABIT_DAYS:
                habitual.append(inside)
            else:
                stray.append(rows)
        if sum(map(len, habitual)) < heuristics.FEWEST_UNSCHEDULED:
            habitual, stray = [], [*stray, *habitual]
        of_fleet = self._of_fleet(np.concatenate([*stray, *habitual]))
        groups = [(rows, rows) for rows in habitual]
        groups.append((np.setdiff1d(of_fleet, np.concatenate([ints(), *habitual])), of_fleet))
        for rows, alike in groups:
            if len(rows := rows[~self._is_near_an_incident(rows)]):
                yield Habit(rows, 0, self._doubt(alike, 0))

    def with_growth_of_series(self, habit: Habit) -> Habit:
        """Mark a habit as growing if its series as a whole fires more and more.

        Such a series may otherwise seem to keep several steady habits.
        """
        series = np.unique(self.firings.series[habit.rows])
        is_own = np.isin(self.firings.series, series) & ~self.firings.is_real
        if habit.doubt is None and len(series) == 1 and self._grows(np.flatnonzero(is_own)):
            return replace(habit, doubt="growing")
        return habit

    def without_outage_days(self, rows: Ints) -> Ints:
        """One series' firings, less those of any day on which it fired far more than on others."""
        _, day, counts = np.unique(
            self.firings.onset[rows] // DAY, return_inverse=True, return_counts=True
        )
        if not len(rows):
            return rows
        is_bad = counts > FAR_MORE * np.median(counts)
        return rows[~is_bad[day]]

    def _of_fleet(self, rows: Ints) -> Ints:
        """The firings among `rows` that are common across many series, though rare in each."""
        firings = self.firings
        # Outages are spread thinly too, so each must be matched on one more day than in a series.
        alike = self._inside(rows, heuristics.UNSCHEDULED_SIMILAR_DAYS + 1)
        if len(np.unique(firings.series[alike])) < FEWEST_FOR_PATTERN:
            return ints()
        # Series that fire at once may share one outage.
        alike = alike[np.argsort(firings.onset[alike])]
        apart = occasions(firings.onset[alike], (firings.onset + firings.length)[alike])
        is_spread = apart >= max(heuristics.FEWEST_IN_FLEET, MAJORITY * len(alike))
        return alike if is_spread else ints()

    def _by_time(self, rows: Ints, period: Millis, tolerance: Millis) -> Iterator[Ints]:
        """Group scheduled firings by their time of the day or week."""
        if not len(rows):
            return
        into = phases(self.firings.onset[rows], period)
        order = np.argsort(into)
        pauses = np.flatnonzero(np.diff(into[order]) > heuristics.SCHEDULE_DRIFT + tolerance) + 1
        fewest = heuristics.FEWEST_HABIT_DAYS if period == DAY else FEWEST_FOR_PATTERN
        for group in np.split(rows[order], pauses):
            if _days(self.firings.onset[group]) >= fewest:
                yield np.sort(group)

    def _is_during(self, rows: Ints, routine: Ints, period: Millis) -> Flags:
        """Which firings begin near a routine's usual time, or while it usually runs."""
        starts = phases(self.firings.onset[routine], period)
        first = starts.min() - heuristics.SCHEDULE_DRIFT
        last = max(
            starts.max() + heuristics.SCHEDULE_DRIFT,
            np.median(starts + self.firings.length[routine]),
        )
        return np.asarray((self.firings.onset[rows] - first) % period <= last - first)

    def _inside(self, rows: Ints, similar_days: int) -> Ints:
        """Keep the firings that have one about as high and as long on so many other days."""
        firings = self.firings
        rows = rows[~firings.is_real[rows]]
        if not len(rows):
            return rows
        onset = firings.onset[rows]
        day = (onset - phases(onset, DAY).min()) // DAY  # a night is not split at midnight
        peak, length = firings.peak[rows], firings.length[rows]
        reaches_up_to = peak + heuristics.ABOUT_AS_HIGH * firings.height[rows]
        lasts_up_to = length * heuristics.LONGER_BY
        days_alike = np.zeros(len(rows), dtype=np.int64)
        for other_day in np.unique(day).tolist():
            # That day's firings from the longest down, and the highest among each and those before.
            of_day = np.flatnonzero(day == other_day)
            of_day = of_day[np.argsort(-lasts_up_to[of_day])]
            highest = np.maximum.accumulate(reaches_up_to[of_day])
            long_enough = np.searchsorted(-lasts_up_to[of_day], -length, side="right")
            is_matched = (long_enough > 0) & (highest[long_enough - 1] >= peak)
            days_alike += is_matched & (day != other_day)
        return rows[days_alike >= similar_days]

    def _is_near_an_incident(self, rows: Ints) -> Flags:
        """Flag the firings that are nearer to an incident than the habit's rate explains."""
        series = len(np.unique(self.firings.series[rows])) or 1
        rate = len(rows) / series / (self.window.end - self.window.start)
        nearness = self.firings.nearness[rows]
        return np.asarray((nearness > 0) & (1 - np.exp(-rate * nearness) < UNLIKELY))

    def _doubt(self, rows: Ints, period: Millis) -> Doubt | None:
        """Why these firings may not be harmless: they are new, have ended, or grow."""
        firings = self.firings
        onsets = np.sort(firings.onset[rows])
        since = int(firings.seen_since[rows].min())
        pauses = np.diff(onsets, prepend=since, append=self.window.end)
        longest = int(pauses.argmax())
        others = np.delete(pauses, longest)
        is_long = pauses[longest] >= max(
            heuristics.FEWEST_HABIT_DAYS * DAY, CLEARLY_MORE * others.max()
        )
        if not period:  # among firings at random times, some pause is always the longest
            chance = (1 - pauses[longest] / max(pauses.sum(), 1)) ** len(onsets)
            is_long &= chance * (len(pauses) if longest else 1) < VERY_UNLIKELY
        before, after = _days(onsets[:longest]), _days(onsets[longest:])
        if is_long and not after:
            return "ended"
        if is_long and before < heuristics.FEWEST_HABIT_DAYS:
            return "new" if after > before else "ended"
        return "growing" if self._grows(rows) else None

    def _grows(self, rows: Ints) -> bool:
        """Whether these firings get higher, longer or more frequent from day to day."""
        firings = self.firings
        days, day, counts = np.unique(
            firings.onset[rows] // DAY, return_inverse=True, return_counts=True
        )
        height, length = np.zeros(len(days)), np.zeros(len(days))
        np.maximum.at(height, day, firings.height[rows])
        np.maximum.at(length, day, firings.length[rows])
        daily_counts = np.zeros(days[-1] - days[0] + 1)
        daily_counts[days - days[0]] = counts
        return (
            _rises(height, 1 + heuristics.ABOUT_AS_HIGH)
            or _rises(length, heuristics.LONGER_BY)
            or _rises(daily_counts, CLEARLY_MORE)
        )


def _rises(daily: Floats, factor: float) -> bool:
    """Whether values rise by this factor, and more steadily than by chance (Mann and Kendall)."""
    count = len(daily)
    third = max(1, count // 3)
    if daily[-third:].mean() <= factor * daily[:third].mean():
        return False
    ups_less_downs = np.triu(np.sign(daily[None, :] - daily[:, None])).sum()
    spread = sqrt(count * (count - 1) * (2 * count + 5) / 18)
    chance = erfc((ups_less_downs - 1) / spread / sqrt(2)) / 2
    is_short = count <= heuristics.SHORT_TREND_DAYS
    return chance < (UNLIKELY if is_short else VERY_UNLIKELY)


def _days(times: Ints) -> int:
    return len(np.unique(times // DAY))

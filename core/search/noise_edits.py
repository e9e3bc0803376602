"""The edits worth trying against a rule's habits: those that an operator would have typed."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from itertools import product
from math import ceil, floor, log10

import numpy as np
import promql_parser as promql
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints, ints
from alertscore.core.drills.heuristics import (
    BLIP,
    CLEARLY_MORE,
    LEAST_ROOM,
    LONGEST_SAFE_HOLD,
    MOST_QUIET_HOURS,
)
from alertscore.core.firing.overlap import MAX_DELAY
from alertscore.core.promql.rewrite import averaged, is_of_rates, on_one_line
from alertscore.core.promql.syntax import enclosed, find, try_parse
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.promql.units import unit_of
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.search import heuristics
from alertscore.core.search.branches import Branch
from alertscore.core.search.edits import (
    AsWritten,
    Average,
    Condition,
    Edit,
    Limit,
    MinimumTraffic,
    OutsideHours,
    QuietHours,
    Signal,
)
from alertscore.core.search.habits import Firings, Habit, phases
from alertscore.core.search.heuristics import FEWEST_SMOOTHED
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, YEAR, Millis

# For each branch of the rule, the habits that an edit is meant to remove.
Targets = Sequence[Sequence[Habit]]


def levels_beyond(branch: Branch, rows: Ints) -> list[float]:
    """Thresholds just above all of these firings' peaks, then above each smaller share of them.

    Those that would reach the value's ceiling are left out.
    """
    if branch.level is None:
        return []
    peaks, usual = branch.firings.peak[rows], float(branch.firings.usual[rows].max())
    tops = np.quantile(peaks, heuristics.COVERED_SHARES, method="higher").tolist()
    unit = unit_of(branch.level.operand)
    if branch.is_age and unit and unit.base == "seconds":
        levels = [_age_beyond(top * unit.factor, usual * unit.factor) / unit.factor for top in tops]
    else:
        levels = [level_beyond(top, top - usual, branch.ceiling) for top in tops]
    return [branch.level.sign * n + 0.0 for n in dict.fromkeys(levels) if n < branch.ceiling]


def can_go_higher(branch: Branch, rows: Ints) -> bool:
    """Whether a failure could go higher than all of these firings."""
    if branch.level is None:
        return False
    top, height = float(branch.firings.peak[rows].max()), float(branch.firings.height[rows].max())
    return level_beyond(top, height, branch.ceiling) < branch.ceiling


def level_beyond(peak: float, height: float, ceiling: float) -> float:
    """The roundest number a little above a peak, and below the ceiling unless the peak is at it."""
    room = ceiling - peak
    if room <= LEAST_ROOM * height:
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


def _age_beyond(peak: float, usual: float) -> float:
    """A threshold for an age: a little over its peak, in seconds, rounded to hours or minutes."""
    wanted = peak + heuristics.LEAST_LEVEL_MARGIN * (peak - usual)
    whole = (HOUR if wanted * SECOND > 6 * HOUR else MINUTE) / SECOND
    return ceil(wanted / whole) * whole


def floor_beyond(traffic: float) -> float:
    """The first of 1, 2, 5, 10 and so on that is well above this much traffic."""
    wanted = CLEARLY_MORE * traffic
    unit = 10.0 ** floor(log10(wanted))
    return next(float(f"{n * unit:.12g}") for n in (1, 2, 5, 10) if n * unit >= wanted)


def hours_around(firings: Firings, habits: Sequence[Habit], zone: tzinfo) -> Iterator[QuietHours]:
    """Yield hours for a rule to skip around these routines, from the widest to the narrowest.

    The first also allow for daylight saving.
    """
    period = habits[0].period
    earlier, later = _clock_changes(zone, int(firings.onset.max()))
    starts = [phases(firings.onset[habit.rows], period) for habit in habits]
    ends = [start + firings.length[habit.rows] for start, habit in zip(starts, habits, strict=True)]
    without_margins = [(share, 0, 0) for share in heuristics.COVERED_SHARES]
    for share, before, after in [(1, earlier, later), *without_margins]:
        spans = [
            (
                int(np.quantile(start, 1 - share, method="lower")) - before,
                int(np.quantile(end, share, method="higher")) + after,
            )
            for start, end in zip(starts, ends, strict=True)
        ]
        hours = QuietHours.covering(period, spans)
        if 0 < len(hours.runs) <= heuristics.MOST_QUIET_RUNS and hours.count <= MOST_QUIET_HOURS:
            yield hours


def _clock_changes(zone: tzinfo, now: Millis) -> tuple[Millis, Millis]:
    """By how much a job on local time may come earlier, and later, in UTC during the year."""
    times = ints(range(now, now + YEAR, 30 * DAY))
    offsets = wall_clock(times, zone) - times
    return int(offsets.max() - offsets[0]), int(offsets[0] - offsets.min())


class EditsAgainstNoise(Struct, frozen=True):
    """Proposes edits of one rule that are fitted to its habits. It does not try them."""

    signal: Signal
    branches: Sequence[Branch]
    zone: tzinfo
    # The rule tests for a failure, so a lasting breach must still fire within minutes, at any hour.
    reports_failure: bool

    def edits(self, habits: Targets) -> list[Edit]:
        """Edits of the whole rule, fitted to all of its branches' habits and to each of them."""
        rule, edits = self.signal.rule, list[Edit]()
        if not self.reports_failure:
            holds = [hold for hold in heuristics.LONGER_HOLDS if hold <= LONGEST_SAFE_HOLD]
            edits += self.longer_holds(holds)
        if rule.value_limits:  # its labels go by the value, so that must stay what it is
            return edits
        for targets in _groups_of(habits):
            if not self.reports_failure:
                edits += self.limits(targets)
            if rule.grafana:  # its expression is ours, and only its numbers stand in the file
                continue
            edits += self._each_branch(self._averages, targets)
            if not self.reports_failure:
                edits += self._each_branch(self._floors, targets)
                edits += self._each_branch(self._outside_hours, targets)
        return list(dict.fromkeys(edits))

    def longer_holds(self, holds: Sequence[Millis]) -> list[Edit]:
        rule, step = self.signal.rule, self.signal.grid.step
        unchanged = tuple(AsWritten(branch.expr) for branch in self.branches)
        # A `for` between two evaluations acts as the later one, and would only mislead.
        longer = [hold for hold in holds if hold > rule.hold and not hold % step]
        return [Edit(unchanged, hold, rule.keep_firing_for) for hold in longer]

    def limits(self, targets: Targets) -> list[Edit]:
        return [] if self.signal.rule.value_limits else self._each_branch(_limits, targets)

    def _each_branch(
        self, conditions: Callable[[Branch, Sequence[Habit]], Sequence[Condition]], targets: Targets
    ) -> list[Edit]:
        """Combine the branches' options into edits: all the first ones, then the second.

        A branch that has no habit among the targets stays as it is written.
        """
        options = [
            (conditions(branch, habits) if habits else ()) or [AsWritten(branch.expr)]
            for branch, habits in zip(self.branches, targets, strict=True)
        ]
        rule = self.signal.rule
        ranks = [
            tuple(of_branch[min(rank, len(of_branch) - 1)] for of_branch in options)
            for rank in range(max(map(len, options)))
        ]
        return [
            Edit(chosen, rule.hold, rule.keep_firing_for)
            for chosen in ranks
            if not all(isinstance(condition, AsWritten) for condition in chosen)
        ]

    def _averages(self, branch: Branch, habits: Sequence[Habit]) -> list[Average]:
        """Averages over each suitable window: alone, and with a higher limit that fires at once."""
        threshold, rows, averages = branch.threshold, _rows(habits), []
        if threshold is None or branch.is_age or (branch.is_state and not branch.is_flag):
            return []
        levels = [] if self.reports_failure else levels_beyond(branch, rows)
        immediate = [Limit(threshold, level) for level in levels if self._may_stand_alone(branch)]
        for window in self._windows(branch):
            if on_average := _averaged(branch, threshold, window, self.signal.grid.step):
                average = Average(threshold=threshold, averaged=on_average, window=window)
                if not self._is_too_slow_for_severe_failure(branch, rows, window):
                    averages.append(replace(average, needs_both=self.signal.rule.hold > MINUTE))
                averages += [replace(average, immediate=limit) for limit in immediate]
        return averages

    def _windows(self, branch: Branch) -> list[Millis]:
        """The windows that hold some samples, could hide a firing, and do not dwarf the habit.

        A breach that outlasts the window and the `for` fires on average too.
        """
        rule = self.signal.rule
        # With `keep_firing_for`, a long firing may be made of brief breaches.
        briefest = 0 if rule.keep_firing_for else int(branch.firings.length.min()) - rule.hold
        longest = max(int(branch.firings.length[habit.rows].max()) for habit in branch.habits)
        longest = max(heuristics.WINDOW_LENGTHS * longest, FEWEST_SMOOTHED * self.signal.grid.step)
        if self.reports_failure:  # a flag's average passes one half when half of the window is over
            longest = MAX_DELAY * (2 if branch.is_flag else 1)
        return [
            window
            for window in heuristics.WINDOWS
            if FEWEST_SMOOTHED * self.signal.grid.step <= window <= max(longest, MAX_DELAY)
            if window > briefest
        ]

    def _may_stand_alone(self, branch: Branch) -> bool:
        """Whether the average can be used without also requiring the value itself to pass.

        Otherwise it would fire for series that are too short-lived for the rule's `for`.
        """
        assert branch.threshold is not None
        brief = max(BLIP, 2 * self.signal.grid.step)
        return self.signal.rule.hold <= brief or is_of_rates(branch.threshold.operand)

    def _is_too_slow_for_severe_failure(self, branch: Branch, rows: Ints, window: Millis) -> bool:
        """Whether the average alone is too slow for a severe failure that a limit could catch."""
        if branch.level is None or self.reports_failure:
            return False
        firings, limit = branch.firings, branch.level.sign * branch.level.value
        usual, height = float(firings.usual[rows].max()), float(firings.height[rows].max())
        force = min(usual + CLEARLY_MORE * height, branch.ceiling)
        is_slow = window * (limit - usual) > MAX_DELAY * (force - usual)
        could_be_quick = force == branch.ceiling or self._may_stand_alone(branch)
        return is_slow and could_be_quick and can_go_higher(branch, rows)

    def _floors(self, branch: Branch, habits: Sequence[Habit]) -> list[MinimumTraffic]:
        """A least amount of traffic for a ratio, if its habits come only at low traffic."""
        if branch.level is None or not branch.level.rises:
            return []
        denominator, seconds = _denominator(branch.level.operand) or ("", 0)
        traffic = main_threshold(f"{denominator} > 0 and {enclosed(branch.expr)}")
        if not (denominator and traffic):
            return []
        busiest = np.nanmax(
            self.signal.breaches(traffic).highest(branch.firing.take(_rows(habits))), initial=0
        )
        if not 0 < busiest * seconds <= heuristics.LOW_TRAFFIC:
            return []
        return [MinimumTraffic(branch.level, traffic, floor_beyond(float(busiest)))]

    def _outside_hours(self, branch: Branch, habits: Sequence[Habit]) -> list[OutsideHours]:
        """Conditions that skip the hours of these routines, if they share one period."""
        if branch.is_age or {habit.period for habit in habits} not in ({DAY}, {WEEK}):
            return []
        immediate: list[Limit | None] = [*_limits(branch, habits)]
        if not can_go_higher(branch, _rows(habits)):
            immediate.append(None)
        hours = hours_around(branch.firings, habits, self.zone)
        return [OutsideHours(branch.expr, *pair) for pair in product(hours, immediate)]


def _groups_of(habits: Targets) -> Iterator[Targets]:
    """The sets of habits to fit edits to: all, by period, and each of the largest."""
    placed = [(number, habit) for number, of_branch in enumerate(habits) for habit in of_branch]
    largest = sorted(placed, key=lambda pair: -len(pair[1].rows))[: heuristics.MOST_TARGETS]
    groups = [placed, *([pair for pair in placed if pair[1].period == n] for n in (0, DAY, WEEK))]
    groups += [[pair] for pair in largest]
    for group in filter(None, groups):
        yield [[habit for n, habit in group if n == number] for number in range(len(habits))]


def _rows(habits: Sequence[Habit]) -> Ints:
    return np.concatenate([habit.rows for habit in habits])


def _limits(branch: Branch, habits: Sequence[Habit]) -> list[Limit]:
    levels = levels_beyond(branch, _rows(habits))
    return [Limit(branch.level, level) for level in levels] if branch.level else []


def _averaged(
    branch: Branch, threshold: Threshold, window: Millis, step: Millis
) -> Threshold | None:
    """The comparison on the value's average. A 0/1 flag must be set for most of the window."""
    operand = averaged(threshold.operand, window, step)
    if operand is None:
        return None
    if branch.is_flag:
        return threshold.reshaped(operand, ">" if threshold.passes(1) else "<", 0.5)
    return threshold.reshaped(operand, threshold.op, threshold.value)


def _denominator(operand: str) -> tuple[str, float] | None:
    """The traffic that a ratio is divided by, and what to multiply it by to count its events."""
    tree = try_parse(operand)
    divisions = [n for n in find(tree, promql.BinaryExpr) if str(n.op) == "/"] if tree else []
    for division in divisions:
        counting = [
            c for c in find(division.rhs, promql.Call) if c.func.name in ("rate", "increase")
        ]
        ranges = find(division.rhs, promql.MatrixSelector)
        if counting and ranges and not (division.modifier and division.modifier.matching):
            is_rate = counting[0].func.name == "rate"
            seconds = ranges[0].range.total_seconds() if is_rate else 1
            return on_one_line(division.rhs.prettify()), seconds
    return None

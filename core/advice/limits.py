"""Round limits a little beyond a habit: how high, how little traffic, and at which hours."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from math import ceil, floor, log10

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.arrays import Ints, ints
from alertscore.core.drills.heuristics import LEAST_ROOM, MOST_QUIET_HOURS
from alertscore.core.promql.units import unit_of
from alertscore.core.scoring.calendar import wall_clock
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, YEAR, Millis
from alertscore.core.tuning.branches import Branch
from alertscore.core.tuning.habits import Firings, Habit, phases
from alertscore.core.tuning.hours import QuietHours


def levels_beyond(branch: Branch, rows: Ints) -> list[float]:
    """Limits above all of these firings, and then above ever fewer. None is at the ceiling."""
    if branch.level is None:
        return []
    peaks, usual = branch.firings.peak[rows], float(branch.firings.usual[rows].max())
    tops = np.quantile(peaks, heuristics.COVERED_SHARES, method="higher").tolist()
    unit = unit_of(branch.level.operand)
    if branch.is_age and unit and unit.base == "seconds":
        levels = [_slack(top * unit.factor, usual * unit.factor) / unit.factor for top in tops]
    else:
        levels = [level_beyond(top, top - usual, branch.ceiling) for top in tops]
    return [branch.level.sign * n + 0.0 for n in dict.fromkeys(levels) if n < branch.ceiling]


def has_room(branch: Branch, rows: Ints) -> bool:
    """Whether a failure could go higher than all of these firings."""
    if branch.level is None:
        return False
    top, height = (float(each[rows].max()) for each in (branch.firings.peak, branch.firings.height))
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


def _slack(peak: float, usual: float) -> float:
    """An age in seconds a little beyond a peak, in whole hours or else minutes."""
    wanted = peak + heuristics.LEAST_LEVEL_MARGIN * (peak - usual)
    whole = (HOUR if wanted * SECOND > 6 * HOUR else MINUTE) / SECOND
    return ceil(wanted / whole) * whole


def floor_beyond(traffic: float) -> float:
    """The first of 1, 2, 5, 10 and so on that is well above this much traffic."""
    wanted = heuristics.FLOOR_MARGIN * traffic
    unit = 10.0 ** floor(log10(wanted))
    return next(float(f"{n * unit:.12g}") for n in (1, 2, 5, 10) if n * unit >= wanted)


def hours_around(firings: Firings, habits: Sequence[Habit], zone: tzinfo) -> Iterator[QuietHours]:
    """Hours that hold these routines in summer and winter, and then ever less of them."""
    period = habits[0].period
    earlier, later = _clock_changes(zone, int(firings.onset.max()))
    starts = [phases(firings.onset[habit.rows], period) for habit in habits]
    ends = [own + firings.length[habit.rows] for own, habit in zip(starts, habits, strict=True)]
    for share, before, after in [
        (1, earlier, later),
        *((n, 0, 0) for n in heuristics.COVERED_SHARES),
    ]:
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

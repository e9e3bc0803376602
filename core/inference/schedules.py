"""Which firings start by the clock, more regularly than their rate explains."""

from datetime import tzinfo

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints
from alertscore.core.inference.heuristics import (
    DAILY_SURPRISE,
    DAYS_COMPARED,
    FEWEST_FOR_PATTERN,
    MAJORITY,
    TIME_TOLERANCE,
    UNLIKELY,
    WEEKS_COMPARED,
)
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, WEEK, Millis, to_datetime

_OTHER_DAYS = np.array([day for day in range(-DAYS_COMPARED, DAYS_COMPARED + 1) if day]) * DAY
_EPSILON = 1e-9  # keeps probabilities off 0 and 1, where a logarithm is undefined


def periods(
    starts: Ints,
    since: Millis,
    at: Millis,
    zone: tzinfo,
    tolerance: Millis = TIME_TOLERANCE,
    surprise: float = DAILY_SURPRISE,
) -> Ints:
    """For each of these sorted starts: DAY, WEEK, or 0 if it keeps no schedule.

    Starts within `tolerance` of each other's time of day count as the same time. Chance must give
    such a run of days less often than exp(-surprise).
    """
    result = np.zeros(len(starts), dtype=np.int64)
    if len(starts) < FEWEST_FOR_PATTERN:
        return result
    wall = wall_clock(starts, zone)
    slot = 2 * tolerance
    slots = starts // slot * slot
    slots = slots[np.append(True, np.diff(slots) > 0)]  # sorted already, so no need for `np.unique`

    # The chance that any one slot of the surrounding days holds a start.
    low = np.maximum(starts - DAYS_COMPARED * DAY, since)
    high = np.minimum(starts + DAYS_COMPARED * DAY, at)
    taken = slots.searchsorted(high, side="right") - slots.searchsorted(low - slot)
    chance = np.clip(taken * slot / np.maximum(high - low, 1), _EPSILON, 1 - _EPSILON)
    overall_chance = len(slots) * slot / max(at - since, 1)
    days = np.maximum((starts - low) // DAY + (high - starts) // DAY, 1)

    result[_is_weekly(wall, np.maximum(chance, overall_chance), len(slots), slot)] = WEEK
    result[_is_daily(wall, chance, days, tolerance, surprise)] = DAY
    return result


def _is_daily(
    wall: Ints, chance: Floats, days: Ints, tolerance: Millis, least_surprise: float
) -> Flags:
    """Which starts recur at their time of day on more of the `days` around them than by chance."""
    same_time_on_other_days = wall + _OTHER_DAYS[:, None]
    repeats = _near(np.sort(wall), same_time_on_other_days, tolerance).sum(axis=0)
    repeats = np.minimum(repeats, days)
    share = np.clip(repeats / days, _EPSILON, 1 - _EPSILON)
    # Chernoff's bound on the binomial tail: the chance of so many is at most exp(-surprise).
    surprise = days * (
        share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    )
    daily = (
        (repeats >= FEWEST_FOR_PATTERN)
        & (repeats >= MAJORITY * days)
        & (share > chance)
        & (surprise > least_surprise)
    )
    # A start at the edge of the usual time has few neighbours, but joins a pattern of those.
    if daily.any():
        neighbours = _near(np.sort(wall[daily]), same_time_on_other_days, tolerance)
        daily |= 1 + neighbours.sum(axis=0) >= FEWEST_FOR_PATTERN
    return np.asarray(daily)


def _is_weekly(wall: Ints, chance: Floats, slot_count: int, slot: Millis) -> Flags:
    """Which starts are part of an unbroken run of weeks that is too long to be chance."""
    ordered = np.sort(wall)
    run = np.ones(len(wall), dtype=np.int64)
    for direction in (-1, 1):
        unbroken = np.arange(len(wall))
        for weeks in range(1, WEEKS_COMPARED + 1):
            unbroken = unbroken[_near(ordered, wall[unbroken] + direction * weeks * WEEK, slot)]
            run[unbroken] += 1
    # A repeat may lie a slot to either side, so it has twice the chance of one slot.
    expected_runs = slot_count * run * np.minimum(2 * chance, 1) ** (run - 1)
    return np.asarray((run >= FEWEST_FOR_PATTERN) & (expected_runs < UNLIKELY))


def _near(ordered: Ints, times: Ints, tolerance: Millis) -> Flags:
    """Which of `times` have one of the sorted times in `ordered` within the tolerance."""
    following = ordered[np.minimum(ordered.searchsorted(times - tolerance), len(ordered) - 1)]
    return np.asarray(np.abs(following - times) <= tolerance)


def describe(start: Millis, period: Millis, zone: tzinfo) -> str:
    """A schedule in words, such as "at about 03:00 UTC on most days"."""
    moment = to_datetime(start).astimezone(zone)
    days = "on most days" if period == DAY else f"every {moment:%A}"
    return f"at about {moment:%H:%M} {zone} {days}"

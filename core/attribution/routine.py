"""Alerts that start by the clock, more regularly than the rule's rate explains."""

import math
from datetime import tzinfo

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.scoring.calendar import wall_clock
from alertscore.core.times import DAY, WEEK, Millis, to_datetime

_DAYS = np.array([day for day in range(-7, 8) if day]) * DAY
_WEEKS = np.arange(1, 5) * WEEK
_SURPRISE = math.log(1000)  # a run of days counts if chance gives it under once in so many


def periods(starts: Ints, since: Millis, at: Millis, zone: tzinfo) -> Ints:
    """For each of these sorted starts: DAY, WEEK, or 0 if it keeps no schedule."""
    result = np.zeros(len(starts), dtype=np.int64)
    if len(starts) < 3:
        return result
    wall = wall_clock(starts, zone)
    ordered = np.sort(wall)
    slots = np.unique(starts // (2 * TIME_TOLERANCE)) * (2 * TIME_TOLERANCE)

    # The chance that any 40 minutes of the surrounding fortnight hold a start.
    low, high = np.maximum(starts - WEEK, since), np.minimum(starts + WEEK, at)
    taken = slots.searchsorted(high, side="right") - slots.searchsorted(low - 2 * TIME_TOLERANCE)
    chance = np.clip(taken * 2 * TIME_TOLERANCE / np.maximum(high - low, 1), 1e-9, 1 - 1e-9)

    days = np.maximum((starts - low) // DAY + (high - starts) // DAY, 1)
    hits = np.minimum(_near(ordered, wall + _DAYS[:, None], TIME_TOLERANCE).sum(axis=0), days)
    share = np.clip(hits / days, 1e-9, 1 - 1e-9)
    # Chernoff's bound on the binomial tail: the chance of so many is at most exp(-surprise).
    surprise = days * (
        share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    )
    daily = (hits >= 3) & (2 * hits >= days) & (share > chance) & (surprise > _SURPRISE)
    if daily.any():  # a start at the edge of the usual time has few neighbours of its own
        daily |= _near(np.sort(wall[daily]), wall + _DAYS[:, None], TIME_TOLERANCE).sum(axis=0) >= 2

    # Two starts that are each within 20 minutes of the hour can be 40 apart.
    run = 1 + sum(
        np.cumprod(_near(ordered, wall + side * _WEEKS[:, None], 2 * TIME_TOLERANCE), axis=0).sum(
            axis=0
        )
        for side in (-1, 1)
    )
    overall = np.maximum(chance, len(slots) * 2 * TIME_TOLERANCE / max(at - since, 1))
    expected = len(slots) * run * np.minimum(2 * overall, 1) ** (run - 1)
    result[(run >= 3) & (expected < 0.05)] = WEEK
    result[daily] = DAY
    return result


def _near(ordered: Ints, times: Ints, tolerance: Millis) -> Flags:
    following = ordered[np.minimum(ordered.searchsorted(times - tolerance), len(ordered) - 1)]
    return np.asarray(np.abs(following - times) <= tolerance)


def describe(start: Millis, period: Millis, zone: tzinfo) -> str:
    moment = to_datetime(start).astimezone(zone)
    return f"at about {moment:%H:%M} {zone} " + (
        "on most days" if period == DAY else f"every {moment:%A}"
    )

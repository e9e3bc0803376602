"""The time of day, or of the week, in which to mute a routine."""

from datetime import tzinfo

import numpy as np

from alertscore.core.arrays import Ints
from alertscore.core.drills.heuristics import UNWATCHED
from alertscore.core.rules.routing import TimeInterval
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, MINUTE

_ROUND = 5  # minutes
_MINUTES_A_DAY = DAY // MINUTE
_THURSDAY = 4  # the weekday of 1 January 1970, where Sunday is 0


def covering_interval(starts: Ints, ends: Ints, zone: tzinfo) -> TimeInterval | None:
    """The interval that holds all of these firings, with some minutes to spare.

    None if it passes midnight, or is so long that an outage in it would go untold for too long.
    """
    local = wall_clock(starts, zone)
    first = (int((local % DAY).min()) // MINUTE // _ROUND - 1) * _ROUND
    last = (-(-int((local % DAY + ends - starts).max()) // MINUTE // _ROUND) + 1) * _ROUND
    if first < 0 or last > _MINUTES_A_DAY or (last - first) * MINUTE > UNWATCHED:
        return None
    weekdays = np.unique((local // DAY + _THURSDAY) % 7).tolist()
    weekly = ((weekdays[0], weekdays[0]),) if len(weekdays) == 1 else ()
    return TimeInterval(times=((first, last),), weekdays=weekly, location=str(zone))

"""Times as a clock on the user's wall shows them."""

from datetime import UTC, tzinfo
from functools import lru_cache

import numpy as np

from alertscore.core.arrays import Ints, ints
from alertscore.core.times import HOUR, Millis, utc_offset


def wall_clock(times: Ints, zone: tzinfo) -> Ints:
    """Shift times into a zone, so that `% DAY` is the local time of day."""
    if zone is UTC:
        return times
    hours, which = np.unique(times // HOUR, return_inverse=True)
    offsets = ints([_offset(zone, hour) for hour in hours.tolist()])
    return ints(times + offsets[which])


@lru_cache(maxsize=20_000)
def _offset(zone: tzinfo, hour: int) -> Millis:
    """The zone's offset from UTC in an hour, counted from 1970."""
    return utc_offset(zone, hour * HOUR)

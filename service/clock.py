"""The one place that reads the time of day."""

import time
from collections.abc import Callable
from contextlib import suppress
from zoneinfo import ZoneInfoNotFoundError

from alertscore.core.times import Millis

Clock = Callable[[], Millis]


def now() -> Millis:
    """The current time, in milliseconds since 1970."""
    return time.time_ns() // 1_000_000


def zone_name() -> str:
    """The name of this machine's time zone, or UTC if it has none or cannot tell."""
    if not (time.timezone or time.daylight):  # whichever of its many names the machine gives UTC
        return "UTC"
    from tzlocal import get_localzone_name

    with suppress(ZoneInfoNotFoundError):
        return get_localzone_name() or "UTC"
    return "UTC"

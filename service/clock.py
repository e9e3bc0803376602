"""The one place that reads the time of day."""

import time
from collections.abc import Callable

from alertscore.core.times import Millis

Clock = Callable[[], Millis]


def now() -> Millis:
    """The current time, in milliseconds since 1970."""
    return time.time_ns() // 1_000_000

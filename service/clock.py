"""The one place that reads the time of day."""

import time
from collections.abc import Callable

from alertscore.core.times import Millis

Clock = Callable[[], Millis]


def now() -> Millis:
    return time.time_ns() // 1_000_000

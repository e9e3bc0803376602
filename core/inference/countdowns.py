"""Telling that a rule counts down to a deadline, from its expression or from its values."""

from functools import lru_cache

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.inference.heuristics import (
    CLOCK_RATE_ERROR,
    CLOCK_UNITS,
    FEWEST_COUNTDOWN_HOURS,
    FEWEST_FOR_PATTERN,
    MOST_RENEWALS,
)
from alertscore.core.promql.syntax import tokenize
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.times import Millis


@lru_cache(maxsize=8192)
def is_countdown(expr: str) -> bool:
    """Whether an expression fires when a timestamp is near, as for a certificate's expiry."""
    for threshold in find_thresholds(expr):
        words = "".join(token.text for token in tokenize(threshold.operand))
        if threshold.op in ("<", "<=") and threshold.value > 0 and "-time()" in words:
            return True
        if threshold.rises and threshold.value < 0 and "time()-" in words:
            return True
    words = "".join(token.text for token in tokenize(expr))
    return any(deadline in words for deadline in ("<time()+", "<(time()+", "<=time()+"))


def counts_down(values: Floats, step: Millis) -> bool:
    """Whether hourly values fall at the pace of the clock, as a time to expiry does.

    That is by one each second, minute, hour, day or week.
    """
    hours = np.flatnonzero(np.isfinite(values))
    renewals = np.flatnonzero(np.diff(values[hours]) > 0) + 1
    hours = max(np.split(hours, renewals), key=len)
    falls = -np.diff(values[hours])
    if (
        len(renewals) > MOST_RENEWALS
        or len(hours) < FEWEST_COUNTDOWN_HOURS
        or np.count_nonzero(falls) < FEWEST_FOR_PATTERN
    ):
        return False
    # A value in whole days falls in steps, so it may be off a straight line by one such step.
    slope, level = np.polyfit(hours, values[hours], 1)
    steady = np.abs(values[hours] - level - slope * hours).max() <= np.median(falls[falls > 0])
    rate = -slope / step
    keeps_time = any(1 / CLOCK_RATE_ERROR < rate * unit < CLOCK_RATE_ERROR for unit in CLOCK_UNITS)
    return bool(steady and keeps_time)

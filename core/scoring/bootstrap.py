"""Intervals by resampling whole blocks, since events close together are not independent."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.figures import Interval
from alertscore.core.times import DAY

SEED = 0
RESAMPLES = 2000
# Below this many incidents no difference is called real, whatever the interval says:
# five of five going one way is the first result that chance gives under one time in twenty.
MIN_INCIDENTS = 5


def time_blocks(window: Window, least: int = 10, most: int = 120) -> list[Window]:
    """Split a window into blocks: days, unless that gives too few or needlessly many."""
    return window.split(min(max((window.end - window.start) // DAY, least), most))


def interval(
    blocks: Sequence[Sequence[float]] | Floats, statistic: Callable[[Floats], Floats]
) -> Interval | None:
    """A 95% percentile interval. `statistic` maps sums, one row per column of `blocks`, to values.

    Columns are resampled together, so a statistic that compares two rules is paired.
    """
    table = np.asarray(blocks, dtype=np.float64)
    if len(table) < 2:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        values = statistic((_draws(len(table)) @ table).T)
    return percentiles(values)


@lru_cache(4)
def _draws(blocks: int) -> Ints:
    """For each resample, how often it takes each block."""
    shares = np.full(blocks, 1 / blocks)
    return np.random.default_rng(SEED).multinomial(blocks, shares, size=RESAMPLES)


def percentiles(values: Floats) -> Interval | None:
    """The middle 95% of resampled values. None if most of them are undefined."""
    defined = values[np.isfinite(values)]
    if len(defined) < len(values) / 2:
        return None
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)

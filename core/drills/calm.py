"""A calm stretch, repeated so that it covers any time that a rule asks about."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats, Ints
from alertscore.core.promql.units import is_counter_name
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.times import DAY, MINUTE, SECOND, Millis

_FEWEST_STEADY_RISES = 30  # a gauge seldom rises so many times running
_RECENT_TIMESTAMP = 30 * DAY


def if_still_there(series: Samples, end: Millis, lookback: Millis) -> Samples | None:
    """The series without its staleness markers, or None if it is gone by the stretch's end."""
    is_marker = series.values.view(np.int64) == STALE
    if not len(series.times) or is_marker[-1] or series.times[-1] < end - lookback:
        return None
    return Samples(series.labels, series.times[~is_marker], series.values[~is_marker])


def settled(series: Samples, start: Millis, end: Millis) -> Samples:
    """Hold a gauge at its last value if it began in the second half of the stretch.

    What a new pod does as it starts is not what it would go on doing.
    """
    if series.times[0] <= (start + end) // 2 or keeps_rising(series):
        return series
    return Samples(series.labels, series.times, np.full(len(series.times), series.values[-1]))


def spacing(series: Samples) -> Millis:
    """The usual time between two samples."""
    return int(np.median(np.diff(series.times))) if len(series.times) > 1 else MINUTE


class Loop(Struct, frozen=True):
    """A series' calm samples, ready to be repeated. A counter keeps rising across the repeats."""

    samples: Samples
    spacing: Millis
    values: Floats  # without a counter's resets
    rise: float  # from one repeat to the next

    @classmethod
    def of(cls, series: Samples) -> "Loop":
        if not keeps_rising(series):
            return cls(series, spacing(series), series.values, 0.0)
        steps = increments(series.values)
        values = series.values[-1] - steps.sum() + np.append(0, steps.cumsum())
        return cls(series, spacing(series), values, float(steps.sum() + steps.mean()))

    def between(self, start: Millis, end: Millis) -> Samples:
        """The samples, repeated so as to fill a range."""
        times, rows, rounds = _repeated(self.samples.times.tobytes(), self.spacing, start, end)
        return Samples(self.samples.labels, times, self.values[rows] + rounds * self.rise)


@lru_cache(maxsize=16)  # the series of one target have the same times, and so can share these
def _repeated(times: bytes, gap: Millis, start: Millis, end: Millis) -> tuple[Ints, Ints, Ints]:
    """Repeat some times over a range, with a gap between the rounds.

    Returns the new times, and for each of them its row among the old ones and its round.
    """
    once = np.frombuffer(times, np.int64)
    first, period = int(once[0]), int(once[-1] - once[0]) + gap
    rounds = np.arange((start - first) // period, (end - first) // period + 1)
    all_times = once + rounds[:, None] * period
    is_inside = (all_times >= start) & (all_times <= end)
    numbers, rows = np.nonzero(is_inside)
    return all_times[is_inside], rows, rounds[numbers]


def keeps_rising(series: Samples) -> bool:
    """Whether a series only goes up, as a counter, an uptime or a "last run" timestamp does."""
    if len(series.values) < 2 or not np.isfinite(series.values).all():
        return False
    steps = np.diff(series.values)
    if is_counter_name(series.labels.get("__name__", "")):
        # Some gauges have such a name too, and they fall more often than counters are reset.
        return bool((steps < 0).sum() <= 1)
    is_timestamp = abs(series.values[-1] * SECOND - series.times[-1]) < _RECENT_TIMESTAMP
    is_steady = len(steps) >= _FEWEST_STEADY_RISES and (steps > 0).all()
    return bool((steps >= 0).all() and steps.any() and (is_timestamp or is_steady))


def increments(values: Floats) -> Floats:
    """By how much a counter rose from each sample to the next. A reset starts from nothing."""
    steps = np.diff(values)
    return np.where(steps < 0, values[1:], steps)

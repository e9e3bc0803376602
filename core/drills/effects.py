"""What a failure does to one series, from its onset."""

from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Floats, Ints
from alertscore.core.drills.calm import increments
from alertscore.core.record.samples import STALE, Samples
from alertscore.core.times import SECOND, Millis


@dataclass(frozen=True, slots=True)
class Ends:
    """The series is gone, as when its target is."""


@dataclass(frozen=True, slots=True)
class Becomes:
    value: float
    over: Millis = 0  # the time that it takes to get there, in a straight line


@dataclass(frozen=True, slots=True)
class Shifts:
    by: float


@dataclass(frozen=True, slots=True)
class CountsOn:
    """A counter goes on from where it was, at another rate."""

    per_second: float


@dataclass(frozen=True, slots=True)
class FallsDue:
    """A timestamp moves to some time after the onset."""

    after: Millis


@dataclass(frozen=True, slots=True)
class Follows:
    """The series does what another did in a past incident, and is then calm again.

    A fall is taken as a share of the usual value, and a rise as the level that was reached, since
    hosts differ in size but share their limits.
    """

    offsets: tuple[Millis, ...]  # from the onset
    levels: tuple[float, ...]  # for a counter, per second; NaN while the series was gone
    usual: float
    is_counter: bool


Effect = Ends | Becomes | Shifts | CountsOn | FallsDue | Follows


def applied(series: Samples, effect: Effect, onset: Millis) -> Samples:
    """A copy of the series, changed from the onset on."""
    first = int(series.times.searchsorted(onset))
    times, values = series.times, series.values.copy()
    if first == len(times):
        return series
    elapsed = times[first:] - onset
    match effect:
        case Ends():
            times, values = times[: first + 1], values[: first + 1]
            values.view(np.int64)[first] = STALE
        case Becomes(value, over):
            share = np.minimum(elapsed / over, 1) if over else 1
            values[first:] = values[first:] * (1 - share) + value * share if over else value
        case Shifts(by):
            values[first:] += by
        case CountsOn(per_second):
            last = max(first - 1, 0)
            values[first:] = values[last] + per_second * (times[first:] - times[last]) / SECOND
        case FallsDue(after):
            values[first:] = (onset + after) / SECOND
        case Follows():
            values = _following(times, values, effect, onset)
    return Samples(series.labels, times, values)


def duration_of(effect: Effect) -> Millis:
    """How long it takes for the effect to be complete."""
    if isinstance(effect, Follows):
        return effect.offsets[-1]
    return effect.over if isinstance(effect, Becomes) else 0


def _following(times: Ints, values: Floats, effect: Follows, onset: Millis) -> Floats:
    during = (times >= onset) & (times <= onset + effect.offsets[-1])
    rows = np.searchsorted(effect.offsets, times[during] - onset, side="right") - 1
    levels = np.array(effect.levels)[np.maximum(rows, 0)]
    gaps = np.diff(times, prepend=times[0] - 1) / SECOND
    own = np.append(0, increments(values)) / gaps if effect.is_counter else values.copy()
    share = levels / effect.usual if effect.usual > 0 else 1
    departed = np.where(levels > effect.usual, np.fmax(levels, own[during]), own[during] * share)
    own[during] = np.where(np.isnan(levels), own[during], departed)
    changed = values[0] + (own * gaps).cumsum() if effect.is_counter else own
    changed.view(np.int64)[np.flatnonzero(during)[np.isnan(levels)]] = STALE
    return np.asarray(changed)

"""What a failure does to one series, from its onset."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Floats, Ints
from alertscore.core.drills.calm import increments, keeps_rising, spacing
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.times import LATEST, MINUTE, SECOND, Millis


class Ends(Struct, frozen=True):
    """The series is gone, as when its target is."""

    lingers: bool = False  # no staleness marker is written, so queries see it for a while longer


class Becomes(Struct, frozen=True):
    value: float
    over: Millis = 0  # the time that it takes to get there, in a straight line


class Shifts(Struct, frozen=True):
    by: float
    over: Millis = 0
    every: Millis = 0  # if it takes the same step again and again


class CountsOn(Struct, frozen=True):
    """A counter goes on from where it was, at another rate."""

    per_second: float


class FallsDue(Struct, frozen=True):
    """A timestamp metric is fixed at `after` from the onset, for the whole series."""

    after: Millis


class Intermittent(Struct, frozen=True):
    """Another effect, interrupted by a short pause at regular intervals."""

    effect: Ends | Becomes | CountsOn
    lasts: Millis
    pause: Millis = MINUTE  # or longer, if it would otherwise hold no sample


class Follows(Struct, frozen=True):
    """The series does what another did in a past incident, and is then calm again.

    A fall is taken as a share of the usual value, and a rise as the level that was reached, since
    hosts differ in size but share their limits.
    """

    offsets: tuple[Millis, ...]  # from the onset
    levels: tuple[float, ...]  # for a counter, per second; NaN while the series was gone
    usual: float
    is_counter: bool


Effect = Ends | Becomes | Shifts | CountsOn | FallsDue | Intermittent | Follows


def applied(series: Samples, effect: Effect, onset: Millis) -> Samples:
    """A copy of the series, changed from the onset on."""
    first = int(series.times.searchsorted(onset))
    times, values = series.times, series.values.copy()
    if first == len(times):
        return series
    elapsed = times[first:] - onset
    if isinstance(effect, Ends) and not keeps_rising(series):
        # A range still reads a gauge's last samples after its end. If those happened to lie on a
        # slope, a rule that forecasts or averages would fire, and seem to notice the failure.
        values[:] = np.sort(values)[len(values) // 2]
    match effect:
        case Ends(lingers=True):
            times, values = times[:first], values[:first]
        case Ends():
            times, values = times[: first + 1], values[: first + 1]
            values.view(np.int64)[first] = STALE
        case Becomes(value, over=0):
            values[first:] = value
        case Becomes(value, over):
            share = np.minimum(elapsed / over, 1)
            values[first:] = values[first:] * (1 - share) + value * share
        case Shifts(by, over, every):
            steps = elapsed // every + 1 if every else 1
            values[first:] += by * steps * (np.minimum(elapsed / over, 1) if over else 1)
        case CountsOn(per_second):
            last = max(first - 1, 0)
            values[first:] = values[last] + per_second * (times[first:] - times[last]) / SECOND
        case FallsDue(after):
            values[:] = (onset + after) / SECOND
        case Intermittent():
            values = _intermittently(series, effect, onset)
        case Follows():
            values = _following(times, values, effect, onset)
    return Samples(series.labels, times, values)


def multiplied(effect: Effect, factor: float) -> Effect:
    """The effect with its amount multiplied, for one that is given relative to its subject."""
    match effect:
        case Becomes():
            return replace(effect, value=effect.value * factor)
        case Shifts():
            return replace(effect, by=effect.by * factor)
        case CountsOn():
            return CountsOn(effect.per_second * factor)
        case FallsDue():
            # A subject's value may be anything, even NaN.
            return FallsDue(round(np.nan_to_num(effect.after * factor).clip(-LATEST, LATEST)))
        case Intermittent(Becomes(value)):
            return replace(effect, effect=Becomes(value * factor))
    return effect


def duration_of(effect: Effect) -> Millis:
    """How long it takes for the effect to be complete."""
    if isinstance(effect, Follows):
        return effect.offsets[-1]
    return effect.over if isinstance(effect, Becomes | Shifts) else 0


def _intermittently(series: Samples, effect: Intermittent, onset: Millis) -> Floats:
    times, values = series.times, series.values.copy()
    period = effect.lasts + max(effect.pause, spacing(series))
    is_on = (times >= onset) & ((times - onset) % period < effect.lasts)
    match effect.effect:
        case Ends():
            values.view(np.int64)[is_on] = STALE
        case Becomes(value):
            values[is_on] = value
        case CountsOn(per_second):
            steps = np.where(is_on[1:], per_second * np.diff(times) / SECOND, np.diff(values))
            values[1:] = values[0] + steps.cumsum()
    return values


def _following(times: Ints, values: Floats, effect: Follows, onset: Millis) -> Floats:
    during = (times >= onset) & (times <= onset + effect.offsets[-1])
    rows = np.searchsorted(effect.offsets, times[during] - onset, side="right") - 1
    levels = np.array(effect.levels)[np.maximum(rows, 0)]
    gaps = np.diff(times, prepend=times[0] - 1) / SECOND
    series_levels = np.append(0, increments(values)) / gaps if effect.is_counter else values.copy()
    share = levels / effect.usual if effect.usual > 0 else 1
    departed = np.where(
        levels > effect.usual, np.fmax(levels, series_levels[during]), series_levels[during] * share
    )
    series_levels[during] = np.where(np.isnan(levels), series_levels[during], departed)
    changed = values[0] + (series_levels * gaps).cumsum() if effect.is_counter else series_levels
    changed.view(np.int64)[np.flatnonzero(during)[np.isnan(levels)]] = STALE
    return np.asarray(changed)

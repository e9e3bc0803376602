"""Whether a series behaved during an incident as it never does otherwise."""

from math import floor, log10

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.inference.heuristics import CALM_QUANTILE
from alertscore.core.labels import Labels
from alertscore.core.promql.units import is_counter_name

MIN_CALM = 30  # values
_LONGEST_EPISODE = 0.03  # of the calm time, which is five hours in a week
_LEAST_SPREAD = 0.005  # of its level; or any blip of a steady series would be infinitely odd
_MARGIN = 0.1  # of the calm range; a series that only drifts stays within it
_UNUSUAL = 1.5  # standard deviations; a calm series stays at about 1
# A metric with a counter's name may fall in this share of its steps, which are its resets.
_MOST_RESETS = 0.1
# Any other must rise in this share of them, and so many times as often as it falls.
_LEAST_RISES = 0.6
_RISES_PER_RESET = 50


class Departure(Struct, frozen=True):
    share: float  # of the incident that it spent outside its calm range
    rises: bool
    low: float  # the calm range
    high: float
    typical: float  # of its values outside it
    # Its root mean square distance from the calm mean, in standard deviations. Unlike the distance
    # of its mean, this also sees a value that swings both ways, or is far out for part of the time.
    strength: float

    @property
    def threshold(self) -> float:
        """A round number about halfway between the calm range and the values outside it."""
        edge = self.high if self.rises else self.low
        middle, gap = (edge + self.typical) / 2, abs(self.typical - edge)
        digits = -floor(log10(gap))
        rounded = (round(middle, digits + more) for more in range(-1, 3))
        return next((n for n in rounded if abs(n - middle) <= gap / 4), middle) + 0.0


class Anomaly(Struct, frozen=True):
    metric: str
    labels: Labels
    is_rate: bool
    departure: Departure
    values: Floats  # around the incident
    others: int = 0  # series of the same metric that also left their range
    is_elsewhere: bool = False  # it is about another subject than the incident

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key: series on the incident's subject first, and then the most unusual.

        Among many hosts, some other one always has something odd.
        """
        return self.is_elsewhere, -self.departure.strength


def departure(calm: Floats, during: Floats, held_out: Floats) -> Departure | None:
    """Measure how a series left its calm range `during` an incident. None if it was normal.

    The share is 0 if it was unusual but stayed within the range. `held_out` is calm too, and counts
    for the mean and spread but not for the range.
    """
    calm, held_out = calm[np.isfinite(calm)], held_out[np.isfinite(held_out)]
    known = during[np.isfinite(during)]
    if len(calm) < MIN_CALM or not len(known):
        return None
    calm = _without_worst_episode(_without_worst_episode(calm, 1), -1)
    low, high = np.quantile(calm, [1 - CALM_QUANTILE, CALM_QUANTILE], method="nearest").tolist()
    margin = max(_MARGIN * (high - low), 1e-9 * max(abs(low), abs(high)))
    above, below = known[known > high + margin], known[known < low - margin]
    outside, rises = max((above, True), (below, False), key=lambda side: len(side[0]))
    usual = np.append(calm, held_out)
    level = max(abs(usual.mean()), abs(known.mean()))
    spread = max(usual.std(), _LEAST_SPREAD * level) or 1.0
    strength = float(np.sqrt(np.mean((known - usual.mean()) ** 2)) / spread)
    if not len(outside) and strength < _UNUSUAL:
        return None
    typical = float(np.median(outside if len(outside) else known))
    return Departure(len(outside) / len(during), rises, low, high, typical, strength)


def _without_worst_episode(calm: Floats, sign: int) -> Floats:
    """Calm values in order of time, less the one brief run in which they go furthest one way.

    People forget outages, and a single one would stretch the calm range over every other.
    """
    height = sign * (calm - np.median(calm))
    peak = int(height.argmax())
    ordinary = np.flatnonzero(height <= height[peak] / 2)
    first = int(ordinary[ordinary < peak].max(initial=-1)) + 1
    after = int(ordinary[ordinary > peak].min(initial=len(calm)))
    is_brief = after - first <= _LONGEST_EPISODE * len(calm)
    return np.delete(calm, slice(first, after)) if is_brief else calm


def is_counter(metric: str, calm: Floats) -> bool:
    """Whether a metric is a counter: it has such a name and seldom falls, or it only climbs."""
    steps = np.diff(calm[np.isfinite(calm)])
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if is_counter_name(metric):
        return falls <= _MOST_RESETS * len(steps)
    mostly_rises = rises > max(_LEAST_RISES * len(steps), _RISES_PER_RESET * falls)
    return len(steps) >= MIN_CALM and mostly_rises

"""Whether a series behaved during an incident as it never does otherwise."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.labels import Labels

MIN_CALM = 30  # values
_TAIL = 0.005
_MARGIN = 0.1  # of the calm range; a series that only drifts stays within it
_COUNTERS = ("_total", "_count", "_sum")


@dataclass(frozen=True, slots=True)
class Departure:
    share: float  # of the incident that it spent outside its calm range
    rises: bool
    low: float  # the calm range
    high: float
    typical: float  # of its values outside it
    distance: float  # from that range, from 0 to 1

    @property
    def score(self) -> float:
        """Far outside for half of the time tells more than barely outside for all of it."""
        return self.share * (0.25 + 0.75 * self.distance)

    @property
    def threshold(self) -> float:
        """The roundest number in the middle of the gap."""
        edge = self.high if self.rises else self.low
        middle, gap = (edge + self.typical) / 2, abs(self.typical - edge)
        digits = -floor(log10(gap))
        rounded = (round(middle, digits + more) for more in range(-1, 3))
        return next((n for n in rounded if abs(n - middle) <= gap / 4), middle) + 0.0


@dataclass(frozen=True, slots=True)
class Anomaly:
    metric: str
    labels: Labels
    is_rate: bool
    departure: Departure
    values: Floats  # around the incident
    others: int = 0  # series of the same metric that also left their range
    is_elsewhere: bool = False  # it is about another subject than the incident

    @property
    def score(self) -> float:
        return self.departure.score * (0.5 if self.is_elsewhere else 1)


def departure(calm: Floats, during: Floats) -> Departure | None:
    calm = calm[np.isfinite(calm)]
    if len(calm) < MIN_CALM or not len(during):
        return None
    low, high = np.quantile(calm, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    margin = max(_MARGIN * (high - low), 1e-9 * max(abs(low), abs(high)))
    during = np.where(np.isfinite(during), during, np.nan)
    above, below = during[during > high + margin], during[during < low - margin]
    outside, rises = max((above, True), (below, False), key=lambda side: len(side[0]))
    if not len(outside):
        return None
    typical = float(np.median(outside))
    gap = abs(typical - (high if rises else low))
    width = max(high - low, 0.02 * max(abs(low), abs(high)))
    return Departure(len(outside) / len(during), rises, low, high, typical, gap / (gap + width))


def is_counter(metric: str, calm: Floats) -> bool:
    """By its name, unless it often falls; or because it does nothing but climb."""
    steps = np.diff(calm[np.isfinite(calm)])
    if metric.endswith(_COUNTERS):
        return bool(np.count_nonzero(steps < 0) <= 0.1 * len(steps))
    climbs = np.count_nonzero(steps > 0)
    return bool(
        len(steps) >= MIN_CALM and climbs > 0.6 * len(steps) and climbs > 50 * (steps < 0).sum()
    )

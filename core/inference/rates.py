"""How often a rule fires, taken over the weeks around each moment."""

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Floats, Ints
from alertscore.core.inference.flap_groups import most_if_rare
from alertscore.core.inference.heuristics import RATE_SPAN
from alertscore.core.times import Millis


class RateSpan(Struct, frozen=True):
    """The stretch of a history over which a rate is taken: all of it, or the nearest weeks."""

    since: Millis
    until: Millis
    length: Millis
    is_whole: bool

    @classmethod
    def of(cls, since: Millis, until: Millis, observed: Millis | None = None) -> "RateSpan":
        """The span for a history. One with gaps gives the time `observed`, and is taken whole."""
        length = observed or min(max(until - since, 1), RATE_SPAN)
        return cls(since, until, length, is_whole=bool(observed) or until - since <= RATE_SPAN)

    def count(self, sorted_times: Ints, around: Ints) -> Ints:
        """How many of the sorted times lie in the span around each of these moments."""
        if self.is_whole:
            return np.full(len(around), len(sorted_times))
        first = np.clip(around - self.length // 2, self.since, self.until - self.length)
        last = first + self.length
        return sorted_times.searchsorted(last, side="right") - sorted_times.searchsorted(first)

    def share(self, sorted_times: Ints, around: Ints) -> Floats:
        """The share of the sorted times that lies in the span around each of these moments."""
        return self.count(sorted_times, around) / max(len(sorted_times), 1)

    def is_rare(self, occasions: Ints, around: Ints, quiet_share: float) -> Flags:
        """Flag the moments around which a rule has few of these occasions."""
        return self.count(occasions, around) <= most_if_rare(self.length, quiet_share)

"""How often a rule fires, taken over the weeks around each moment."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.inference.flap_groups import most_if_rare
from alertscore.core.inference.heuristics import RATE_SPAN
from alertscore.core.scoring.unread import Stretches, time_read
from alertscore.core.times import Millis


class RateSpan(Struct, frozen=True, dict=True):
    """The stretch of a history over which a rate is taken: all of it, or the nearest weeks.

    Time in which the alerts were not read is no part of it.
    """

    since: Millis
    until: Millis
    unread: Stretches = ()
    observed: Millis | None = None  # given for a history of separate pieces, which is taken whole

    @cached_property
    def _read(self) -> Millis:
        return int(self._time_read(ints([self.until]))[0])

    @property
    def is_whole(self) -> bool:
        return bool(self.observed) or self._read <= RATE_SPAN

    @property
    def length(self) -> Millis:
        return self.observed or min(max(self._read, 1), RATE_SPAN)

    def rows(self, sorted_times: Ints, around: Ints) -> tuple[Ints, Ints]:
        """Where the sorted times begin and end that lie in the span around each moment."""
        if self.is_whole:
            return np.zeros_like(around), np.full_like(around, len(sorted_times))
        first = np.clip(self._time_read(around) - RATE_SPAN // 2, 0, self._read - RATE_SPAN)
        times = self._time_read(sorted_times)
        return times.searchsorted(first), times.searchsorted(first + RATE_SPAN, side="right")

    def count(self, sorted_times: Ints, around: Ints) -> Ints:
        """How many of the sorted times lie in the span around each of these moments."""
        low, high = self.rows(sorted_times, around)
        return high - low

    def is_rare(self, occasions: Ints, around: Ints, quiet_share: float) -> Flags:
        """Flag the moments around which a rule has few of these occasions."""
        return self.count(occasions, around) <= most_if_rare(self.length, quiet_share)

    def _time_read(self, times: Ints) -> Ints:
        """How much time was read from the start of the history to each of these times."""
        return time_read(times, self.since, self.unread)

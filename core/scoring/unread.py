"""The times for which no server's alerts were read. They are unknown, and not quiet."""

from collections.abc import Collection

from msgspec import Struct

from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import HOUR, Millis

LONGEST_READING_LAG = HOUR  # a server that was last read longer ago is no longer being read

Stretches = tuple[tuple[Millis, Millis], ...]


def stretches_around(gaps: Stretches, start: Millis, end: Millis) -> Stretches:
    """The stretches from `start` to `end` that lie around these gaps, which are in order."""
    starts = [start, *(last for _, last in gaps)]
    ends = [*(min(first, end) for first, _ in gaps), end]
    return tuple(zip(starts, ends, strict=True))


class Unread(Struct, frozen=True):
    stretches: Stretches = ()  # those that are over
    since: Millis | None = None  # the last reading, unless another source has taken over

    @classmethod
    def of(cls, read: Stretches, alerts: Collection[AlertTable]) -> "Unread":
        """Find the times after the first reading that no reading covers."""
        covered = Spans.between(read)
        resumed = [*covered.start.tolist(), OPEN][1:]
        stretches = [
            _without_alerts(stopped, next_reading, alerts)
            for stopped, next_reading in zip(covered.end.tolist(), resumed, strict=True)
            if next_reading - stopped > LONGEST_READING_LAG
        ]
        return cls(
            tuple((start, end) for start, end in stretches if end != OPEN),
            next((start for start, end in stretches if end == OPEN), None),
        )

    def alerts_until(self, at: Millis) -> Millis:
        """Until when the alerts are known: `at`, unless the last reading is long before it."""
        return at if self.since is None or at <= self.since + LONGEST_READING_LAG else self.since

    def meets(self, start: Millis, end: Millis, at: Millis) -> bool:
        """Whether any of the time from `start` to `end` is unread as of `at`."""
        until = self.alerts_until(at)
        is_after_last_reading = until < at and until < end
        return is_after_last_reading or any(
            first < end and start < last for first, last in self.stretches
        )


def _without_alerts(
    start: Millis, end: Millis, alerts: Collection[AlertTable]
) -> tuple[Millis, Millis]:
    """Narrow the time between two readings by the alerts that came from other sources.

    An alert soon after a reading only shows that the service ran a little longer. A later one shows
    that another source, such as a webhook, has taken over.
    """
    stopped = start
    for table in alerts:
        later = int(table.start.searchsorted(stopped + LONGEST_READING_LAG, side="right"))
        if later:
            start = max(start, int(table.start[later - 1]))
        if later < len(table):
            end = min(end, int(table.start[later]))
    return start, end

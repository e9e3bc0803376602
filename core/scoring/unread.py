"""The times for which no server's alerts were read. They are unknown, and not quiet."""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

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


def united(*stretches: Stretches) -> Stretches:
    """The time that lies in any of these stretches, in order."""
    spans = Spans.union_of(map(Spans.between, stretches))
    return tuple(zip(spans.start.tolist(), spans.end.tolist(), strict=True))


class TimesRead(Struct, frozen=True):
    """The times for which alerts were read. Neither program knows the other's alerts."""

    prometheus: Stretches = ()
    grafana: Stretches = ()
    listening: Stretches = ()  # when the service could receive the alerts that are sent to it


class Unread(Struct, frozen=True, dict=True):
    """The stretches for which alerts were not read, and when reading stopped altogether."""

    of_all: Stretches = ()
    # Those of the rules of one program, which was not read while the other was.
    by_rule: Mapping[str, Stretches] = {}
    since: Millis | None = None  # the last reading, unless another source has taken over

    @classmethod
    def of(
        cls, read: TimesRead, is_grafanas: Mapping[str, bool], alerts: Mapping[str, AlertTable]
    ) -> "Unread":
        """Find the times after the first reading that no reading covers.

        `is_grafanas` has each rule that one of the two programs is known to run.
        """
        both = read.prometheus + read.grafana
        unread = cls().with_gaps(_gaps(both, OPEN, alerts.values()))
        by_rule: dict[str, Stretches] = {}
        if read.prometheus and read.grafana:
            latest = max(end for _, end in both)
            for of_grafana, own in ((False, read.prometheus), (True, read.grafana)):
                names = [name for name in is_grafanas if is_grafanas[name] == of_grafana]
                own_gaps = _gaps(own, latest, [alerts[name] for name in names if name in alerts])
                by_rule |= dict.fromkeys(names, united(unread.of_all, own_gaps))
        return replace(unread, by_rule=by_rule)

    def with_gaps(self, gaps: Stretches) -> "Unread":
        """Add times that are unread for all rules. One that is open ends the reading."""
        closed = tuple((start, end) for start, end in gaps if end != OPEN)
        ended = [start for start, end in gaps if end == OPEN]
        return Unread(
            united(self.of_all, closed),
            self.with_gaps_of(self.by_rule, closed).by_rule,
            min(ended if self.since is None else [*ended, self.since], default=None),
        )

    def with_gaps_of(self, rules: Collection[str], gaps: Stretches) -> "Unread":
        """Add times that are unread for these rules alone."""
        widened = {own: united(own, gaps) for own in set(map(self.of_rule, rules))}
        changed = {rule: widened[self.of_rule(rule)] for rule in rules}
        return replace(self, by_rule={**self.by_rule, **changed})

    @cached_property
    def of_any(self) -> Stretches:
        """The stretches in which any rule may have fired unseen."""
        return united(*set(self.by_rule.values()), self.of_all)

    def of_rule(self, rule: str) -> Stretches:
        return self.by_rule.get(rule, self.of_all)

    def alerts_until(self, at: Millis) -> Millis:
        """Until when the alerts are known: `at`, unless the last reading is long before it."""
        return at if self.since is None or at <= self.since + LONGEST_READING_LAG else self.since

    def meets(self, start: Millis, end: Millis, at: Millis) -> bool:
        """Whether any of the time from `start` to `end` is unread as of `at`."""
        until = self.alerts_until(at)
        is_after_last_reading = until < at and until < end
        return is_after_last_reading or any(
            first < end and start < last for first, last in self.of_any
        )


def stops(read: TimesRead, until: Millis, alerts: Collection[AlertTable]) -> Stretches:
    """The long times before `until` in which nothing listened for alerts or read them.

    After a restart, a sender delivers the alerts that still fire or have just resolved. Any other
    alert in such a time came by another way, as in an older export, and so ends it.
    """
    if not read.listening:
        return ()
    stopped = Spans.between(_gaps(read.prometheus + read.grafana + read.listening, until, ()))
    ends = stopped.end.copy()
    for table in alerts:
        firsts = table.start.searchsorted(stopped.start + LONGEST_READING_LAG)
        lasts = table.start.searchsorted(stopped.end)
        for stop in np.flatnonzero(firsts < lasts):
            rows = slice(firsts[stop], lasts[stop])
            is_long_over = table.end[rows] < stopped.end[stop] - LONGEST_READING_LAG
            ends[stop] = table.start[rows][is_long_over].min(initial=ends[stop])
    return tuple(zip(stopped.start.tolist(), ends.tolist(), strict=True))


def _gaps(read: Stretches, until: Millis, alerts: Collection[AlertTable]) -> Stretches:
    """The long times between the first reading and `until` that no reading covers."""
    covered = Spans.between(read)
    resumed = [*covered.start.tolist(), until][1:]
    return tuple(
        _without_alerts(stopped, next_reading, alerts)
        for stopped, next_reading in zip(covered.end.tolist(), resumed, strict=True)
        if next_reading - stopped > LONGEST_READING_LAG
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

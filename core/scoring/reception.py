"""When the alerts that are sent to the service could reach it. Senders do not resend lost ones."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.record.sightings import GRAFANA
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    Program,
    StoredStretches,
    StoredTime,
    Stretches,
    gaps_between,
    stretches_around,
    united,
)
from alertscore.core.times import SECOND, Millis

# Two replicas that send in turn give two lengths of wait, so the longer recurs within three.
_WAITS_KEPT = 3
_JITTER = 0.02  # of a repeat interval
_SHORTEST_INTERVAL = 5 * SECOND  # anything faster is a script that sends a list of alerts


def program_of(sender: str | None) -> Program:
    """The program whose alerts a sender delivers."""
    return "grafana" if sender == GRAFANA else "prometheus"


class Contact(Struct, frozen=True):
    """The deliveries of one program that has a heartbeat, which is sent again at an interval."""

    last_delivery: StoredTime = field(default=0, name="until")  # of any alert
    last_heartbeat: StoredTime = 0  # 0 if it has resolved, so that none is expected
    waits: tuple[StoredTime, ...] = ()  # the latest times between two heartbeats
    interval: StoredTime = 0  # 0 until the waits have shown it
    lost: StoredStretches = ()  # from the last delivery before a missing heartbeat to the next

    def is_lost(self, listening: Stretches, now: Millis) -> bool:
        """Whether the service has listened in vain for a long time since a heartbeat was due."""
        if not (self.last_heartbeat and self.interval):
            return False
        due = self.last_heartbeat + self.interval
        # Alerts that arrive without it show that the heartbeat was silenced or routed elsewhere.
        if self.last_delivery > due + LONGEST_READING_LAG:
            return False
        waited = Spans.between(listening).within(max(due, self.last_delivery), now)
        return waited > LONGEST_READING_LAG

    def after_delivery(self, listening: Stretches, now: Millis) -> "Contact":
        """The contact once any alert has arrived, which ends a loss."""
        lost = ((self.last_delivery, now),) if self.is_lost(listening, now) else ()
        return replace(self, last_delivery=now, lost=self.lost + lost)

    def after_heartbeat(self, start: Millis, is_alone: bool, now: Millis) -> "Contact":
        """The contact once a heartbeat has arrived that has been firing since `start`.

        One that comes with other alerts may have been sent early for their sake, so only one that
        `is_alone` shows the interval.
        """
        contact = replace(self, last_heartbeat=now)
        if not (is_alone and start <= self.last_heartbeat <= now and self.last_heartbeat):
            return contact
        waits = (*self.waits, now - self.last_heartbeat)[-_WAITS_KEPT:]
        interval = _recurring(waits) or self.interval
        lost = self.lost
        if interval > self.interval + LONGEST_READING_LAG:
            # The route has changed, so the heartbeats of these waits were not missing after all.
            lost = tuple(stretch for stretch in lost if stretch[0] < now - sum(waits))
        return replace(contact, waits=waits, interval=interval, lost=lost)

    def merged(self, other: "Contact") -> "Contact":
        """The later of two stores' contacts, with the losses of both."""
        later = max(self, other, key=lambda contact: contact.last_delivery)
        return replace(later, lost=united(self.lost, other.lost))


def _recurring(waits: tuple[Millis, ...]) -> Millis:
    """The longest of the waits if another was as long, and otherwise 0."""
    if len(waits) < _WAITS_KEPT:
        return 0
    *_, second, longest = sorted(waits)
    return longest if second >= max(longest * (1 - _JITTER), _SHORTEST_INTERVAL) else 0


class Reception(Struct, frozen=True):
    """What the service noted while alerts were being sent to it."""

    first_heard: Millis = 0  # when a sender first delivered an alert
    listening: Stretches = ()  # when the service was running, in order
    late: Stretches = ()  # alerts that ended in these times were held back by their sender
    contacts: Mapping[Program, Contact] = {}

    @property
    def listened_until(self) -> Millis:
        """When the service last noted that it was running."""
        return self.listening[-1][1] if self.listening else 0

    def without_late(self, alerts: AlertTable) -> AlertTable:
        """The alerts less those that were held back, since others of their time were lost."""
        return alerts.take(~Spans.between(self.late).holds(alerts.end)) if self.late else alerts

    def stops(self, read: Stretches, until: Millis, alerts: Collection[AlertTable]) -> Stretches:
        """The long times before `until` in which nothing listened for alerts or read them.

        After a restart, a sender delivers the alerts that still fire, have just resolved or were
        held back. Any other alert in such a time came by another way, as in an older export, and
        so ends it.
        """
        if not self.listening:
            return ()
        stopped = Spans.between(gaps_between(read + self.listening, until))
        ends = stopped.end.copy()
        for table in map(self.without_late, alerts):
            firsts = table.start.searchsorted(stopped.start + LONGEST_READING_LAG)
            lasts = table.start.searchsorted(stopped.end)
            for stop in np.flatnonzero(firsts < lasts):
                rows = slice(firsts[stop], lasts[stop])
                is_long_over = table.end[rows] < stopped.end[stop] - LONGEST_READING_LAG
                ends[stop] = table.start[rows][is_long_over].min(initial=ends[stop])
        return Spans(stopped.start, ends).stretches()

    def losses(self, program: Program, read: Stretches) -> Stretches:
        """The long times in which a program's heartbeat was missing and nothing read its alerts.

        The last one is open if the heartbeat is still missing.
        """
        if program not in self.contacts or not self.listening:
            return ()
        contact = self.contacts[program]
        now = max(self.listened_until, contact.last_delivery)
        lost = united(contact.after_delivery(self.listening, now).lost)
        gaps = gaps_between(read + stretches_around(lost, 0, now), now)
        is_still_lost = contact.is_lost(self.listening, now)
        return tuple((start, OPEN if is_still_lost and end == now else end) for start, end in gaps)

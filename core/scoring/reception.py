"""When the alerts that are sent to the service could reach it. Senders do not resend lost ones."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec import Struct

from alertscore.core.record.sightings import GRAFANA
from alertscore.core.scoring.contact import Contact
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    Program,
    Stretches,
    TimesRead,
    gaps_between,
    stretches_around,
)
from alertscore.core.times import Millis


def program_of(sender: str | None) -> Program:
    """The program whose alerts a sender delivers."""
    return "grafana" if sender == GRAFANA else "prometheus"


class Reception(Struct, frozen=True):
    """What the service noted while alerts were being sent to it."""

    first_heard: Millis = 0  # when a sender first delivered an alert
    listening: Stretches = ()  # when the service was running, in order
    late_ends: tuple[Millis, ...] = ()  # those of the alerts that their sender held back
    contacts: Mapping[Program, Contact] = {}

    @property
    def listened_until(self) -> Millis:
        """When the service last noted that it was running."""
        return self.listening[-1][1] if self.listening else 0

    def without_late(self, alerts: AlertTable) -> AlertTable:
        """The alerts less those that were held back, since others of their time were lost."""
        return alerts.take(~np.isin(alerts.end, self.late_ends)) if self.late_ends else alerts

    def has_history(self, alerts: Iterable[AlertTable], heard: Millis) -> bool:
        """Whether any of these alerts was long over when a sender was first `heard`.

        That is so after an import, or if a script has sent past alerts to a webhook.
        """
        ends = (table.end.min(initial=OPEN) for table in map(self.without_late, alerts))
        return any(end < heard - LONGEST_READING_LAG for end in ends)

    def before_connected(
        self, program: Program, read: TimesRead, alerts: Collection[AlertTable]
    ) -> Stretches:
        """The time before a program's first delivery, if only the other's alerts reach further."""
        if program not in self.contacts or read.of(program):
            return ()
        heard = self.contacts[program].first_delivery
        starts = [start for start, _ in read.prometheus + read.grafana]
        starts += [contact.first_delivery for contact in self.contacts.values()]
        is_later = heard > min(starts) + LONGEST_READING_LAG
        return ((0, heard),) if is_later and not self.has_history(alerts, heard) else ()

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
        """The times in which a program's heartbeat was missing and nothing read its alerts.

        The last one is open if the heartbeat is still missing.
        """
        if program not in self.contacts:
            return ()
        contact = self.contacts[program]
        gaps = contact.losses
        if read:
            gaps = gaps_between(read + stretches_around(gaps, 0, contact.until), contact.until)
        still_lost_at = contact.until if contact.is_lost else None
        return tuple((start, OPEN if end == still_lost_at else end) for start, end in gaps)

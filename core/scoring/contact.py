"""Whether a program's alerts get through to the service, judging by its heartbeat."""

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    StoredStretches,
    StoredTime,
    Stretches,
    united,
)
from alertscore.core.times import DAY, MINUTE, Millis

_EQUAL_WAITS = 3  # so many in a row are the interval, and no coincidence
_SLIP = 6 * MINUTE  # Alertmanager may repeat an alert one `group_interval` late, by default 5m
_SHORTEST_WAIT = 5 * MINUTE  # a heartbeat that comes sooner may be a second Alertmanager's copy
_LONGEST_INTERVAL = DAY  # assumed until one is known


class Rhythm(Struct, frozen=True):
    """How often a heartbeat is sent again. Of several, the one that began last is timed."""

    start: StoredTime = 0  # when that heartbeat began to fire
    timed_at: StoredTime = 0
    waits: tuple[StoredTime, ...] = ()
    interval: StoredTime = 0  # 0 until the waits have shown it

    def after(self, start: Millis, is_alone: bool, now: Millis) -> "Rhythm":
        """The rhythm once a heartbeat has arrived that has been firing since `start`.

        One that comes with other alerts may have been sent early for their sake. Unless it
        `is_alone`, it can therefore only show that the interval has grown.
        """
        wait = now - self.timed_at
        is_overdue = wait > (self.interval or _LONGEST_INTERVAL) + LONGEST_READING_LAG
        is_copy = start == self.start and 0 <= wait < _SHORTEST_WAIT
        if is_copy or (start < self.start and not is_overdue):
            return self
        if start != self.start or wait < 0 or not (is_alone or is_overdue):
            return replace(self, start=start, timed_at=now)
        waits = (*self.waits, wait)[-_EQUAL_WAITS:]
        are_equal = len(waits) == _EQUAL_WAITS and max(waits) - min(waits) <= _SLIP
        return Rhythm(start, now, waits, max(waits) if are_equal else self.interval)


class Contact(Struct, frozen=True):
    """What one program has delivered, and the losses: the times in which it may have failed to."""

    until: StoredTime  # when this was last brought up to date
    first_delivery: StoredTime
    last_delivery: StoredTime  # of any alert
    last_heartbeat: StoredTime = 0  # 0 if there is none, or it has resolved
    rhythm: Rhythm = Rhythm()
    waited: StoredStretches = ()  # when the service has listened since the last delivery
    doubted: StoredStretches = ()  # a loss that another alert ended, until the heartbeat follows
    lost: StoredStretches = ()

    @property
    def is_lost(self) -> bool:
        """Whether the service has listened in vain for a long time since a heartbeat was due."""
        if not (self.last_heartbeat and self.rhythm.interval):
            return False
        due = self.last_heartbeat + self.rhythm.interval
        # Alerts that arrive without it show that the heartbeat was silenced or removed.
        if self.last_delivery > due + LONGEST_READING_LAG:
            return False
        return Spans.between(self.waited).within(due, OPEN) > LONGEST_READING_LAG

    @property
    def losses(self) -> Stretches:
        """All the times up to `until` in which alerts may not have got through."""
        return united(self.lost, self.doubted, self.waited if self.is_lost else ())

    def after_listening(self, now: Millis) -> "Contact":
        """The contact once the service has listened until now, unless it was stopped meanwhile."""
        has_listened = self.last_heartbeat and 0 <= now - self.until <= LONGEST_READING_LAG
        waited = united(self.waited, ((self.until, now),)) if has_listened else self.waited
        # A sender retries within minutes, so a heartbeat that has not followed was never sent.
        is_disproved = self.doubted and now > self.doubted[-1][1] + LONGEST_READING_LAG
        return replace(self, until=now, waited=waited, doubted=() if is_disproved else self.doubted)

    def after_delivery(self, now: Millis) -> "Contact":
        """The contact once any alert has arrived, which ends a loss."""
        contact = self.after_listening(now)
        doubted = contact.waited if contact.is_lost else contact.doubted
        return replace(contact, last_delivery=now, waited=(), doubted=doubted)

    def with_heartbeat(self, start: Millis, is_alone: bool) -> "Contact":
        """The contact if the last delivery held a firing heartbeat, which confirms a loss."""
        now = self.last_delivery
        rhythm = self.rhythm.after(start, is_alone, now)
        lost = self.losses
        if rhythm.interval > self.rhythm.interval + LONGEST_READING_LAG:
            # The route has changed, so the heartbeats of these waits were not overdue after all.
            lost = tuple((first, last) for first, last in lost if last <= now - sum(rhythm.waits))
        return replace(self, last_heartbeat=now, rhythm=rhythm, doubted=(), lost=lost)

    def without_heartbeat(self) -> "Contact":
        """The contact with no heartbeat to wait for, and all its losses so far."""
        return replace(self, last_heartbeat=0, waited=(), doubted=(), lost=self.losses)

    def merged(self, other: "Contact") -> "Contact":
        """The later of two stores' contacts, with the past of both."""
        earlier, later = sorted((other, self), key=lambda contact: contact.until)
        first_delivery = min(self.first_delivery, other.first_delivery)
        return replace(
            later, first_delivery=first_delivery, lost=united(later.lost, earlier.losses)
        )

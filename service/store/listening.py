"""Storing when the service was there to receive alerts, and when senders reached it."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.arrays import ints
from alertscore.core.record.sightings import SENDERS, Sighting
from alertscore.core.rules.heartbeats import is_sent_by_heartbeat
from alertscore.core.scoring.contact import Contact
from alertscore.core.scoring.reception import Reception
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    PROGRAMS,
    Program,
    StoredStretches,
    StoredTime,
    united,
)
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.schema import events

FIRST_HEARD = "first heard"
LISTENING = "listening"
_CONTACT = "contact "  # followed by the program
CONTACTS: dict[str, Program] = {_CONTACT + program: program for program in PROGRAMS}

_NOTED_EVERY = 5 * MINUTE


class FirstHeard(msgspec.Struct, frozen=True):
    at: StoredTime


class Listening(msgspec.Struct, frozen=True):
    until: StoredTime  # when this was last noted
    stretches: StoredStretches
    late_ends: tuple[StoredTime, ...] = ()


def note_heard(tx: Transaction, now: Millis) -> None:
    """Store that a sender is about to deliver its first alert, unless one did before."""
    if first_heard(tx.connection):
        return
    # A store from before this checkpoint existed has been hearing alerts since its oldest.
    oldest = sa.select(sa.func.min(events.c.start)).where(
        events.c.type == "alert", events.c.source.in_(SENDERS), events.c.end.is_not(None)
    )
    checkpoints.put(tx, FIRST_HEARD, {"at": tx.connection.scalar(oldest) or now})


def first_heard(connection: sa.Connection) -> Millis:
    """When a sender first delivered an alert, or 0 if that is not known."""
    state = checkpoints.read(connection, FIRST_HEARD)
    return msgspec.convert(state, FirstHeard).at if state else 0


def note_listening(db: Database, now: Millis) -> None:
    """Store that the service can receive alerts now, if any sender has been heard."""
    with db.read() as connection:
        since_noted = now - _stored(connection).until
        if 0 <= since_noted < _NOTED_EVERY or not first_heard(connection):
            return
    is_same_run = 0 <= since_noted <= LONGEST_READING_LAG
    stretch = (now - since_noted, now) if is_same_run else (now, now + SECOND)
    with db.write() as tx:
        _add(tx, Listening(now, (stretch,)))
        for program, contact in _contacts(tx.connection).items():
            _put_contact(tx, program, contact.after_listening(now))


def note_late(
    tx: Transaction, program: Program, sightings: Sequence[Sighting], now: Millis
) -> None:
    """Store the ends of the alerts that their sender held back while it could not deliver any."""
    long_ago = now - LONGEST_READING_LAG
    ends = ints([s.end for s in sightings if s.end is not None and s.end < long_ago])
    if not len(ends):
        return
    stored, contact = _stored(tx.connection), _contact(tx.connection, program)
    is_connected = ends >= (contact.first_delivery if contact else now)
    if late := ends[~(is_connected & Spans.between(stored.stretches).holds(ends))].tolist():
        _add(tx, Listening(stored.until, (), tuple(late)))


def note_deliveries(
    tx: Transaction, program: Program, deliveries: Sequence[Sequence[Sighting]], now: Millis
) -> None:
    """Store that a program's alerts have arrived, and what its heartbeat has done."""
    heartbeats = [
        [s for s in delivery if is_sent_by_heartbeat(s.rule, s.link)] for delivery in deliveries
    ]
    stored = _contact(tx.connection, program)
    if stored and 0 <= now - stored.last_delivery < _NOTED_EVERY and not any(heartbeats):
        return
    contact = stored.after_delivery(now) if stored else Contact(now, now, now)
    for own, delivery in zip(heartbeats, deliveries, strict=True):
        if starts := [heartbeat.start for heartbeat in own if heartbeat.live]:
            contact = contact.with_heartbeat(max(starts), is_alone=len(starts) == len(delivery))
        elif own:
            contact = contact.without_heartbeat()
    _put_contact(tx, program, contact)


def reception(connection: sa.Connection) -> Reception:
    """All that was noted of when alerts could reach the service."""
    heard, stored = first_heard(connection), _stored(connection)
    # Any other stretch was noted while the clock was wrong.
    listening = tuple(
        (start, end) for start, end in stored.stretches if heard <= end and start <= stored.until
    )
    return Reception(heard, listening, stored.late_ends, _contacts(connection))


def add_first_heard(tx: Transaction, imported: FirstHeard) -> None:
    """Store when another database first heard a sender, if that was earlier."""
    earliest = min(first_heard(tx.connection) or imported.at, imported.at)
    checkpoints.put(tx, FIRST_HEARD, {"at": earliest})


def add_listening(tx: Transaction, imported: Listening) -> None:
    """Add the times in which the service of another database could receive alerts."""
    _add(tx, replace(imported, until=max(_stored(tx.connection).until, imported.until)))


def add_contact(tx: Transaction, program: Program, imported: Contact) -> None:
    """Add what another database knows of a program's deliveries."""
    if _stored(tx.connection).until > imported.until + LONGEST_READING_LAG:
        imported = imported.without_heartbeat()  # this store has its own, if there still is one
    stored = _contact(tx.connection, program)
    _put_contact(tx, program, stored.merged(imported) if stored else imported)


def _add(tx: Transaction, more: Listening) -> None:
    stored = _stored(tx.connection)
    late_ends = tuple(sorted({*stored.late_ends, *more.late_ends}))
    both = Listening(more.until, united(stored.stretches, more.stretches), late_ends)
    checkpoints.put_reading(tx, LISTENING, msgspec.to_builtins(both))


def _stored(connection: sa.Connection) -> Listening:
    state = checkpoints.read(connection, LISTENING)
    return msgspec.convert(state, Listening) if state else Listening(0, ())


def _contacts(connection: sa.Connection) -> dict[Program, Contact]:
    return {program: own for program in PROGRAMS if (own := _contact(connection, program))}


def _contact(connection: sa.Connection, program: Program) -> Contact | None:
    state = checkpoints.read(connection, _CONTACT + program)
    return msgspec.convert(state, Contact) if state else None


def _put_contact(tx: Transaction, program: Program, contact: Contact) -> None:
    checkpoints.put_reading(tx, _CONTACT + program, msgspec.to_builtins(contact))

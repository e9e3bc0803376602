"""When the service was there to receive webhooks. A sender does not repeat what nobody heard."""

import msgspec
import sqlalchemy as sa

from alertscore.core.record.sightings import SENDERS
from alertscore.core.scoring.unread import LONGEST_READING_LAG, Stretches, united
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.schema import events

FIRST_HEARD = "first heard"
LISTENING = "listening"

_NOTED_EVERY = 5 * MINUTE


class FirstHeard(msgspec.Struct, frozen=True):
    at: checkpoints.StoredTime


class Listening(msgspec.Struct, frozen=True):
    until: checkpoints.StoredTime  # when this was last noted
    stretches: checkpoints.StoredStretches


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


def stretches(connection: sa.Connection, heard: Millis) -> Stretches:
    """The times in which the service could receive alerts, since it first `heard` a sender."""
    stored = _stored(connection)
    # Any other stretch was noted while the clock was wrong.
    return tuple(
        (start, end) for start, end in stored.stretches if heard <= end and start <= stored.until
    )


def add_first_heard(tx: Transaction, imported: FirstHeard) -> None:
    """Store when another database first heard a sender, if that was earlier."""
    earliest = min(first_heard(tx.connection) or imported.at, imported.at)
    checkpoints.put(tx, FIRST_HEARD, {"at": earliest})


def add_listening(tx: Transaction, imported: Listening) -> None:
    """Add the times in which the service of another database could receive alerts."""
    _add(tx, Listening(max(_stored(tx.connection).until, imported.until), imported.stretches))


def _add(tx: Transaction, more: Listening) -> None:
    both = Listening(more.until, united(_stored(tx.connection).stretches, more.stretches))
    checkpoints.put_reading(tx, LISTENING, msgspec.to_builtins(both))


def _stored(connection: sa.Connection) -> Listening:
    state = checkpoints.read(connection, LISTENING)
    return msgspec.convert(state, Listening) if state else Listening(0, ())

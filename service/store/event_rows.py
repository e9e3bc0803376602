"""Loading and saving event rows."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from alertscore.core.record.events import Event
from alertscore.service.store.database import Transaction, batches, is_among, to_json
from alertscore.service.store.schema import events

_FIELDS = Event.__struct_fields__

SELECT_EVENTS = sa.select(*(events.c[name] for name in _FIELDS))
# For most events the key is the id, so only the others are in the index of keys.
REKEYED = SELECT_EVENTS.where(events.c.key != events.c.id)

_BY_ID = SELECT_EVENTS.where(is_among(events.c.id, "values"))
_BY_KEY = REKEYED.where(is_among(events.c.key, "values"))


def to_event(row: Sequence[Any]) -> Event:
    """The event in a row of `SELECT_EVENTS`."""
    data = dict(zip(_FIELDS, row, strict=True))
    data["labels"] = msgspec.json.decode(data["labels"])
    for name in ("rules", "corrected"):
        data[name] = tuple(msgspec.json.decode(data[name]))
    return Event(**data)


def load(connection: sa.Connection, ids: Iterable[str]) -> list[Event]:
    """The events with these ids, deleted ones included."""
    return _load(connection, _BY_ID, set(ids))


def load_keyed(connection: sa.Connection, keys: Iterable[str]) -> list[Event]:
    """The events with these keys, deleted ones included."""
    keys = set(keys)
    keyed_by_id = [event for event in load(connection, keys) if event.key == event.id]
    return keyed_by_id + _load(connection, _BY_KEY, keys)


def incidents(connection: sa.Connection) -> list[Event]:
    """All incidents in order of start, deleted ones included."""
    query = SELECT_EVENTS.where(events.c.type == "incident").order_by(events.c.start)
    return list(map(to_event, connection.execute(query)))


def save(tx: Transaction, changed: Iterable[Event]) -> None:
    """Store events under the transaction's revision, replacing those with the same id."""
    for batch in batches(changed):
        rows = [asdict(event) for event in sorted(batch, key=attrgetter("id"))]  # as the index is
        for row in rows:
            row["revision"], row["labels"] = tx.revision, to_json(row["labels"])
            for name in ("rules", "corrected"):
                row[name] = to_json(row[name]) if row[name] else "[]"
        tx.upsert(events, rows)


def _load(connection: sa.Connection, query: sa.Select[Any], values: set[str]) -> list[Event]:
    return [
        to_event(row)
        for batch in batches(values)
        for row in connection.execute(query, {"values": batch}).all()
    ]

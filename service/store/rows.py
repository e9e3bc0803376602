"""Loading and saving event rows."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import msgspec
import sqlalchemy as sa

from alertscore.service.events import Event
from alertscore.service.store.database import Transaction, batches, to_json
from alertscore.service.store.schema import events

_FIELDS = [field.name for field in fields(Event)]
SELECT_EVENTS = sa.select(*(events.c[name] for name in _FIELDS))
_BY = {
    name: SELECT_EVENTS.where(events.c[name].in_(sa.bindparam("values", expanding=True)))
    for name in ("id", "key")
}


def to_event(row: sa.Row[Any]) -> Event:
    data = dict(zip(_FIELDS, row, strict=True))
    data["labels"] = msgspec.json.decode(data["labels"])
    for name in ("rules", "corrected"):
        data[name] = tuple(msgspec.json.decode(data[name]))
    return Event(**data)


def load(connection: sa.Connection, column: str, values: Iterable[str]) -> list[Event]:
    return [
        to_event(row)
        for batch in batches(set(values))
        for row in connection.execute(_BY[column], {"values": batch})
    ]


def save(tx: Transaction, changed: Iterable[Event]) -> None:
    for batch in batches(changed):
        rows = [{name: getattr(event, name) for name in _FIELDS} for event in batch]
        for row in rows:
            row["revision"] = tx.revision
            for name in ("labels", "rules", "corrected"):
                row[name] = to_json(row[name])
        tx.upsert(events, rows)

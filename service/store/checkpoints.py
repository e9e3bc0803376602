"""Small values by name, such as how far a source has been read, which is saved with its events."""

import json
from typing import Any

import msgspec
import sqlalchemy as sa

from alertscore.core.record.sightings import ALERTS_SERIES
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    MissingSamples,
    StoredStretches,
    StoredTime,
    Stretches,
    TimesRead,
    stretches_around,
)
from alertscore.service.store.database import Database, Transaction, to_json
from alertscore.service.store.schema import checkpoints

UNDO = "undo "  # followed by an edit's number. These are not exported
READING_HISTORY = "reading history"  # the servers whose first reading is not done
# How far a server's alerts have been read. Each has at least the fields of `ReadingProgress`.
PROMETHEUS_READING = f"{ALERTS_SERIES} "  # followed by the server's name
GRAFANA_READING = "grafana-history"
READINGS = (PROMETHEUS_READING, GRAFANA_READING)

_ANNOUNCED_EVERY = LONGEST_READING_LAG // 4


class ReadingProgress(msgspec.Struct, frozen=True):
    until: StoredTime
    since: StoredTime = msgspec.field(default=0, name="from")
    expired: StoredStretches = ()  # the server had deleted these times before they were read
    missing: tuple[MissingSamples, ...] = ()


def get(db: Database, name: str) -> Any:
    """The value under a name, or None, read on a connection of its own."""
    with db.read() as connection:
        return read(connection, name)


def read(connection: sa.Connection, name: str) -> Any:
    """The value under a name, or None."""
    text = connection.execute(
        sa.select(checkpoints.c.value).where(checkpoints.c.name == name)
    ).scalar()
    return None if text is None else json.loads(text)


def put(tx: Transaction, name: str, value: object) -> None:
    """Store a value as JSON, replacing any under that name."""
    tx.upsert(checkpoints, [{"name": name, "value": to_json(value)}])


def put_reading(tx: Transaction, name: str, state: dict[str, Any]) -> None:
    """Store how far a server's alerts have been read.

    Readers are told just often enough to know that it is still being read, since each time costs
    them a pass over the scores.
    """
    before = read(tx.connection, name)
    if not before or before["until"] // _ANNOUNCED_EVERY != state["until"] // _ANNOUNCED_EVERY:
        tx.announce()
    put(tx, name, state)


def times_read(connection: sa.Connection) -> TimesRead:
    """The times for which the servers' alerts have been read."""
    servers = _progress(connection, PROMETHEUS_READING)
    return TimesRead(
        _stretches_read(servers),
        _stretches_read(_progress(connection, GRAFANA_READING)),
        tuple(missing for progress in servers for missing in progress.missing),
    )


def _progress(connection: sa.Connection, prefix: str) -> list[ReadingProgress]:
    states = beginning_with(connection, prefix).values()
    return [msgspec.convert(state, ReadingProgress) for state in states]


def _stretches_read(servers: list[ReadingProgress]) -> Stretches:
    stretches: Stretches = ()
    for progress in servers:
        stretches += stretches_around(progress.expired, progress.since, progress.until)
    return stretches


def beginning_with(connection: sa.Connection, prefix: str) -> dict[str, Any]:
    """The values whose names have a prefix, by name. Empty ones are left out."""
    query = sa.select(checkpoints).where(checkpoints.c.name.startswith(prefix, autoescape=True))
    values = {row.name: json.loads(row.value) for row in connection.execute(query)}
    return {name: value for name, value in values.items() if value}


def names_beginning_with(connection: sa.Connection, prefix: str) -> list[str]:
    """The names that have a prefix, without reading their values."""
    name = checkpoints.c.name
    return list(connection.scalars(sa.select(name).where(name.startswith(prefix, autoescape=True))))


def remove(tx: Transaction, names: list[str]) -> None:
    """Forget the values under these names."""
    tx.connection.execute(sa.delete(checkpoints).where(checkpoints.c.name.in_(names)))

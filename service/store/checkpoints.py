"""Small values by name. A source's place is saved with its events, so neither outruns the other."""

import json
from typing import Any

import sqlalchemy as sa

from alertscore.service.store.database import Database, Transaction, to_json
from alertscore.service.store.schema import checkpoints

READING_HISTORY = "reading history"  # the servers whose first reading is not done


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


def beginning_with(connection: sa.Connection, prefix: str) -> dict[str, Any]:
    """The values whose names have a prefix, by name. Empty ones are left out."""
    query = sa.select(checkpoints).where(checkpoints.c.name.startswith(prefix, autoescape=True))
    values = {row.name: json.loads(row.value) for row in connection.execute(query)}
    return {name: value for name, value in values.items() if value}

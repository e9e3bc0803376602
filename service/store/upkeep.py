"""Care of the database itself: retention and backups."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from alertscore.core.errors import InputError
from alertscore.core.times import Millis
from alertscore.service.store.database import Database
from alertscore.service.store.schema import events, runs, sightings


def prune(db: Database, before: Millis) -> int:
    """Remove for good the events that ended before a time. Open ones stay."""
    over = (events.c.end < before) | (events.c.deleted & (events.c.start < before))
    with db.write() as tx:
        removed = tx.connection.execute(sa.delete(events).where(over)).rowcount
        tx.connection.execute(sa.delete(sightings).where(sightings.c.until < before))
        tx.connection.execute(sa.delete(runs).where(runs.c.created < before))
        if removed:
            tx.next_generation()
    return removed


def probe(db: Database) -> None:
    """Make a real write, which is the only proof that a full disk has room again."""
    with db.write() as tx:
        _ = tx.revision


def backup(db: Database, target: Path) -> None:
    """A consistent copy of a SQLite store, which may be in use. The target appears whole."""
    if not db.is_sqlite:
        raise InputError("backup copies SQLite stores; for PostgreSQL use pg_dump")
    if target.exists():
        raise InputError(f"{target} already exists; choose another name")
    with TemporaryDirectory(dir=target.parent) as folder, db.read() as connection:
        copy = Path(folder, "copy.db")
        connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
        with copy.open("rb+") as file:
            os.fsync(file.fileno())
        copy.replace(target)

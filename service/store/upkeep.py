"""Care of the database itself: retention, backups and who runs the background work."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from alertscore.core.errors import InputError
from alertscore.core.times import Millis
from alertscore.service.store.database import Database
from alertscore.service.store.schema import events, runs, sightings

_LEADER_LOCK = 0x616C6572_0002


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


class Leadership:
    """Of the replicas on one PostgreSQL, the holder of a session lock does the shared work.

    The database frees the lock when its holder's connection dies.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._connection: sa.Connection | None = None
        self.held = False

    def renew(self) -> bool:
        if self._db.is_sqlite:
            self.held = True
            return True
        try:
            if self._connection is None:
                self._connection = self._db.engine.connect()
                # So that the server notices a host that vanished without closing.
                for setting in ("idle = 10", "interval = 5", "count = 3"):
                    self._connection.exec_driver_sql(f"SET tcp_keepalives_{setting}")
            check = sa.true() if self.held else sa.func.pg_try_advisory_lock(_LEADER_LOCK)
            self.held = bool(self._connection.execute(sa.select(check)).scalar())
            self._connection.commit()
        except SQLAlchemyError:
            self.release()
        return self.held

    def release(self) -> None:
        self.held = False
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None

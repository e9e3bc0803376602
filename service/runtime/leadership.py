"""Choosing the one replica that does the work which all share."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from alertscore.service.store.database import Database

_LEADER_LOCK = 0x616C6572_0002


class Leadership:
    """Of the replicas on one PostgreSQL, the holder of a session lock does the shared work.

    The database frees the lock when its holder's connection dies. On SQLite, the lock is that of an
    empty database beside the store.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._connection: sa.Connection | None = None
        self._lock_file: sqlite3.Connection | None = None
        self.held = False

    def renew(self) -> bool:
        """Take the lock if it is free, or check that we still have it. Returns whether we do."""
        if self._db.is_sqlite:
            self.held = self.held or self._take_lock_file()
            return self.held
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

    def _take_lock_file(self) -> bool:
        try:
            path = f"{Path(self._db.name).resolve()}-leader"
            self._lock_file = sqlite3.connect(path, timeout=0, check_same_thread=False)
            self._lock_file.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            self.release()
            return False
        return True

    def release(self) -> None:
        """Give the lock up, by closing the connection that has it."""
        self.held = False
        if self._lock_file is not None:
            self._lock_file.close()
            self._lock_file = None
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None

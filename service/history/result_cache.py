"""Query results kept on disk, so that Prometheus is not asked twice about the same past."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

import cramjam
import msgspec
import numpy as np
from platformdirs import user_cache_path

from alertscore.core.firing.grid import Series
from alertscore.core.times import DAY, Millis
from alertscore.service.formats.text import MIB

_MOST_BYTES = 256 * MIB
_CHECKSUM_BYTES = 8
_MOST_WAITING = 2000  # entries, which are written in one transaction
_KEYS_AT_ONCE = 500  # SQLite limits the parameters of a statement
_KEPT_UNUSED = 8 * DAY  # so that a weekly run finds the last one's
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, day INTEGER, series BLOB);
"""
_OVER_THE_LIMIT = """
    SELECT key FROM (
        SELECT key, sum(length(series)) OVER (ORDER BY day DESC, length(series), key) AS total
        FROM results
    ) WHERE total > ?
"""


def default_path() -> Path:
    return user_cache_path("alertscore") / "results-1.db"


class ResultCache:
    """A SQLite file of query results. A damaged entry or an unusable file is a cache miss."""

    def __init__(self, path: Path, now: Millis) -> None:
        self._path, self._today = path, now // DAY
        self._is_damaged = False
        self._lock = threading.RLock()
        self._waiting: list[tuple[bytes, int, bytes]] = []
        self._db = _connect(":memory:")  # has no table, so every use of it fails
        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = _opened(path)
        self._trim()  # the last run may have been killed

    def close(self) -> None:
        self.flush()
        self._trim()
        with self._lock:
            self._db.close()
        if self._is_damaged:
            _remove(self._path)

    @contextmanager
    def _ignoring_failure(self) -> Iterator[None]:
        """Pass over any failure of the file, and note it if the file has to be made anew."""
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            self._is_damaged |= _is_damage(error)

    def _trim(self) -> None:
        """Drop what is long unused, and what passes the limit on size."""
        with self._ignoring_failure():
            oldest = self._today - _KEPT_UNUSED // DAY
            self._db.execute("DELETE FROM results WHERE day < ?", [oldest])
            self._db.execute(f"DELETE FROM results WHERE key IN ({_OVER_THE_LIMIT})", [_MOST_BYTES])

    def present(self, keys: Sequence[bytes]) -> set[bytes]:
        """Those of these keys that have results."""
        stored: set[bytes] = set()
        for first in range(0, len(keys), _KEYS_AT_ONCE):
            batch = keys[first : first + _KEYS_AT_ONCE]
            query = f"SELECT key FROM results WHERE key IN ({','.join('?' * len(batch))})"
            with self._ignoring_failure():
                stored.update(key for (key,) in self._db.execute(query, batch))
        return stored

    def get(self, key: bytes) -> list[Series] | None:
        with self._ignoring_failure():
            query = "SELECT day, coalesce(CAST(series AS BLOB), x'') FROM results WHERE key = ?"
            for day, packed in self._db.execute(query, [key]).fetchall():
                if day != self._today:
                    self._db.execute("UPDATE results SET day = ? WHERE key = ?", [self._today, key])
                checksum, body = packed[:_CHECKSUM_BYTES], packed[_CHECKSUM_BYTES:]
                if checksum == _checksum(key, body):
                    return _unpacked(body)
        return None

    def put(self, key: bytes, series: list[Series]) -> None:
        """Keep some results, from the next `flush` on."""
        body = _packed(series) if series else _NO_RESULTS
        with self._lock:
            self._waiting.append((key, self._today, _checksum(key, body) + body))
        if len(self._waiting) >= _MOST_WAITING or len(body) > MIB:
            self.flush()

    def flush(self) -> None:
        with self._ignoring_failure(), self._db:
            rows, self._waiting = self._waiting, []
            self._db.execute("BEGIN")
            self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows)


def _connect(path: Path | str) -> sqlite3.Connection:
    """A connection for several threads, which `ResultCache` lets use it one at a time."""
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


def _opened(path: Path) -> sqlite3.Connection:
    """Open the file. One that is no database is made anew, or it would turn the cache off."""
    db = _connect(path)
    try:
        db.executescript(_SCHEMA)
    except sqlite3.Error as error:
        db.close()
        if not _is_damage(error):
            raise
        _remove(path)
        db = _connect(path)
        db.executescript(_SCHEMA)
    return db


def _is_damage(error: sqlite3.Error) -> bool:
    name: str = getattr(error, "sqlite_errorname", "")  # using a closed database gives none
    return name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))


def _remove(path: Path) -> None:
    with suppress(OSError):
        for each in path.parent.glob(f"{path.name}*"):
            each.unlink()


def _checksum(key: bytes, body: bytes) -> bytes:
    return blake2b(key + body, digest_size=_CHECKSUM_BYTES).digest()


def _packed(results: list[Series]) -> bytes:
    rows = []
    for series in results:
        # Ticks mostly rise by one, so their differences compress to almost nothing.
        steps = np.ediff1d(series.ticks, to_begin=series.ticks[:1])
        rows.append((dict(series.labels), steps.tobytes(), series.values.tobytes()))
    return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(rows), level=1))


def _unpacked(packed: bytes) -> list[Series]:
    rows = msgspec.msgpack.decode(
        cramjam.zstd.decompress(packed).read(), type=list[tuple[dict[str, str], bytes, bytes]]
    )
    return [
        Series(labels, np.frombuffer(steps, np.int64).cumsum(), np.frombuffer(values).copy())
        for labels, steps, values in rows
    ]


_NO_RESULTS = _packed([])

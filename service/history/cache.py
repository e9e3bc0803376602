"""Query results on disk, from one run to the next. Losing them costs only time."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import cramjam
import msgspec
import numpy as np
from platformdirs import user_cache_path

from alertscore.core.replay.grid import Series
from alertscore.core.times import DAY, Millis
from alertscore.service.formats.text import MIB

_MOST_BYTES = 256 * MIB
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
    """Where the file cannot be read or written, it acts as if it were empty."""

    def __init__(self, path: Path, now: Millis) -> None:
        self._today = now // DAY
        self._db = sqlite3.connect(":memory:")  # has no table, so every use of it fails
        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, isolation_level=None)
            self._db.executescript(_SCHEMA)
        self._trim()  # the last run may have been killed

    def close(self) -> None:
        self._trim()
        self._db.close()

    def _trim(self) -> None:
        """Drop what is long unused, and what passes the limit on size."""
        with suppress(sqlite3.Error):
            oldest = self._today - _KEPT_UNUSED // DAY
            self._db.execute("DELETE FROM results WHERE day < ?", [oldest])
            self._db.execute(f"DELETE FROM results WHERE key IN ({_OVER_THE_LIMIT})", [_MOST_BYTES])

    def has(self, key: bytes) -> bool:
        with suppress(sqlite3.Error):
            return bool(self._db.execute("SELECT 1 FROM results WHERE key = ?", [key]).fetchone())
        return False

    def get(self, key: bytes) -> list[Series] | None:
        with suppress(sqlite3.Error, cramjam.DecompressionError, msgspec.DecodeError):
            query = "SELECT day, series FROM results WHERE key = ?"
            for day, packed in self._db.execute(query, [key]).fetchall():
                if day != self._today:
                    self._db.execute("UPDATE results SET day = ? WHERE key = ?", [self._today, key])
                return _unpacked(packed)
        return None

    def put(self, key: bytes, series: list[Series]) -> None:
        with suppress(sqlite3.Error):
            row = key, self._today, _packed(series)
            self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", row)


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

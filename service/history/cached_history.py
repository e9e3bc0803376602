"""Asking Prometheus only for the results that the cache lacks, or that may have changed."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import groupby

import numpy as np
from msgspec import Struct

from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import LabelKey, label_key
from alertscore.core.promql.reach import readings
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, Millis, ceil_div
from alertscore.service.config import Prometheus
from alertscore.service.errors import SourceError
from alertscore.service.history import Chunk
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.history.result_cache import ResultCache

_BLOCK = DAY  # results are kept in blocks, which begin at the same times in every run
_WORTH_KEEPING = 12 * HOUR  # a shorter range is quicker to ask for again than to keep
_MOST_POINTS = 4_000_000  # of a block that is worth keeping
_GAP = 10 * MINUTE  # with no sample of `up`
_GAP_TICKS = 720  # that are searched for gaps at once
_STILL_WRITTEN = 2 * HOUR  # Prometheus takes samples up to an hour older than its newest
# The server's own metrics that change whenever its past may have: with a restart or another
# server, an import, a late sample, a deletion, or a read from other storage.
_REWRITES = re.compile(
    rb"^(?:process_start_time_seconds|prometheus_tsdb_vertical_compactions_total"
    rb"|prometheus_tsdb_head_out_of_order_samples_appended_total"
    rb"|prometheus_http_requests_total\{[^}]*delete_series"
    rb"|prometheus_remote_(?:storage_read|read_client)_queries_total).*",
    re.MULTILINE,
)


class _SettledPast(Struct, frozen=True):
    """A range whose samples cannot change unless `version` does."""

    version: object
    start: Millis
    end: Millis


class CachedHistory(PrometheusHistory):
    """A history that keeps the results of range queries in a cache.

    Only Prometheus tells when its past changes, so any other server is always asked.
    """

    def __init__(self, server: Prometheus, cache: ResultCache, now: Millis) -> None:
        super().__init__(server)
        self._cache = cache
        self._now = now
        self._gaps: dict[int, set[int]] = {}
        self._asking_gaps = threading.Lock()  # so that rules which run at once ask only once
        # A proxy may show each user other series. Only a hash of these is stored.
        secrets = (server.tenant, server.token, server.password)
        self._user = [server.url, server.username, *(s and s.get_secret_value() for s in secrets)]

    def evaluate(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """Yield an expression's results in order: cached blocks, and the rest from the server."""
        if len(grid) * grid.step < _WORTH_KEEPING:
            yield from super().evaluate(expr, grid)
            return
        keys = self._keys(expr, self._settled_blocks(expr, grid))
        upcoming, present = grid.first, self._cache.present(list(keys.values()))
        for block, key in keys.items():
            if key in present:
                yield from self._query(expr, grid.cut(upcoming, block.first - 1), keys)
                results = self._cache.get(key)
                yield from (
                    self._query(expr, block, keys) if results is None else [(block, results)]
                )
                upcoming = block.last + 1
        yield from self._query(expr, grid.cut(upcoming, grid.last), keys)

    def _query(self, expr: str, grid: Grid, keys: dict[Grid, bytes]) -> Iterator[Chunk]:
        """Yield the server's results, and keep each block once it is whole."""
        blocks = [block for block in keys if grid.first <= block.first and block.last <= grid.last]
        pieces: list[Series] = []
        points = 0
        for part, results in super().evaluate(expr, grid):
            while blocks and blocks[0].first <= part.last:
                block = blocks[0]
                inside = [cut for series in results if len((cut := series.within(block)).ticks)]
                points += sum(len(series.ticks) for series in inside)
                pieces = pieces + inside if points <= _MOST_POINTS else []
                if block.last > part.last:
                    break
                if points <= _MOST_POINTS:
                    self._cache.put(keys[block], _joined(pieces))
                blocks, pieces, points = blocks[1:], [], 0
            yield part, results
        if len(grid):
            self._cache.flush()

    def _settled_blocks(self, expr: str, grid: Grid) -> list[Grid]:
        """Split a grid into blocks, and keep those that read only samples that cannot change."""
        size = max(1, _BLOCK // grid.step)
        past = self._past
        read = readings(expr, self._lookback) if past else None
        if not (past and read):
            return []
        back = max(reading.back for reading in read) + grid.offset
        ahead = max(reading.ahead for reading in read) - grid.offset
        settled = grid.cut(ceil_div(past.start + back, grid.step), (past.end - ahead) // grid.step)
        firsts = range(settled.first // size * size, settled.last + 1, size) if settled else ()
        blocks = (settled.cut(first, first + size - 1) for first in firsts)
        return [
            block
            for block in blocks
            if not self._has_gap(block.first * grid.step - back, block.last * grid.step + ahead)
        ]

    def _has_gap(self, start: Millis, end: Millis) -> bool:
        """Whether the server was down at some time. An import into such a gap leaves no trace."""
        ticks = range(ceil_div(start, _GAP), ceil_div(end, _GAP) + 1)
        parts = range(ticks[0] // _GAP_TICKS, ticks[-1] // _GAP_TICKS + 1)
        return not all(self._gaps_in(part).isdisjoint(ticks) for part in parts)

    def _gaps_in(self, part: int) -> set[int]:
        """The ticks of one part of the history at which there is no sample of `up`."""
        with self._asking_gaps:
            if part not in self._gaps:
                grid = Grid(part * _GAP_TICKS, (part + 1) * _GAP_TICKS - 1, _GAP)
                results = super().evaluate(f"absent_over_time(up[{_GAP}ms])", grid)
                self._gaps[part] = {t for _, got in results for s in got for t in s.ticks.tolist()}
            return self._gaps[part]

    def _keys(self, expr: str, blocks: Sequence[Grid]) -> dict[Grid, bytes]:
        # The ruler's interval is the step of a subquery that names none.
        what = repr((self._user, self._past and self._past.version, self.ruler().interval, expr))
        shared = blake2b(what.encode()).digest()
        return {
            block: blake2b(repr(block).encode(), digest_size=16, key=shared).digest()
            for block in blocks
        }

    @cached_property
    def _lookback(self) -> Millis:
        return self.lookback()

    @cached_property
    def _past(self) -> _SettledPast | None:
        try:
            status, text = self.remote.request("/metrics")
        except SourceError:  # a proxy may pass nothing but the API
            return None
        oldest = _time_in(text, b"prometheus_tsdb_lowest_timestamp_seconds")
        newest = _time_in(text, b"prometheus_tsdb_head_max_time_seconds")
        if status != 200 or oldest is None or newest is None:
            return None
        # Such a server merges no imported block, so nothing would show that its past has changed.
        if self.flag("storage.tsdb.allow-overlapping-compaction") == "false":
            return None
        has_written = newest > 0  # until then, its first sample may be of any time
        end = min(newest, self._now) if has_written else self._now
        return _SettledPast((_REWRITES.findall(text), has_written), oldest, end - _STILL_WRITTEN)


def _time_in(text: bytes, metric: bytes) -> Millis | None:
    line = re.search(rb"^%s (-?\d+(\.\d+)?(e\+\d\d)?)$" % metric, text, re.MULTILINE)
    return round(float(line[1]) * SECOND) if line else None


def _joined(pieces: Sequence[Series]) -> list[Series]:
    """One series for each label set, from pieces that are in the order of time."""

    def key(series: Series) -> LabelKey:
        return label_key(series.labels)

    return [_end_to_end(list(group)) for _, group in groupby(sorted(pieces, key=key), key)]


def _end_to_end(pieces: Sequence[Series]) -> Series:
    if len(pieces) == 1:
        return pieces[0]
    ticks = np.concatenate([piece.ticks for piece in pieces])
    return Series(pieces[0].labels, ticks, np.concatenate([piece.values for piece in pieces]))

"""History from anything with Prometheus's query API: also VictoriaMetrics, Thanos and Mimir."""

import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

import numpy as np

from alertscore.core.arrays import Floats, Ints, ints
from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import DAY, SECOND, Millis, ceil_div, from_datetime, parse_duration
from alertscore.service.config import Prometheus
from alertscore.service.errors import (
    EvaluationError,
    InvalidQueryError,
    SourceError,
    UnreachableError,
)
from alertscore.service.formats.rules.firing_rules import FiringRule, decode_firing_rules
from alertscore.service.formats.rules.loaded_rules import (
    LoadedGroup,
    decode_groups,
    decode_ruler,
    decode_rules,
)
from alertscore.service.formats.samples import query_reply
from alertscore.service.history import DEFAULT_LOOKBACK, Chunk, Item, Result
from alertscore.service.history.extents import ExtentSearch
from alertscore.service.history.remote import ForbiddenError, Remote, TooLargeError

if TYPE_CHECKING:
    from alertscore.service.history.raw import RawReader

MAX_CHUNK = 10_800  # steps; servers refuse more than 11,000
_FIRST_CHUNK = 720
_CHUNK_POINTS = 500_000
# Series × time, from which a range is split into parallel queries. It is about 20 ms of work.
_WORTH_SPLITTING = 365 * DAY
_LONGEST_ERROR = 500  # bytes

# Each server ignores the others' parameters.
_EXACT = {
    "nocache": "1",  # VictoriaMetrics: do not move the grid
    "deny_partial_response": "1",
    "partial_response": "false",  # Thanos
    "max_source_resolution": "0s",  # Thanos: no downsampled data
}
# Not compiled here, since that would cost every start for what few runs need.
_TOO_LARGE = (
    r"(?i)too many (samples|points)|maximum resolution|maxSamplesPer|maxPointsPer|not enough memory"
    r"|exceeded (the )?(max|sample|chunk)|max-query-length|query timed out|limit \d+ violated"
    r"|chunks size limit|time range exceeds the limit"
    r"|number of matching (unique )?time ?series exceeds"
)

_EVALUATION_FAILS = r"duplicate series|many-to-(many|one)|same labelset|multiple matches for labels"
_METRICSQL = 'label_set(1, "dialect", "metricsql")'

Raw = list[tuple[dict[str, str], Ints, Floats]]


class PrometheusHistory:
    def __init__(self, server: Prometheus, sleep: Callable[[float], None] = time.sleep) -> None:
        tenant = server.tenant.get_secret_value() if server.tenant else None
        headers = {"X-Scope-OrgID": tenant, "THANOS-TENANT": tenant} if tenant else {}
        self.remote = Remote(server, headers, sleep)
        self._most_at_once = server.concurrency
        self._background: set[threading.Thread] = set()  # those that are reading ahead
        self._query_slots = threading.Semaphore(server.concurrency)
        self._is_closed = False
        self._extents = ExtentSearch(self._fetch, self._ask_index, MAX_CHUNK)
        self._ruler = cache(self._ask_ruler)
        self._asking_ruler = threading.Lock()  # so that rules which run at once ask only once
        self.name = self.remote.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self.remote.close()

    def bounds(self) -> None:
        """None: a server's first and last sample are not known without asking."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield the results of work that asks this server, in order, doing several at once."""
        if min(len(items), self._concurrency) <= 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def reading_ahead(self, steps: Iterator[None]) -> Iterator[None]:
        """Take the steps in another thread until the block ends, or one of them fails."""
        is_over = threading.Event()

        def take_steps() -> None:
            with suppress(InputError, SourceError):  # the real request reports the error
                for _ in steps:
                    if is_over.is_set():
                        return

        thread = threading.Thread(target=take_steps, daemon=True)
        self._background.add(thread)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            self._background.remove(thread)
        thread.join()

    @property
    def _concurrency(self) -> int:
        """How many queries this thread may run at once.

        One while it reads ahead, since more would hold up the queries that are being waited for.
        """
        return 1 if threading.current_thread() in self._background else self._most_at_once

    def evaluate(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """Yield an expression's results in order, fetching a few chunks of the grid at once."""
        if len(grid) <= _FIRST_CHUNK:
            yield from self._fetch(expr, grid) if len(grid) else ()
            return
        # One small chunk first, to learn how many series there are.
        chunk = grid.cut(grid.first, grid.first + min(_FIRST_CHUNK - 1, DAY // grid.step))
        parts = self._fetch(expr, chunk)
        pending: deque[Future[list[Chunk]]] = deque()
        pool = ThreadPoolExecutor(self._most_at_once)
        largest_accepted = MAX_CHUNK
        most_series = 1
        try:
            while parts:
                most_series = max(most_series, *(len(series) for _, series in parts))
                if len(parts) > 1:
                    largest_accepted = min(largest_accepted, *(len(part) for part, _ in parts))
                size = max(1, min(largest_accepted, _CHUNK_POINTS // most_series))
                if most_series * len(grid) * grid.step >= _WORTH_SPLITTING:
                    # At least one part for each query at once, so that they finish together.
                    size = min(size, ceil_div(len(grid), self._concurrency))
                while chunk.last < grid.last and len(pending) < self._concurrency:
                    chunk = grid.cut(chunk.last + 1, chunk.last + size)
                    pending.append(pool.submit(self._fetch, expr, chunk))
                yield from parts
                parts = pending.popleft().result() if pending else []
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def evaluate_at_once(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """As `evaluate`, in as few queries as the server allows."""
        firsts = range(grid.first, grid.last + 1, MAX_CHUNK)
        parts = [grid.cut(first, first + MAX_CHUNK - 1) for first in firsts]
        for chunks in self.map(partial(self._fetch, expr), parts):
            yield from chunks

    def extent(self, selectors: Sequence[str] | None, grid: Grid) -> Grid | None:
        """The part of the grid in which the server has `up` or any of the selectors' series."""
        return self._extents.extent(selectors, grid)

    def series_extent(self, selector: str, grid: Grid) -> Grid | None:
        """The part of the grid from a selector's first sample to its last, or None."""
        return self._extents.series_extent(selector, grid)

    def _ask_index(self, start: Millis, end: Millis) -> bool:
        """Whether the index lists any series between two times. True if the server does not say."""
        params = {"start": _seconds(start), "end": _seconds(end)}
        try:
            return bool(query_reply.decode(self._body("/api/v1/labels", params, post=False)))
        except SourceError:
            return True

    def instant(self, expr: str, at: Millis) -> Raw:
        """The result of an instant query."""
        return self._samples("/api/v1/query", {"query": expr, "time": _seconds(at)})

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        """The raw samples from one time to another, both included."""
        from alertscore.service.formats.samples.remote_read import RawQuery

        return self.raw_reader.read(RawQuery(matchers, start, end))

    @cached_property
    def raw_reader(self) -> "RawReader":
        from alertscore.service.history.raw import RawReader  # protobuf takes long to load

        return RawReader(self)

    def rules(self, offsets: Mapping[str, Millis] = {}) -> list[Rule]:
        """The rules that the server has loaded. `offsets` are the known query offsets, by rule."""
        return decode_rules(self._body("/api/v1/rules", {}, post=False), offsets)

    def loaded_and_firing_rules(
        self, offsets: Mapping[str, Millis]
    ) -> tuple[list[Rule], list[FiringRule]]:
        """The loaded rules, and those of them that fire now."""
        body = self._body("/api/v1/rules", {}, post=False)
        return decode_rules(body, offsets), decode_firing_rules(body)

    def rule_files(self) -> list[Path]:
        """The paths of the files that the server has loaded, on its own machine."""
        folder = Path()
        with suppress(SourceError, ValueError, LookupError, TypeError):  # only Prometheus has it
            folder = Path(self._runtime_info()["CWD"])
        return list(dict.fromkeys(folder / group.file for group in self.rule_groups()))

    def last_reload(self) -> Millis | None:
        """When the server last loaded its config and rules, if it says."""
        with suppress(SourceError, ValueError, LookupError, TypeError):
            return from_datetime(datetime.fromisoformat(self._runtime_info()["lastConfigTime"]))
        return None

    def _runtime_info(self) -> Any:
        return query_reply.decode(self.remote.optional("/api/v1/status/runtimeinfo")[1])

    def rule_groups(self) -> list[LoadedGroup]:
        """The loaded rules by group. Empty if the server, or a proxy, does not list them."""
        status, body = self.remote.optional("/api/v1/rules")
        return decode_groups(body) if status == 200 else []

    def names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        """The values of a label, or with None the labels, of the series that a selector finds.

        This reads the index alone, and loads no samples.
        """
        path = f"/api/v1/label/{quote(label, safe='')}/values" if label else "/api/v1/labels"
        params = {"start": _seconds(since)} | ({"match[]": selector} if selector else {})
        try:
            return query_reply.decode(self._body(path, params, post=False), list[str] | None) or []
        except ForbiddenError as error:  # not fatal, so that work which needs no names goes on
            raise SourceError(f"{error}, or let a proxy pass {path}") from None

    def series(self, selector: str, start: Millis, end: Millis) -> list[Labels]:
        """The label sets that a selector finds, perhaps with some from just outside the range."""
        params = {"match[]": selector, "start": _seconds(start), "end": _seconds(end)}
        try:
            body = self._body("/api/v1/series", params, post=True)
        except ForbiddenError:
            latest = self.instant(f"last_over_time({selector}[{end - start + 1}ms])", end)
            return [labels for labels, _, _ in latest]
        found = query_reply.decode(body, list[dict[str, str]] | None) or []
        # A cluster's series repeat the same few values, and drills keep them all.
        return [{name: sys.intern(value) for name, value in labels.items()} for labels in found]

    def alertmanagers(self) -> tuple[str, ...]:
        """The Alertmanagers that the server sends to, less any credentials."""
        try:
            data = query_reply.decode(self.remote.optional("/api/v1/alertmanagers")[1])
            urls = [urlsplit(target["url"]) for target in data["activeAlertmanagers"]]
        except UnreachableError:
            raise
        except (SourceError, ValueError, LookupError, TypeError):
            return ()
        return tuple(
            f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rpartition('/api/')[0]}"
            for url in urls
        )

    def lookback(self) -> Millis:
        """For how long a query still sees a series' last sample."""
        try:
            return parse_duration(self.flag("query.lookback-delta") or "0s") or DEFAULT_LOOKBACK
        except InputError:
            return DEFAULT_LOOKBACK

    def flag(self, name: str) -> str | None:
        """One of the server's command-line flags, if it says."""
        try:
            return str(query_reply.decode(self.remote.request("/api/v1/status/flags")[1])[name])
        except (SourceError, LookupError, TypeError):
            return None

    def version(self) -> str | None:
        """The server's version, if it says. VictoriaMetrics gives one that is not its own."""
        try:
            info = query_reply.decode(self.remote.request("/api/v1/status/buildinfo")[1])
            return None if self.ruler().is_vmalert else str(info["version"])
        except (SourceError, LookupError, TypeError):
            return None

    def ruler(self) -> Ruler:
        """How the server runs its rules, as far as it says. It is asked once."""
        with self._asking_ruler:
            return self._ruler()

    def _ask_ruler(self) -> Ruler:
        status, body = self.remote.optional("/api/v1/status/config")
        ruler = decode_ruler(body) if status == 200 else None
        if ruler:
            return ruler
        # Only VictoriaMetrics has this route.
        status, body = self.remote.optional("/api/v1/status/top_queries")
        if status in (400, 403):  # a proxy's refusal, so try a function that only MetricsQL has
            status, body = self.remote.request("/api/v1/query", {"query": _METRICSQL})
            return Ruler(is_vmalert=status == 200 and b"metricsql" in body)
        return Ruler(is_vmalert=b"topByCount" in body)

    def writes_stale_markers(self) -> bool:
        """Whether the server can be relied on to mark where a series ends.

        Only Prometheus can; VictoriaMetrics and Mimir lack the route that is asked for here.
        """
        return self.remote.optional("/api/v1/status/runtimeinfo")[0] == 200

    def _fetch(self, expr: str, grid: Grid) -> list[Chunk]:
        """Query a range, halving it for as long as the server finds it too large."""
        try:
            return [(grid, self._range(expr, grid))]
        except TooLargeError:
            if len(grid) == 1:
                raise
        middle = (grid.first + grid.last) // 2
        halves = grid.cut(grid.first, middle), grid.cut(middle + 1, grid.last)
        return [part for half in halves for part in self._fetch(expr, half)]

    def _range(self, expr: str, grid: Grid) -> list[Series]:
        start = _seconds(grid.query_time(grid.first))
        end = _seconds(grid.query_time(grid.last))
        params = {"query": expr, "start": start, "end": end, "step": _seconds(grid.step)}
        reply = self._samples("/api/v1/query_range", params)
        times = np.concatenate([ints(), *(times for _, times, _ in reply)])
        ticks, off_grid = divmod(times + grid.offset, grid.step)
        edges = np.cumsum([0, *(len(times) for _, times, _ in reply)])
        falls = np.flatnonzero(ticks[1:] <= ticks[:-1]) + 1  # only where the next series begins
        if off_grid.any() or not set(falls.tolist()) <= set(edges.tolist()):
            raise SourceError(
                "the server answered at other times than those asked for; "
                "turn off step alignment in its query frontend"
            )
        results = (
            Series(labels, ticks[low:high], values)
            for (labels, _, values), (low, high) in zip(reply, pairwise(edges), strict=True)
        )
        is_inside = not len(ticks) or (grid.first <= ticks.min() and ticks.max() <= grid.last)
        return [series if is_inside else series.within(grid) for series in results]

    def _samples(self, path: str, params: dict[str, Any]) -> Raw:
        return list(query_reply.decode_samples(self._body(path, params | _EXACT, post=True)))

    def _body(self, path: str, params: dict[str, Any], post: bool) -> bytes:
        """The body of a successful reply. A refusal is raised as the error that fits it."""
        with self._query_slots:
            if self._is_closed:  # ends the other threads' work after an error or Ctrl-C
                raise UnreachableError(f"the connection to {self.name} was closed")
            status, body = self.remote.request(path, params, post=post)
        if status == 200:
            return body
        # Query frontends refuse in plain text.
        error = query_reply.error_text(body) or body[:_LONGEST_ERROR].decode(errors="replace")
        if query_reply.error_text(body) is None and not re.search(_TOO_LARGE, error):
            raise self.remote.refusal(status)
        raise _kind_of(error)(f"the server refused the query: {self.remote.redact(error)}")


def _kind_of(refusal: str) -> type[SourceError]:
    """The error that fits a server's words."""
    # First, since such a message quotes labels, which can be any text.
    if re.search(_EVALUATION_FAILS, refusal):
        return EvaluationError
    if re.search(_TOO_LARGE, refusal):
        return TooLargeError
    return InvalidQueryError if "parse error" in refusal else SourceError


def _seconds(millis: Millis) -> str:
    return f"{millis / SECOND:.3f}"

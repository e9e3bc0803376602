"""A server's raw samples, by the most exact way that it offers."""

import re
from collections.abc import Sequence
from typing import Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import Floats, Ints, ints
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.selector import format_selector
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.rules.rule import Ruler
from alertscore.core.times import MINUTE, Millis, seconds
from alertscore.service.errors import SourceError
from alertscore.service.formats.samples import remote_read
from alertscore.service.formats.samples.remote_read import RawQuery
from alertscore.service.history.remote import Remote, TooLargeError


class _ExportedSeries(msgspec.Struct):
    metric: dict[str, str]
    values: list[float | str | None]
    timestamps: list[int]


class _QueryServer(Protocol):
    """What is needed of `PrometheusHistory`, whose module imports this one."""

    remote: Remote

    def ruler(self) -> Ruler: ...

    def series(self, selector: str, start: Millis, end: Millis) -> list[Labels]: ...

    def instant(self, expr: str, at: Millis) -> list[tuple[dict[str, str], Ints, Floats]]: ...


class RawReader:
    """Tries remote read, then VictoriaMetrics's export, then queries, and keeps to what works."""

    def __init__(self, server: _QueryServer) -> None:
        self._server = server
        self._ways = [self._remote_read, self._export, self._instant]

    @property
    def gives_stale_markers(self) -> bool:
        """Whether the way in use shows where series end. The last one, a query, does not."""
        return len(self._ways) > 1

    def read(self, query: RawQuery) -> list[Samples]:
        """The matching series' samples, with both ends of the range included."""
        try:
            while (pieces := self._ways[0](query)) is None:
                del self._ways[0]
        except TooLargeError:
            if query.end - query.start < MINUTE:
                raise
            middle = (query.start + query.end) // 2
            pieces = self.read(RawQuery(query.matchers, query.start, middle))
            pieces += self.read(RawQuery(query.matchers, middle + 1, query.end))
        return whole_series(pieces, query.start, query.end)

    def _remote_read(self, query: RawQuery) -> list[Samples] | None:
        """Read by Prometheus's remote read; None if the server has none."""
        body = remote_read.encode_request(query)
        status, reply = self._server.remote.optional("/api/v1/read", body, remote_read.HEADERS)
        if status == 400 and re.search(rb"exceed|\blimit\b", reply):  # Mimir says 400 to anything
            raise TooLargeError("the server refused to send so many samples")
        if status in (400, 403, 404, 405, 501):
            return None
        if status != 200:
            raise self._server.remote.refusal(status)
        return self._as_stored(list(remote_read.decode_response(reply)), query)

    def _as_stored(self, pieces: list[Samples], query: RawQuery) -> list[Samples]:
        """Take off the external labels that remote read adds, which the rules never see."""
        if not pieces:
            return pieces
        added = self._server.ruler().external_labels
        if not added:
            return pieces
        stored = self._server.series(format_selector(query.matchers), query.start, query.end)
        stored_labels = {label_key({**added, **labels}): labels for labels in stored}
        return [
            replace(piece, labels=stored_labels.get(label_key(piece.labels), piece.labels))
            for piece in pieces
        ]

    def _export(self, query: RawQuery) -> list[Samples] | None:
        """Read by VictoriaMetrics's export; None for any other server."""
        if not self._server.ruler().is_vmalert:
            return None
        params = {"start": seconds(query.start), "end": seconds(query.end)}
        status, reply = self._server.remote.request(
            "/api/v1/export", params | {"match[]": format_selector(query.matchers)}, post=True
        )
        if status != 200:
            return None
        try:
            lines = msgspec.json.Decoder(_ExportedSeries).decode_lines(reply)
            pieces = [
                Samples(line.metric, ints(line.timestamps), np.array(line.values, float))
                for line in lines
            ]
        except ValueError:
            raise SourceError("the server's export is not VictoriaMetrics's JSON") from None
        # The only NaN that VictoriaMetrics stores is the staleness marker.
        for series in pieces:
            series.values.view(np.int64)[np.isnan(series.values)] = STALE
        return pieces

    def _instant(self, query: RawQuery) -> list[Samples]:
        expr = f"{format_selector(query.matchers)}[{query.end - query.start + 1}ms]"
        return [Samples(*parts) for parts in self._server.instant(expr, query.end)]


def whole_series(pieces: Sequence[Samples], start: int, end: int) -> list[Samples]:
    """One entry for each series that has samples between two times, in order of labels."""
    by_labels: dict[LabelKey, list[Samples]] = {}
    for piece in pieces:
        by_labels.setdefault(label_key(piece.labels), []).append(piece)
    whole = []
    for _, parts in sorted(by_labels.items()):
        times, rows = np.unique(np.concatenate([part.times for part in parts]), return_index=True)
        inside = slice(*times.searchsorted([start, end + 1]))
        if len(times[inside]):
            values = np.concatenate([part.values for part in parts])[rows[inside]]
            histograms = {
                time: data
                for part in parts
                for time, data in part.histograms.items()
                if start <= time <= end
            }
            whole.append(Samples(parts[0].labels, times[inside], values, histograms))
    return whole

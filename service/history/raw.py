"""A server's raw samples, by the most exact way that it offers."""

from collections.abc import Sequence

import msgspec
import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.labels import label_key
from alertscore.core.promql.selector import format_selector
from alertscore.core.times import MINUTE, seconds
from alertscore.service.errors import SourceError
from alertscore.service.formats import remote_read
from alertscore.service.formats.metric_files import Samples
from alertscore.service.formats.remote_read import RawQuery
from alertscore.service.history.http import TooLargeError
from alertscore.service.history.prometheus import PrometheusHistory

STALE = 0x7FF0000000000002  # the bits of the value that ends a series


class _Exported(msgspec.Struct):
    metric: dict[str, str]
    values: list[float | str | None]
    timestamps: list[int]


class RawReader:
    def __init__(self, server: PrometheusHistory) -> None:
        self._server, self._ways = server, [self._remote_read, self._export, self._instant]
        self.histograms: set[str] = set()  # metrics with native ones, which are not read

    @property
    def gives_stale_markers(self) -> bool:
        return len(self._ways) > 1

    def read(self, query: RawQuery) -> list[Samples]:
        """With both ends included."""
        try:
            while (found := self._ways[0](query)) is None:
                del self._ways[0]
        except TooLargeError:
            if query.end - query.start < MINUTE:
                raise
            middle = (query.start + query.end) // 2
            found = self.read(RawQuery(query.matchers, query.start, middle))
            found += self.read(RawQuery(query.matchers, middle + 1, query.end))
        return whole_series(found, query.start, query.end)

    def _remote_read(self, query: RawQuery) -> list[Samples] | None:
        body = remote_read.encode_request(query)
        status, reply = self._server.remote.request("/api/v1/read", body, remote_read.HEADERS)
        if status == 400 and b"exceeded sample limit" in reply:
            raise TooLargeError("the server refused to send so many samples")
        if status in (400, 404, 405, 501):
            return None
        if status != 200:
            raise self._server.remote.refusal(status)
        found = list(remote_read.decode_response(reply))
        self.histograms |= {series.labels["__name__"] for series, native in found if native}
        return self._as_stored([series for series, _ in found], query)

    def _as_stored(self, found: list[Samples], query: RawQuery) -> list[Samples]:
        """Remote read adds the server's external labels, which its own rules never see."""
        if not (found and (added := self._server.ruler().external_labels)):
            return found
        stored = self._server.series(format_selector(query.matchers), query.start, query.end)
        own = {label_key({**added, **labels}): labels for labels in stored}
        return [Samples(own.get(label_key(s.labels), s.labels), s.times, s.values) for s in found]

    def _export(self, query: RawQuery) -> list[Samples] | None:
        """VictoriaMetrics keeps no NaN but the staleness marker."""
        if not self._server.ruler().is_vmalert:
            return None
        params = {"start": seconds(query.start), "end": seconds(query.end)}
        status, reply = self._server.remote.request(
            "/api/v1/export", params | {"match[]": format_selector(query.matchers)}, post=True
        )
        if status != 200:
            return None
        try:
            lines = msgspec.json.Decoder(_Exported).decode_lines(reply)
            found = [
                Samples(s.metric, ints(s.timestamps), np.array(s.values, float)) for s in lines
            ]
        except ValueError:
            raise SourceError("the server's export is not VictoriaMetrics's JSON") from None
        for series in found:
            series.values.view(np.int64)[np.isnan(series.values)] = STALE
        return found

    def _instant(self, query: RawQuery) -> list[Samples]:
        expr = f"{format_selector(query.matchers)}[{query.end - query.start + 1}ms]"
        return [Samples(*parts) for parts in self._server.instant(expr, query.end)]


def whole_series(pieces: Sequence[Samples], start: int, end: int) -> list[Samples]:
    """One entry for each series that has samples between two times, in order of labels."""
    by_labels: dict[tuple[tuple[str, str], ...], list[Samples]] = {}
    for piece in pieces:
        by_labels.setdefault(label_key(piece.labels), []).append(piece)
    found = []
    for _, own in sorted(by_labels.items()):
        times, rows = np.unique(np.concatenate([s.times for s in own]), return_index=True)
        inside = slice(*times.searchsorted([start, end + 1]))
        if len(times[inside]):
            values = np.concatenate([s.values for s in own])[rows[inside]]
            found.append(Samples(own[0].labels, times[inside], values))
    return found

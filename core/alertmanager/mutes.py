"""When a message is held back: by a time interval, an inhibition or a silence."""

from bisect import bisect_right
from calendar import monthrange
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, tzinfo
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import SeriesIndex
from alertscore.core.rules.routing import (
    Inhibition,
    Matchers,
    Paging,
    Route,
    Routing,
    Silence,
    TimeInterval,
)
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import DAY, MINUTE, Millis, to_datetime, utc_offset

MutingCause = Literal["inhibited", "silenced"]
Edges = list[Millis]  # where spans begin and end, in turn


def muted_spans(route: Route, routing: Routing, start: Millis, end: Millis) -> Spans:
    """When a route sends nothing: in its mute intervals, and outside any active ones."""

    def spans_of(names: Sequence[str]) -> Spans:
        intervals = [interval for name in names for interval in routing.intervals[name]]
        spans = [span for interval in intervals for span in _spans(interval, start, end)]
        return Spans.union(*ints(spans).reshape(-1, 2).T)

    muted = spans_of(route.muted_in)
    if not route.active_in:
        return muted
    active = spans_of(route.active_in)
    inactive_start = np.append(start, active.end)
    inactive_end = np.append(active.start, end)
    return Spans.union(np.append(muted.start, inactive_start), np.append(muted.end, inactive_end))


def _spans(interval: TimeInterval, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    """The spans in which one time interval holds, day by day."""
    for first, after, offset in _fixed_offset_parts(ZoneInfo(interval.location), start, end):
        for day in range((first + offset) // DAY, (after + offset) // DAY + 1):
            if _is_on(interval, to_datetime(day * DAY).date()):
                for low, high in interval.times or [(0, DAY // MINUTE)]:
                    midnight = day * DAY - offset
                    yield max(first, midnight + low * MINUTE), min(after, midnight + high * MINUTE)


def _fixed_offset_parts(
    zone: tzinfo, start: Millis, end: Millis
) -> Iterator[tuple[Millis, Millis, Millis]]:
    """Split a range at the zone's daylight-saving changes, each part with its UTC offset."""
    offset = partial(utc_offset, zone)
    first = start
    current = offset(start)
    for day in range(start - start % DAY, end, DAY):
        if offset(day + DAY) != current:
            minutes = range(day, day + DAY + 1, MINUTE)
            change = next(time for time in minutes if time > first and offset(time) != current)
            yield first, min(change, end), current
            first = change
            current = offset(change)
    yield first, end, current


def _is_on(interval: TimeInterval, day: date) -> bool:
    """Whether a day passes the interval's weekdays, days of the month, months and years."""
    _, length = monthrange(day.year, day.month)
    # A negative day counts from the end of the month.
    days = [[n if n > 0 else length + n + 1 for n in pair] for pair in interval.days_of_month]
    return (
        _allows(interval.weekdays, day.isoweekday() % 7)
        and _allows(days, day.day)
        and _allows(interval.months, day.month)
        and _allows(interval.years, day.year)
    )


def _allows(ranges: Sequence[Sequence[int]], value: int) -> bool:
    return not ranges or any(low <= value <= high for low, high in ranges)


def are_muted(alerts: AlertTable, paging: Paging, until: Millis) -> bool:
    """Whether there are alerts, and every route of each is muted for as long as it fires."""
    routing = paging.routing
    if routing is None or not len(alerts):
        return False
    for row in range(len(alerts)):
        start, end = int(alerts.start[row]), min(int(alerts.end[row]), until)
        for route in paging.routes_of(alerts.rule, alerts.labels(row), alerts.is_stored):
            if muted_spans(route, routing, start, end).within(start, end) < end - start:
                return False
    return True


def edges_of(spans: Iterable[tuple[Millis, Millis]]) -> Edges:
    """The union of some spans, as a sorted list of their starts and ends."""
    edges: Edges = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif end > start:
            edges.extend((start, end))
    return edges


def overlaps(edges: Edges, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    """The parts of some spans that lie between two times."""
    at = bisect_right(edges, start)
    if at % 2:  # `start` lies inside a span, so begin with that one
        at -= 1
    while at < len(edges) and edges[at] < end:
        yield max(edges[at], start), min(edges[at + 1], end)
        at += 2


class Muting:
    """For each label set, by its number, the causes that mute it and when they do."""

    def __init__(
        self,
        sent: Sequence[Labels | None],
        firings: Sequence[tuple[int, Millis, Millis]],
        inhibitions: Sequence[Inhibition],
        silences: Iterable[Silence],
    ) -> None:
        """Work out the causes. A firing is the number of its label set, its start and its end.

        The labels of an alert that Prometheus drops are None, and it inhibits nothing.
        """
        labels = [each or {} for each in sent]
        firings = [firing for firing in firings if sent[firing[0]]] if None in sent else firings
        self.causes: dict[int, list[tuple[MutingCause, Edges]]] = {}
        index = SeriesIndex(labels)
        for inhibition in inhibitions:
            self._inhibit(inhibition, labels, firings, index)
        silenced: dict[Matchers, list[tuple[Millis, Millis]]] = {}
        for silence in silences:
            silenced.setdefault(silence.matchers, []).append((silence.start, silence.end + 1))
        for matchers, spans in silenced.items():
            edges = edges_of(spans)
            for series in index.rows(matchers):
                self.causes.setdefault(series, []).append(("silenced", edges))

    def _inhibit(
        self,
        inhibition: Inhibition,
        labels: Sequence[Labels],
        firings: Sequence[tuple[int, Millis, Millis]],
        index: SeriesIndex,
    ) -> None:
        """Note when one inhibition rule mutes each of its targets."""
        sources = set(index.rows(inhibition.source))
        targets = set(index.rows(inhibition.target))
        equal = {
            series: tuple([labels[series].get(name, "") for name in inhibition.equal])
            for series in sources | targets
        }
        # A series that is both source and target can be inhibited only by one that is not. So the
        # spans are keyed by the `equal` labels, and by whether they apply to such a series.
        spans: dict[tuple[tuple[str, ...], bool], list[tuple[Millis, Millis]]] = {}
        for series, start, end in firings:
            if series in sources:
                spans.setdefault((equal[series], False), []).append((start, end))
                if series not in targets:
                    spans.setdefault((equal[series], True), []).append((start, end))
        edges = {key: edges_of(firing) for key, firing in spans.items()}
        for series in targets:
            inhibited = edges.get((equal[series], series in sources))
            if inhibited:
                self.causes.setdefault(series, []).append(("inhibited", inhibited))

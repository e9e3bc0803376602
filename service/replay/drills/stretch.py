"""Finding a calm stretch of the history, and reading what rules select of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from alertscore.core.drills import heuristics
from alertscore.core.drills.calm import living
from alertscore.core.errors import InputError
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.selector import Matcher
from alertscore.core.record.samples import Samples
from alertscore.core.record.snapshots import RUN_UP, Snapshot
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.routing import satisfies
from alertscore.core.scoring.tables import Record
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.errors import NoCalmError
from alertscore.service.history import History
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.engine import Range

_TARGETS = "count(up)"
_TROUBLES = ("count(up == 0)", 'count(ALERTS{alertstate="firing"})')
_SEARCH_STEP = 5 * MINUTE


class SeriesIndex:
    """The series that one selector finds, and a quick way to those that more matchers do."""

    def __init__(self, series: Sequence[Labels]) -> None:
        self.series = series
        self._by_value: dict[str, dict[str, list[Labels]]] = {}

    def matching(self, matchers: Sequence[Matcher]) -> list[Labels]:
        shortest = self.series
        for matcher in matchers:
            by_value = self._values_of(matcher.name)
            if not (matcher.regex or matcher.negated):
                shortest = min(shortest, by_value.get(matcher.value, []), key=len)
            elif len(by_value) < len(shortest):
                values = filter(matcher.accepts, by_value)
                shortest = min(shortest, [s for v in values for s in by_value[v]], key=len)
            if not shortest:
                return []
        return [labels for labels in shortest if satisfies(labels, tuple(matchers))]

    def _values_of(self, name: str) -> dict[str, list[Labels]]:
        if name not in self._by_value:
            by_value = self._by_value.setdefault(name, {})
            for labels in self.series:
                by_value.setdefault(labels.get(name, ""), []).append(labels)
        return self._by_value[name]


@dataclass(frozen=True)
class _Place:
    window: Window
    snapshot: Snapshot | None = None


class CalmStretch:
    """Each series is read when a drill first needs it, and then kept."""

    def __init__(self, history: History, record: Record, asked: Range, now: Millis) -> None:
        self.history = history
        self.lookback = history.lookback()
        place = _calmest(history, record, asked, now)
        self.window, self._snapshot = place.window, place.snapshot
        self._indexes: dict[str, SeriesIndex] = {}
        self._samples: dict[LabelKey, Samples | None] = {}

    def results_of(self, expr: str) -> Iterator[tuple[Labels, float]]:
        """What an expression gives at the stretch's end."""
        grid = Grid.within(self.window.end - SECOND + 1, self.window.end, SECOND)
        for _, chunk in self.history.evaluate(expr, grid):
            for series in sorted(chunk, key=lambda series: label_key(series.labels)):
                if len(series.values):
                    yield series.labels, float(series.values[-1])

    def has_result(self, expr: str) -> bool:
        return any(True for _ in self.results_of(expr))

    def index(self, reading: Reading) -> SeriesIndex:
        if reading.selector not in self._indexes:
            start = max(self.window.start, self.window.end - self.lookback)
            found = self.history.series(reading.selector, start, self.window.end)
            self._indexes[reading.selector] = SeriesIndex(sorted(found, key=label_key))
        return self._indexes[reading.selector]

    def require_whole(self, reading: Reading) -> None:
        """Raise if the stretch is in a snapshot that lacks some of what a selector reads."""
        snapshot = self._snapshot
        if snapshot and (snapshot.missing_from(reading) or not snapshot.was_exported(reading)):
            raise InputError(f"the snapshot left out {reading.selector}")

    def samples(self, reading: Reading, scope: Sequence[Matcher]) -> list[Samples]:
        """The series that a selector and the scope find, and that are there at the end."""
        index = self.index(reading)
        keys = [label_key(labels) for labels in index.matching(scope)]
        if not all(key in self._samples for key in keys):
            is_small = len(index.series) <= heuristics.MOST_SERIES
            matchers = [*reading.names, *reading.others, *(() if is_small else scope)]
            for series in self.history.select(matchers, self.window.start, self.window.end):
                if series.histograms:
                    raise InputError(f"{reading.selector} holds native histograms")
                alive = living(series, self.window.end, self.lookback)
                self._samples[label_key(series.labels)] = alive
        return list(filter(None, (self._samples.setdefault(key, None) for key in keys)))


def calm_window(history: History, record: Record, now: Millis) -> Window:
    """The stretch that drills on this history would copy."""
    return _calmest(history, record, Range(), now).window


def _calmest(history: History, record: Record, asked: Range, now: Millis) -> _Place:
    """The latest stretch away from all incidents; on a server, with the fewest troubles too."""
    start, end = asked.start or 0, min(asked.end or now, now)
    if history.bounds() and "up" not in history.names("__name__", None, 0):
        raise NoCalmError("these samples have no series `up`, so no targets")
    if isinstance(history, SnapshotHistory):
        places = [
            _Place(window, snapshot)
            for snapshot in sorted(history.snapshots, key=lambda snapshot: -snapshot.end)
            for window in _stretches(
                max(start, snapshot.start - RUN_UP, snapshot.first_sample), min(end, snapshot.end)
            )
        ]
        if not places:
            raise NoCalmError("no snapshot lies between --start and --end")
        return min(places, key=lambda place: _meets_trouble(place.window, record))

    start, last = _sampled(history, start, end)
    searched = Grid.within(max(start, last - heuristics.CALM_SEARCH), last, _SEARCH_STEP)
    targets = _counts(history, _TARGETS, searched)
    troubles = sum(_counts(history, expr, searched) for expr in _TROUBLES)
    times = searched.time(np.arange(searched.first, searched.last + 1))

    def unrest(window: Window) -> tuple[bool, bool, float]:
        inside = (times >= window.start) & (times <= window.end)
        if not inside.any():
            return _meets_trouble(window, record), False, 0
        has_other_targets = bool(targets[inside][-1] != targets[-1])
        worst = float(np.max(troubles, where=inside, initial=0))
        return has_other_targets, _meets_trouble(window, record), worst

    return _Place(min(_stretches(max(start, last - heuristics.CALM_SEARCH), last), key=unrest))


def _sampled(history: History, start: Millis, end: Millis) -> tuple[Millis, Millis]:
    """The part of a range that holds samples."""
    if bounds := history.bounds():
        last = min(end, bounds[1])
    else:
        minutes = Grid.within(max(start, end - 400 * heuristics.CALM_SEARCH), end + MINUTE, MINUTE)
        extent = history.series_extent("up", minutes)
        if extent is None:
            raise NoCalmError("the server has no series `up` in that time, so no targets")
        start = max(start, extent.time(extent.first) - MINUTE)
        until = min(end, extent.time(extent.last))
        recent = history.select([Matcher("__name__", "up")], until - 2 * MINUTE, until)
        last = max((int(series.times[-1]) for series in recent), default=until)
    if last <= start:
        raise NoCalmError("there are no samples between --start and --end")
    return start, last


def _stretches(start: Millis, end: Millis) -> list[Window]:
    """The whole stretches between two times, the latest first, or else what there is."""
    length = heuristics.CALM_LENGTH
    whole = [Window(last - length, last) for last in range(end, start + length - 1, -length)]
    return whole or ([Window(start, end)] if start < end else [])


def _meets_trouble(window: Window, record: Record) -> bool:
    margin, incidents = heuristics.CALM_MARGIN, record.incidents
    is_near = (incidents.start - margin <= window.end) & (incidents.end >= window.start - margin)
    return bool(is_near.any())


def _counts(history: History, expr: str, grid: Grid) -> np.ndarray:
    counts = np.zeros(len(grid))
    for _, chunk in history.evaluate(expr, grid):
        for series in chunk:
            counts[series.ticks - grid.first] = series.values
    return counts

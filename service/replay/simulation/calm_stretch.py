"""Finding a calm stretch of the history, and reading what rules select of it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import ints
from alertscore.core.drills import heuristics
from alertscore.core.drills.calm import Loop, if_still_there, settled
from alertscore.core.drills.failures import OWN_BREACH, Drill, SeriesChange
from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.reach import Reading, readings
from alertscore.core.promql.selector import Matcher, SeriesIndex, matchers_in
from alertscore.core.record.snapshots import RUN_UP, Snapshot
from alertscore.core.rules.rule import Rule, selectors_of
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import NEAR_INCIDENT, AlertTable, Record
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.errors import NoCalmError
from alertscore.service.history import History
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.engine import Range

_TARGETS = "count(up)"
_TROUBLES = ("count(up == 0)", "count(probe_success == 0)", 'count(ALERTS{alertstate="firing"})')
# The programs that must run for any message to go out. Each is found by the first of its
# expressions that has a result.
_ALERTING_PROGRAMS = (
    ("up and on (job, instance) prometheus_build_info", 'up{job=~"(.*[-_/])?prometheus(-k8s)?"}'),
    ("up and on (job, instance) alertmanager_build_info", 'up{job=~".*alertmanager(-main)?"}'),
    ('up{job=~"(.*[-_/])?vmalert(-.*)?"}',),
)
_LATEST_SNAPSHOTS = 5
_MANY_SERIES = 10
_SEARCH_STEP = 5 * MINUTE


class _CalmPeriod(Struct, frozen=True):
    window: Window
    snapshot: Snapshot | None = None


class CalmHints(Struct, frozen=True):
    """What a replay already knows that helps to choose a calm stretch."""

    selectors: Sequence[str] = ()  # what the rules read, for samples that have no `up`
    alerts: Sequence[AlertTable] = ()  # what the rules would have raised
    short_lived: Sequence[str] = ()  # selectors of series that come and go, as a job's pods do

    @classmethod
    def of(cls, rules: Sequence[Rule], alerts: Sequence[AlertTable]) -> "CalmHints":
        """Take the hints from some rules, and from the alerts that they would have raised."""
        on_ever_new_series = {
            table.rule
            for table in alerts
            if len(np.unique(table.series)) >= max(_MANY_SERIES, len(table) / 2)
        }
        short_lived = selectors_of(rule for rule in rules if rule.name in on_ever_new_series)
        return cls(selectors_of(rules), alerts, short_lived)


class CalmStretch:
    """The quiet hour that drills copy. Each series is read on first use, and then cached."""

    def __init__(
        self, history: History, record: Record, asked: Range, now: Millis, hints: CalmHints
    ) -> None:
        self.history = history
        self.lookback = history.lookback()
        self.has_targets = "up" in history.names("__name__", None, 0) if history.bounds() else True
        place = _calmest(history, record, asked, now, hints)
        self.window, self._snapshot = place.window, place.snapshot
        self._short_lived = {r.selector for s in hints.short_lived for r in readings(s, 0) or ()}
        self.onset = self.window.end + 1
        self.changed: dict[object, Mapping[LabelKey, SeriesChange]] = {}  # see `changed_by`
        self._indexes: dict[str, SeriesIndex] = {}
        self._loops: dict[LabelKey, Loop | None] = {}
        self.has_result = cache(self._has_result)

    @property
    def spacing(self) -> Millis:
        """The usual time between two samples, of those that have been read."""
        some = islice(filter(None, self._loops.values()), heuristics.MOST_SERIES)
        return int(np.median([loop.spacing for loop in some] or [MINUTE]))

    def stops_alerting(self, drill: Drill) -> bool:
        """Whether a drill takes down every Prometheus, or every Alertmanager."""
        return drill.failure != OWN_BREACH and any(
            all(map(drill.takes_down, targets)) for targets in self._alerting_programs
        )

    @cached_property
    def _alerting_programs(self) -> list[list[Labels]]:
        programs = []
        for exprs in _ALERTING_PROGRAMS if self.has_targets else ():
            found = ([labels for labels, _ in self.results_of(expr)] for expr in exprs)
            programs.append(next(filter(None, found), []))
        return list(filter(None, programs))

    def results_of(self, expr: str) -> Iterator[tuple[Labels, float]]:
        """What an expression gives at the stretch's end."""
        grid = Grid.within(self.window.end - SECOND + 1, self.window.end, SECOND)
        for _, chunk in self.history.evaluate(expr, grid):
            for series in sorted(chunk, key=lambda series: label_key(series.labels)):
                if len(series.values):
                    yield series.labels, float(series.values[-1])

    def _has_result(self, expr: str) -> bool:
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

    def loops(self, reading: Reading, scope: Sequence[Matcher]) -> list[Loop]:
        """The series that a selector and the scope find, and that are there at the end."""
        index = self.index(reading)
        keys = index.keys(scope)
        if not all(key in self._loops for key in keys):
            is_small = len(index.series) <= heuristics.MOST_SERIES
            matchers = [*reading.names, *reading.others, *(() if is_small else scope)]
            for series in self.history.select(matchers, self.window.start, self.window.end):
                if series.histograms:
                    raise InputError(f"{reading.selector} holds native histograms")
                alive = if_still_there(series, self.window.end, self.lookback)
                if alive and reading.selector in self._short_lived:
                    alive = settled(alive, self.window.start, self.window.end)
                self._loops[label_key(series.labels)] = Loop.of(alive) if alive else None
        return list(filter(None, (self._loops.setdefault(key, None) for key in keys)))


def calm_window(history: History, record: Record, now: Millis) -> Window:
    """The stretch that drills on this history would copy."""
    return _calmest(history, record, Range(), now, CalmHints()).window


def _calmest(
    history: History, record: Record, asked: Range, now: Millis, hints: CalmHints
) -> _CalmPeriod:
    """The latest stretch with all targets, away from incidents, and with the fewest alerts."""
    start, end = asked.start or 0, min(asked.end or now, now)
    spans: list[tuple[Millis, Millis, Snapshot | None]] = [(start, end, None)]
    if isinstance(history, SnapshotHistory):
        spans = [
            (max(start, each.start - RUN_UP, each.first_sample), min(end, each.end), each)
            for each in sorted(history.snapshots, key=lambda snapshot: -snapshot.end)
            if each.start < end and start < each.end
        ]
    ranked = []
    for first, last, snapshot in spans[:_LATEST_SNAPSHOTS]:
        if sampled := _sampled(history, first, last, hints.selectors):
            searched = Window(max(sampled.start, sampled.end - heuristics.CALM_SEARCH), sampled.end)
            unrest = _CalmRanking(history, searched, record, hints)
            # A pod that lives for minutes is seldom there at the end of a given hour.
            apart = _SEARCH_STEP if hints.short_lived else heuristics.CALM_LENGTH
            stretches = _stretches(searched, apart)
            ranked += [(unrest.of(each), _CalmPeriod(each, snapshot)) for each in stretches]
    if not ranked:
        raise NoCalmError("there are no samples between --start and --end")
    return min(ranked, key=lambda pair: pair[0])[1]


class _CalmRanking:
    """Ranks the stretches of a range by missing targets, incidents and alerts."""

    def __init__(
        self, history: History, searched: Window, record: Record, hints: CalmHints
    ) -> None:
        alerts = hints.alerts
        grid = Grid.within(searched.start, searched.end, _SEARCH_STEP)
        self._times = grid.times
        self._targets = _counts(history, _TARGETS, grid)
        self._troubles = sum(_counts(history, expr, grid) for expr in _TROUBLES)
        # At the ends of the stretches, since a drill can change only a series that is there.
        ends = Grid.within(
            searched.start, searched.end, _SEARCH_STEP, 0, searched.end % _SEARCH_STEP
        )
        present = sum(_counts(history, f"count({each})", ends) > 0 for each in hints.short_lived)
        times = ends.times.tolist()
        self._present = dict(zip(times, np.broadcast_to(present, len(ends)), strict=True))
        self._record = record
        self._start = np.concatenate([ints(), *(table.start for table in alerts)])
        self._end = np.concatenate([ints(), *(table.end for table in alerts)])

    def of(self, window: Window) -> tuple[bool, bool, int, float]:
        """A key that sorts the calmest first."""
        inside = (self._times >= window.start) & (self._times <= window.end)
        meets_incident = not self._record.is_outside(ints([window.start, window.end])).all()
        if not inside.any():
            return False, meets_incident, 0, 0
        targets = self._targets[inside]
        troubles = np.max(self._troubles, where=inside, initial=0) + np.ptp(targets)
        is_near = (self._start - NEAR_INCIDENT <= window.end) & (self._end >= window.start)
        lacks_targets = bool(targets[-1] != self._targets[-1])
        present = int(self._present.get(window.end, 0))
        if present:  # such a series is held as it is at the end
            troubles += np.sum(is_near & (self._end >= window.end))
        return lacks_targets, meets_incident, -present, troubles + is_near.sum()


def _sampled(history: History, start: Millis, end: Millis, read: Sequence[str]) -> Window | None:
    """The part of a range that holds samples: of `up`, or else of what the rules read."""
    if bounds := history.bounds():
        start, end = max(start, bounds[0]), min(end, bounds[1])
    minutes = Grid.within(max(start, end - 400 * heuristics.CALM_SEARCH), end + MINUTE, MINUTE)
    for selector in ("up", *read):
        if extent := history.series_extent(selector, minutes):
            start = max(start, extent.time(extent.first) - MINUTE)
            until = min(end, extent.time(extent.last))
            recent = history.select(matchers_in(selector), until - 2 * history.lookback(), until)
            last = max((int(series.times[-1]) for series in recent), default=until)
            return Window(start, last) if last > start else None
    return None


def _stretches(span: Window, apart: Millis) -> list[Window]:
    """Candidate stretches in a span, latest first, or the span itself if it is too short."""
    length = heuristics.CALM_LENGTH
    ends = range(span.end, span.start + length - 1, -apart)
    return [Window(last - length, last) for last in ends] or [span]


def _counts(history: History, expr: str, grid: Grid) -> np.ndarray:
    counts = np.zeros(len(grid))
    for _, chunk in history.evaluate(expr, grid):
        for series in chunk:
            counts[series.ticks - grid.first] = series.values
    return counts

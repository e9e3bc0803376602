"""Running one rule on the calm stretch, with a drill's changes or without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alertscore.core.drills import heuristics
from alertscore.core.drills.calm import repeated, spacing
from alertscore.core.drills.effects import applied
from alertscore.core.errors import InputError
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.selector import Matcher
from alertscore.core.record.samples import STALE, Samples
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.rules.routing import satisfies
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import LATEST, Millis
from alertscore.service.history.local import LocalHistory
from alertscore.service.replay.drills.reading import Changed, RuleReader, is_of_alerts, readings_of
from alertscore.service.replay.drills.stretch import CalmStretch
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.scores.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What one rule is run on."""

    reader: RuleReader
    scope: Sequence[Matcher]
    onset: Millis
    changed: Changed  # none for the calm stretch as it is
    alerts: Sequence[AlertTable] = ()  # of the other rules, for one that reads ALERTS


class DrillHistory(LocalHistory):
    """Holds only what the next query needs, so one query at a time may use it."""

    def __init__(self, stretch: CalmStretch, scorer: Scorer) -> None:
        super().__init__(stretch.lookback, stretch.history.ruler())
        self._stretch = stretch
        self._scorer = scorer
        self._series: Sequence[Samples] = ()

    def bounds(self) -> tuple[Millis, Millis]:
        return 0, LATEST

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        selected = []
        for series in self._series:
            if satisfies(series.labels, tuple(matchers)):
                inside = slice(*series.times.searchsorted([start, end + 1]))
                selected.append(Samples(series.labels, series.times[inside], series.values[inside]))
        return selected

    def fire(self, rule: Rule, window: Window, trial: Scenario) -> AlertTable:
        """The alerts of a rule, which must be as its ruler runs it."""
        self._series = self._inputs(rule, window, trial)
        engine = Engine(self, self._scorer, Range(window.start, window.end))
        return engine.fire(rule, window).alerts

    def _inputs(self, rule: Rule, window: Window, trial: Scenario) -> list[Samples]:
        read = readings_of(rule)
        back = max((reading.back for reading in read), default=0)
        start = window.start - back - rule.query_offset - self._stretch.lookback
        span = Window(start, window.end + max((reading.ahead for reading in read), default=0))
        inputs: dict[LabelKey, Samples] = {}
        for reading in {each.selector: each for each in read}.values():
            if is_of_alerts(reading):
                found = _alert_series(trial.alerts, span, rule.interval)
            elif reading.metric in trial.reader.recordings:
                definitions = trial.reader.definitions(reading)
                found = [s for each in definitions for s in self._recorded(each, span, trial)]
            else:
                found = self._raw(reading, span, trial)
            inputs |= {label_key(series.labels): series for series in found}
        return [series for _, series in sorted(inputs.items())]

    def _raw(self, reading: Reading, span: Window, trial: Scenario) -> list[Samples]:
        self._stretch.require_whole(reading)
        calm = self._stretch.samples(reading, trial.scope)
        if (
            calm
            and len(calm) * (span.end - span.start) / spacing(calm[0]) > heuristics.MOST_SAMPLES
        ):
            raise InputError(f"it reads over {heuristics.MOST_SAMPLES:,} samples in one drill")
        copies = {label_key(each.labels): repeated(each, span.start, span.end) for each in calm}
        for key, edit in trial.changed.items():
            labels = dict(key)
            if key in copies:
                copies[key] = applied(copies[key], edit.effect, trial.onset)
            elif edit.creates and satisfies(labels, (*reading.names, *reading.others)):
                times = np.arange(trial.onset, span.end + 1, self.ruler().interval)
                created = Samples(labels, times, np.zeros(len(times)))
                copies[key] = applied(created, edit.effect, trial.onset)
        return list(copies.values())

    def _recorded(self, definition: Rule, span: Window, trial: Scenario) -> list[Samples]:
        """What a recording rule would write, from the same samples."""
        definition = self.ruler().running(definition)
        self._series = self._inputs(definition, span, trial)
        grid = Grid.within(span.start, span.end, definition.interval)
        parts: dict[LabelKey, list[Series]] = {}
        for _, chunk in self.evaluate(definition.expr, grid):
            for series in chunk:
                labels = {**series.labels, **definition.labels, "__name__": definition.name}
                parts.setdefault(label_key(labels), []).append(series)
        return [_as_written(dict(key), own, grid) for key, own in parts.items()]


def _as_written(labels: Labels, parts: Sequence[Series], grid: Grid) -> Samples:
    """Results as a ruler stores them, with a staleness marker where one is followed by none."""
    values = np.zeros(len(grid) + 1)
    values.view(np.int64)[:] = STALE
    is_present = np.zeros(len(grid) + 1, dtype=bool)
    for part in parts:
        values[part.ticks - grid.first] = part.values
        is_present[part.ticks - grid.first] = True
    rows = np.flatnonzero(is_present | np.roll(is_present, 1))
    return Samples(labels, grid.time(rows + grid.first), values[rows])


def _alert_series(tables: Sequence[AlertTable], span: Window, step: Millis) -> list[Samples]:
    """The series ALERTS for the drill's own alerts."""
    grid = Grid.within(span.start, span.end, step)
    parts: dict[LabelKey, list[Series]] = {}
    for table in tables:
        for row in range(len(table)):
            own = {"__name__": "ALERTS", "alertname": table.rule, "alertstate": "firing"}
            firing = grid.between(int(table.start[row]), min(int(table.end[row]) - 1, span.end))
            ticks = np.arange(firing.first, firing.last + 1)
            series = Series({**table.labels(row), **own}, ticks, np.ones(len(ticks)))
            parts.setdefault(label_key(series.labels), []).append(series)
    return [_as_written(dict(key), own, grid) for key, own in parts.items()]


def without_changes(trial: Scenario) -> Scenario:
    return replace(trial, changed={}, alerts=())

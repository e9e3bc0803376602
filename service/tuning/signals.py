"""The values that a rule compares, fetched once for any number of thresholds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.errors import InputError
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.replay import skimming
from alertscore.core.replay.firing import Numbering, Stretches, fire, to_alerts
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE
from alertscore.core.tuning.signal import Signal
from alertscore.core.tuning.values import Values
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Engine
from alertscore.service.replay.preparing import prepare

_MAX_QUERIES = 200
_SURVEY_STEP = 5 * MINUTE  # a series is seen for at least that long, unless it is marked stale


class Signals:
    def __init__(
        self,
        engine: Engine,
        rule: Rule,
        recordings: Sequence[Rule],
        window: Window,
        notes: list[str],
    ) -> None:
        """`rule` is as it is written."""
        self._engine, self._rule, self._recordings = engine, rule, recordings
        self._window, self._notes = window, notes
        self.grid = engine.grid(self.prepared(rule.expr), window)
        self.series, self._others = Numbering(), Numbering()
        self._values: dict[tuple[str, Grid], Values] = {}
        self._readers: dict[str, Callable[[], Stretches]] = {}
        self._signals: dict[str, Signal] = {}
        self._points = self._queries = 0

    def prepared(self, expr: str) -> Rule:
        """The rule with another expression, reading only series that have history."""
        return prepare(self._engine, replace(self._rule, expr=expr), self._recordings, self._notes)

    def decides(self, threshold: Threshold) -> bool:
        """Whether the compared values alone say when the rule's condition holds."""
        return bool(threshold.value_expr and not (self._rule.value_limits or self._rule.grafana))

    def compared(self, threshold: Threshold) -> Numbering:
        return self.series if self.decides(threshold) else self._others

    def values(
        self, threshold: Threshold, grid: Grid | None = None, progress: Progress | None = None
    ) -> Values:
        expr = threshold.value_expr or threshold.operand
        return self._fetch(expr, grid or self.grid, self.compared(threshold), progress)

    def add(self, expr: str) -> None:
        """Make `stretches` know an expression, by a query of its own."""
        if expr not in self._readers:
            if (queries := self._queries + 1) > _MAX_QUERIES:
                raise InputError(
                    "this rule needs a query per threshold; "
                    f"give at most {_MAX_QUERIES} --thresholds"
                )
            fired = self._engine.trace(self.prepared(expr), self._window, numbering=self.series)
            self._readers[expr], self._queries = partial(replace, fired.stretches), queries

    def add_thresholds(
        self, threshold: Threshold, numbers: Sequence[float], narrow: bool = False
    ) -> None:
        """Make `stretches` know these numbers. With `narrow`, fetch only what passes any."""
        wanted = {threshold.with_value(number): number for number in numbers}
        if not self.decides(threshold):
            for expr in wanted:
                self.add(expr)
        elif wanted.keys() - self._readers.keys():
            loosest = threshold.with_value((min if threshold.rises else max)(numbers))
            values = (
                self._fetch(loosest, self.grid, self.series) if narrow else self.values(threshold)
            )
            for expr, number in wanted.items():
                read = partial(values.stretches, threshold, number, self.series.labels, self.grid)
                self._readers.setdefault(expr, read)

    def stretches(self, expr: str) -> Stretches:
        """When an added expression holds. It is not cached, since all may not fit in memory."""
        return self._readers[expr]()

    def alerts(self, version: Rule) -> AlertTable:
        """The alerts of a version of the rule, from values at hand where they will do."""
        prepared = replace(
            self.prepared(version.expr), hold=version.hold, keep_firing_for=version.keep_firing_for
        )
        if version.expr not in self._readers or version.grafana:
            return self._engine.fire(prepared, self._window).alerts
        stretches = self.stretches(version.expr)
        firing = fire(stretches, self.grid, version.hold, version.keep_firing_for, version.limit)
        label_sets = LabelSets(list(self.series.labels), version.name)
        return to_alerts(version.name, label_sets, firing, self.grid)

    def signal(self, expr: str) -> Signal:
        """What a condition of the rule did on each series that it watches."""
        if expr not in self._signals:
            self._signals[expr] = self._read_signal(expr)
        return self._signals[expr]

    def _read_signal(self, expr: str) -> Signal:
        """Only the series that fire are read at every tick, since they are mostly few."""
        rule, threshold = replace(self._rule, expr=expr), main_threshold(expr)
        prepared, engine = self.prepared(expr), self._engine
        alerts = engine.fire(prepared, self._window).alerts
        firing = [alerts.label_sets.labels[n] for n in np.unique(alerts.series).tolist()]
        numbering = Numbering()
        for labels in firing:
            numbering(labels)
        is_at_hand = engine.has_traced(prepared, self._window)
        traced = prepared if is_at_hand else self._focused(prepared, firing)
        stretches = engine.trace(traced, self._window).stretches_of(firing)
        values = {}
        if threshold and threshold.value_expr and not rule.value_limits:
            source = self.prepared(threshold.value_expr)
            values = self._values_of(self._focused(source, firing), firing)
            self._add_watched_series(source, numbering)
        else:
            threshold = None
            self._add_silent_series(prepared, numbering)
        return Signal(
            rule=rule,
            grid=self.grid,
            threshold=threshold,
            labels=numbering.labels,
            stretches=stretches,
            values=values,
        )

    def _focused(self, rule: Rule, series: Sequence[Labels]) -> Rule:
        if not self._engine.can_skim:
            return rule
        return replace(rule, expr=skimming.focused(rule, rule.expr, series))

    def _values_of(self, source: Rule, wanted: Sequence[Labels]) -> dict[int, Floats]:
        """For each of these series, by its place: its value at each tick, NaN where none."""
        self._count(len(wanted) * len(self.grid))
        rows = {label_key(labels): np.full(len(self.grid), np.nan) for labels in wanted}
        for chunk in self._engine.chunks(source.expr, self.grid) if wanted else ():
            for series in chunk:
                if (row := rows.get(label_key(source.alert_labels(series.labels)))) is not None:
                    row[series.ticks - self.grid.first] = series.values
        return dict(enumerate(rows.values()))

    def _add_watched_series(self, source: Rule, numbering: Numbering) -> None:
        """Number the series that have a value and never fired too."""
        stride = max(skimming.stride_of(source, self.grid), _SURVEY_STEP // self.grid.step)
        grid = skimming.thinned(self.grid, stride) if self._engine.can_skim else self.grid
        watched = {
            label_key(source.alert_labels(series.labels))
            for chunk in self._engine.chunks(source.expr, grid)
            for series in chunk
            if len(series.ticks)
        }
        for key in sorted(watched):
            numbering(dict(key))

    def _add_silent_series(self, rule: Rule, numbering: Numbering) -> None:
        """Number the series that never fired too, going by those of the rule's selectors."""
        names = {name for labels in numbering.labels for name in labels} - rule.labels.keys()
        window = self._window
        for selector in selectors(rule.expr) or []:
            for labels in self._engine.history.series(selector, window.start, window.end):
                if names <= labels.keys():
                    numbering(rule.alert_labels({name: labels[name] for name in names}))

    def _fetch(
        self, expr: str, grid: Grid, numbering: Numbering, progress: Progress | None = None
    ) -> Values:
        if (expr, grid) not in self._values:
            source = self.prepared(expr)
            chunks = self._engine.chunks(source.expr, grid, progress)
            if grid == self.grid:  # any other is a small sample
                chunks = self._counted(chunks)
            self._values[expr, grid] = Values.collect(source, chunks, numbering)
        return self._values[expr, grid]

    def _counted(self, chunks: Iterator[list[Series]]) -> Iterator[list[Series]]:
        for chunk in chunks:
            self._count(sum(int(s.ticks[-1] - s.ticks[0]) + 1 for s in chunk if len(s.ticks)))
            yield chunk

    def _count(self, points: int) -> None:
        self._points += points
        limit = self._engine.limits.tune_points
        if self._points > limit:
            raise InputError(
                f"tuning would hold more than the limit of {limit:,} values; narrow the "
                "expression or the range, or raise --step or limits.tune_points"
            )

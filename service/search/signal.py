"""Fetching a rule's signal: the values that it compares, once for any number of edits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import count as count_from
from math import gcd

import numpy as np
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing import coarse_pass
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Numbering, Stretches
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.search.branches import ValueSample
from alertscore.core.search.edits import Condition
from alertscore.core.search.values import Points, Values, places_for
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Engine, prepare

MOST_QUERIES = 200
_SAMPLE_POINTS = 500
_REMEMBERED = 32  # comparisons; the stretches of all may not fit in memory


class FetchedSignal:
    """The `Signal` of a rule on a history. It asks for each thing when that is first needed."""

    def __init__(
        self,
        engine: Engine,
        rule: Rule,
        recordings: Sequence[Rule],
        window: Window,
        notes: list[str],
        only: Sequence[Labels] | None = None,
    ) -> None:
        """Take a rule as it is written. With `only`, just those series are read."""
        self._engine, self.rule, self._recordings = engine, rule, recordings
        self._window, self._notes, self._only = window, notes, only
        self.grid = engine.grid(self.prepared(rule.expr), window)
        self.series, self._others = Numbering(), Numbering()
        for labels in only or ():
            self.series(labels)
        self._label_sets = LabelSets([], rule.name)
        self._traced: dict[str, Stretches] = {}
        self._value_samples: dict[str, ValueSample] = {}
        self._values: dict[tuple[str, Grid], Values] = {}
        self._ahead: dict[tuple[str, Grid], Future[list[list[Series]]]] = {}
        # For each comparison: the loosest limit that was fetched, and the values that pass it.
        self._passing: dict[tuple[str, str], tuple[float, Values]] = {}
        self._stretches = lru_cache(_REMEMBERED)(self._passing_stretches)
        self._points = 0

    @property
    def label_sets(self) -> LabelSets:
        if len(self._label_sets) < len(self.series.labels):
            self._label_sets = LabelSets(list(self.series.labels), self.rule.name)
        return self._label_sets

    def prepared(self, expr: str) -> Rule:
        """The rule with another expression, reading only series that have history."""
        return prepare(self._engine, replace(self.rule, expr=expr), self._recordings, self._notes)

    def decides(self, threshold: Threshold) -> bool:
        """Whether the compared values alone say when the rule's condition holds."""
        is_plain = not (self.rule.value_limits or self.rule.grafana)
        return bool(threshold.value_expr and threshold.is_inequality and is_plain)

    def holds(self, expr: str) -> Stretches:
        threshold = main_threshold(expr.strip())
        if threshold and self.decides(threshold) and self._has_fetched(threshold, threshold.value):
            return self._stretches(threshold, threshold.value)
        if expr not in self._traced:
            self._traced[expr] = self._trace(expr)
        return self._traced[expr]

    def passes(self, threshold: Threshold, limit: float) -> Stretches:
        if self.decides(threshold):
            return self._stretches(threshold, limit)
        return self.holds(threshold.with_value(limit))

    def breaches(self, threshold: Threshold) -> Points:
        values = self._covering(threshold, threshold.value)
        return values.points(threshold.passes(values.flat) & ~np.isnan(values.flat))

    def fetch(self, threshold: Threshold, limits: Sequence[float]) -> None:
        """Read what these limits need now, so that `label_sets` holds all of their series."""
        if self.decides(threshold):
            self._covering(threshold, min(limits, key=lambda limit: threshold.sign * limit))
            return
        if len(self._traced.keys() | set(map(threshold.with_value, limits))) > MOST_QUERIES:
            raise InputError(
                f"this rule needs a query per threshold; give at most {MOST_QUERIES} --thresholds"
            )
        for limit in limits:
            self.passes(threshold, limit)

    def compared(self, threshold: Threshold) -> Numbering:
        """The numbering of a comparison's series: the alerts' own, if it decides the rule."""
        return self.series if self.decides(threshold) else self._others

    def values(
        self, threshold: Threshold, grid: Grid | None = None, progress: Progress | None = None
    ) -> Values:
        """All of the compared values: at each tick, or on a thinner grid."""
        key = threshold.value_expr or threshold.operand, grid or self.grid
        if key not in self._values:
            self._values[key] = self._collect(*key, self.compared(threshold), progress)
        return self._values[key]

    def read_ahead(self, threshold: Threshold, grid: Grid) -> None:
        """Let the server work out a small sample of the values, while we do other work."""
        expr = self.focused(str(threshold.value_expr)).expr
        pool = ThreadPoolExecutor(1)
        # A single query, so that a server on the same machine leaves a core free for us.
        self._ahead[expr, grid] = pool.submit(list, self._engine.chunks(expr, grid, is_small=True))
        pool.shutdown(wait=False)

    def value_sample(self, expr: str, threshold: Threshold | None) -> ValueSample:
        """Every series that a branch watches, whether it fires or not."""
        if expr not in self._value_samples:
            self._value_samples[expr] = self._value_sample(expr, threshold)
        return self._value_samples[expr]

    def _value_sample(self, expr: str, threshold: Threshold | None) -> ValueSample:
        grid, numbering = self.thinned(len(self.grid) // _SAMPLE_POINTS), Numbering()
        source = threshold.value_expr if threshold else None
        samples = [thin for of, thin in self._values if of == source and thin != self.grid]
        densest = max(samples, key=len, default=None)
        if threshold and densest and len(densest) >= len(grid):  # a tuning has one at hand
            values, grid = self.values(threshold, densest), densest
            numbering = self.compared(threshold)
        elif source:
            rule = self.prepared(source)
            values = Values.collect(rule, self._engine.chunks(rule.expr, grid), numbering)
        else:
            values = Values.collect(self.rule, [], numbering)
            self._add_selected_series(self.prepared(expr), numbering)
        points = values.points(np.isfinite(values.flat))
        return ValueSample(labels=numbering.labels, points=points, grid=grid)

    def thinned(self, least_stride: int) -> Grid:
        """A grid with fewer ticks, which fall on every part of the hour in turn."""
        stride = next(n for n in count_from(max(1, least_stride)) if gcd(n, 60) == 1)
        start, end = self._window.start, self._window.end
        return Grid.within(
            start, end, self.grid.step * stride, self.rule.query_offset, self.grid.phase
        )

    def share(self, condition: Condition) -> None:
        """Cache in the engine when a condition holds, so that replaying it needs no query."""
        if self._only is None and not self.rule.grafana:
            stretches = condition.holds(self)
            prepared = self.prepared(condition.expr)
            self._engine.remember(prepared, self._window, stretches, self.series.labels)

    def focused(self, expr: str) -> Rule:
        """The prepared rule with this expression, narrowed to the wanted series if possible."""
        rule = self.prepared(expr)
        if self._only is None or not self._engine.has_coarse_pass:
            return rule
        return replace(rule, expr=coarse_pass.focused(rule, rule.expr, self._only))

    def _trace(self, expr: str) -> Stretches:
        engine, prepared = self._engine, self.prepared(expr)
        if self._only is None:
            return engine.trace(prepared, self._window, numbering=self.series).stretches
        asked = prepared if engine.has_traced(prepared, self._window) else self.focused(expr)
        return engine.trace(asked, self._window).stretches_of(self._only)

    def _passing_stretches(self, threshold: Threshold, limit: float) -> Stretches:
        values = self._covering(threshold, limit)
        return values.stretches(threshold, limit, self.series.labels, self.grid)

    def _has_fetched(self, threshold: Threshold, limit: float) -> bool:
        """Whether the values already fetched include all that pass this limit."""
        source = str(threshold.value_expr)
        loosest, _ = self._passing.get((source, threshold.op), (threshold.sign * np.inf, None))
        is_whole = self.decides(threshold) and (source, self.grid) in self._values
        return is_whole or threshold.sign * loosest <= threshold.sign * limit

    def _covering(self, threshold: Threshold, limit: float) -> Values:
        """Return at least the values that pass a limit, fetching them unless they are cached."""
        source = str(threshold.value_expr)
        if self.decides(threshold) and (source, self.grid) in self._values:
            return self._values[source, self.grid]
        if not self._has_fetched(threshold, limit):
            passing = self._collect(threshold.with_value(limit), self.grid, self.series)
            self._passing[source, threshold.op] = limit, passing
        return self._passing[source, threshold.op][1]

    def _collect(
        self, expr: str, grid: Grid, numbering: Numbering, progress: Progress | None = None
    ) -> Values:
        source = self.focused(expr)
        ahead = self._ahead.pop((source.expr, grid), None)
        chunks = iter(ahead.result()) if ahead else self._engine.chunks(source.expr, grid, progress)
        if self._only is not None:
            wanted = set(map(label_key, self._only))
            chunks = (
                [s for s in chunk if label_key(source.alert_labels(s.labels)) in wanted]
                for chunk in chunks
            )
        # Any other grid is a small sample.
        return Values.collect(
            source, self._within_limit(chunks) if grid == self.grid else chunks, numbering
        )

    def _add_selected_series(self, rule: Rule, numbering: Numbering) -> None:
        """Number the series that a rule with no compared value reads, going by its selectors."""
        names = {name for labels in self.series.labels for name in labels} - rule.labels.keys()
        window = self._window
        for selector in selectors(rule.expr) or []:
            for labels in self._engine.history.series(selector, window.start, window.end):
                if names <= labels.keys():
                    numbering(rule.alert_labels({name: labels[name] for name in names}))

    def _within_limit(self, chunks: Iterator[list[Series]]) -> Iterator[list[Series]]:
        limit = self._engine.limits.tune_points
        for chunk in chunks:
            self._points += places_for(chunk)
            if self._points > limit:
                raise InputError(
                    f"tuning would hold more than the limit of {limit:,} values; narrow the "
                    "expression or the range, or raise --step or limits.tune_points"
                )
            yield chunk

"""Running one rule on many copies of the calm stretch, with one query for all of them.

The copies are laid end to end in time. A rule that reads the clock has it set back by as much as
its copy was moved, so every copy sees the time at which it is meant to happen.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import promql_parser as promql
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.effects import Intermittent, applied
from alertscore.core.drills.failures import SeriesChange
from alertscore.core.errors import InputError
from alertscore.core.firing.coarse_pass import thinned
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.reach import Reading, with_clock_set_back
from alertscore.core.promql.selector import Matcher, satisfies
from alertscore.core.promql.syntax import find, try_parse
from alertscore.core.record.snapshots import STALE, Samples
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import LATEST, MINUTE, SECOND, Millis, ceil_div
from alertscore.service.config import Limits
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.history.local import LocalHistory
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.replay.simulation.calm_stretch import CalmStretch
from alertscore.service.replay.simulation.rule_inputs import (
    Changed,
    RuleReader,
    is_of_alerts,
    readings_of,
)

# Scenarios are laid end to end up to so many samples, which bounds the memory...
BATCH_SAMPLES = 500_000
# ...and share a query if no more than so many evaluations lie between them.
BATCH_GAP = 150
# Up to so many samples, a batch also holds the unchanged stretch, which saves a second query.
SMALL_BATCH_SAMPLES = 20_000
# Ranges of days are evaluated less often where that would read more samples than this, but at
# least so many times within the range.
MOST_SAMPLES_READ = 10_000_000
EVALUATIONS_IN_RANGE = 50

_SHIFT = "alertscore_drill_shift_seconds"


class Scenario(Struct, frozen=True, kw_only=True):
    """One copy of the calm stretch that a rule is run on."""

    window: Window
    scope: Sequence[Matcher]
    onset: Millis
    changed: Changed  # none for the calm stretch as it is
    alerts: Sequence[AlertTable] = ()  # of the other rules, for one that reads ALERTS

    @property
    def from_onset(self) -> "Scenario":
        """The same scenario, without the time before its onset."""
        return replace(self, window=replace(self.window, start=self.onset))


class DrillHistory(LocalHistory):
    """The samples of drills, served to Prometheus one batch and one query at a time."""

    def __init__(self, stretch: CalmStretch, limits: Limits) -> None:
        super().__init__(stretch.lookback, stretch.history.ruler())
        self._stretch = stretch
        self._limits = limits
        self.served: Sequence[Samples] = ()

    def bounds(self) -> tuple[Millis, Millis]:
        return 0, LATEST

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        selected = []
        for series in self.served:
            if satisfies(series.labels, matchers):
                inside = slice(*series.times.searchsorted([start, end + 1]))
                selected.append(Samples(series.labels, series.times[inside], series.values[inside]))
        return selected

    def fire(
        self, rule: Rule, reader: RuleReader, scenarios: Sequence[Scenario]
    ) -> Iterator[AlertTable | InputError | SourceError]:
        """Yield a rule's alerts in each scenario, or the error that it gave there."""
        batch: list[Scenario] = []
        size = 0
        for scenario in scenarios:
            scenario_size = self._size(rule, reader, scenario)
            if batch and size + scenario_size > BATCH_SAMPLES:
                yield from self._fired(rule, reader, batch)
                batch, size = [], 0
            batch.append(scenario)
            size += scenario_size
        if batch:
            yield from self._fired(rule, reader, batch)

    def is_small(self, rule: Rule, reader: RuleReader, scenarios: Sequence[Scenario]) -> bool:
        """Whether these scenarios hold so few samples that a query may take more of them."""
        size = sum(self._size(rule, reader, scenario) for scenario in scenarios)
        return size <= SMALL_BATCH_SAMPLES

    def _fired(
        self, rule: Rule, reader: RuleReader, scenarios: Sequence[Scenario]
    ) -> list[AlertTable | InputError | SourceError]:
        """Run one batch. If it fails, halve it until the failing scenarios are isolated."""
        try:
            batch = self._batch(rule, reader, scenarios)
            return [
                Engine(_Copy(batch, number), self._limits, Range(window.start, window.end))
                .fire(rule, window)
                .alerts
                for number, window in enumerate(batch.windows)
            ]
        except (UnreachableError, MissingProgramError):
            raise
        except (InputError, SourceError) as error:
            if len(scenarios) == 1:
                return [error]
        half = len(scenarios) // 2
        parts = scenarios[:half], scenarios[half:]
        return [outcome for part in parts for outcome in self._fired(rule, reader, part)]

    def _size(self, rule: Rule, reader: RuleReader, scenario: Scenario) -> int:
        """About how many samples a scenario holds."""
        inputs, window = reader.inputs(rule), scenario.window
        series = sum(len(self._stretch.index(each).matching(scenario.scope)) for each in inputs.raw)
        return series * (window.end - window.start + inputs.back) // min(rule.interval, MINUTE)

    def _batch(self, rule: Rule, reader: RuleReader, scenarios: Sequence[Scenario]) -> "_Batch":
        read = readings_of(rule)
        back = max((reading.back for reading in read), default=0)
        lead = back + rule.query_offset + self._stretch.lookback
        ahead = max((reading.ahead for reading in read), default=0)
        wider = [
            replace(each, window=Window(each.window.start - lead, each.window.end + ahead))
            for each in scenarios
        ]
        inputs: list[dict[LabelKey, Samples]] = [{} for _ in scenarios]
        for reading in {each.selector: each for each in read}.values():
            if is_of_alerts(reading):
                sources = [[_alert_series(s.alerts, s.window, rule.interval) for s in wider]]
            elif reading.metric in reader.recordings:
                sources = [self._recorded(d, reader, wider) for d in reader.definitions(reading)]
            else:
                sources = [self._raw(reading, wider)]
            for of_each_scenario in sources:
                for by_labels, samples in zip(inputs, of_each_scenario, strict=True):
                    by_labels |= {label_key(series.labels): series for series in samples}
        windows, spans = ([each.window for each in both] for both in (scenarios, wider))
        return _Batch(self, rule, back, windows, spans, inputs)

    def _raw(self, reading: Reading, scenarios: Sequence[Scenario]) -> list[list[Samples]]:
        self._stretch.require_whole(reading)

        @cache
        def unchanged(scope: tuple[Matcher, ...], span: Window) -> dict[LabelKey, Samples]:
            calm = self._stretch.loops(reading, scope)
            count = len(calm) * (span.end - span.start) / calm[0].spacing if calm else 0
            if count > heuristics.MOST_SAMPLES:
                raise InputError(f"it reads over {heuristics.MOST_SAMPLES:,} samples in one drill")
            repeated = (loop.between(span.start, span.end) for loop in calm)
            return {label_key(samples.labels): samples for samples in repeated}

        by_scenario = []
        for scenario in scenarios:
            copies = dict(unchanged(tuple(scenario.scope), scenario.window))
            for key, change in scenario.changed.items():
                if change.creates and satisfies(dict(key), (*reading.names, *reading.others)):
                    copies.setdefault(key, self._unborn(dict(key), change, scenario))
                if key in copies:
                    copies[key] = applied(copies[key], change.effect, scenario.onset)
            by_scenario.append(list(copies.values()))
        return by_scenario

    def _unborn(self, labels: Labels, change: SeriesChange, scenario: Scenario) -> Samples:
        """Placeholder samples for a series that exists only during the failure."""
        times = np.arange(scenario.onset, scenario.window.end + 1, self.ruler().interval)
        values = np.zeros(len(times))
        if isinstance(change.effect, Intermittent):
            values.view(np.int64)[:] = STALE
        return Samples(labels, times, values)

    def _recorded(
        self, definition: Rule, reader: RuleReader, scenarios: Sequence[Scenario]
    ) -> list[list[Samples]]:
        """What a recording rule would write in each scenario."""
        definition = self.ruler().running(definition)
        batch, written = self._batch(definition, reader, scenarios), []
        for number, window in enumerate(batch.windows):
            grid = Grid.within(window.start, window.end, definition.interval)
            parts: dict[LabelKey, list[Series]] = {}
            for series in batch.results(definition.expr, grid)[number]:
                labels = {**series.labels, **definition.labels, "__name__": definition.name}
                parts.setdefault(label_key(labels), []).append(series)
            written.append([_as_written(dict(key), own, grid) for key, own in parts.items()])
        return written


class _Batch:
    """The samples of some scenarios, end to end, and what expressions give on them."""

    def __init__(
        self,
        history: DrillHistory,
        rule: Rule,
        back: Millis,
        windows: Sequence[Window],
        spans: Sequence[Window],
        inputs: Sequence[Mapping[LabelKey, Samples]],
    ) -> None:
        """`spans` are the `windows` with the time before and after that the rule reads."""
        self.history = history
        self.windows = windows
        self._results: dict[str, list[list[Series]]] = {}
        self._shifts = _shifts(spans, _alignment(rule, history.ruler().interval))
        pieces: dict[LabelKey, list[Samples]] = {}
        for own, span, shift in zip(inputs, spans, self._shifts, strict=True):
            times = np.arange(span.start, span.end + 1, min(MINUTE, history.lookback()))
            clock = Samples({"__name__": _SHIFT}, times, np.full(len(times), shift / SECOND))
            for key, series in (*own.items(), (label_key(clock.labels), clock)):
                moved = replace(series, times=series.times + shift) if shift else series
                pieces.setdefault(key, []).append(moved)
        self._series = [_end_to_end(own) for _, own in sorted(pieces.items())]
        read = max(sum(len(series.times) for series in own.values()) for own in inputs)
        ticks = (windows[0].end - windows[0].start) // rule.interval
        cost = ticks * read * back // (spans[0].end - spans[0].start)
        coarsest = back // (EVALUATIONS_IN_RANGE * rule.interval)
        self._stride = max(1, min(ceil_div(cost, MOST_SAMPLES_READ), coarsest))

    def results(self, expr: str, like: Grid) -> list[list[Series]]:
        """An expression's results in each scenario's own time, on grids that are spaced alike."""
        if expr not in self._results:
            always = replace(like, first=0, last=LATEST)
            grids = [
                always.between(window.start + shift, window.end + shift)
                for window, shift in zip(self.windows, self._shifts, strict=True)
            ]
            found = self._evaluated(expr, grids)
            self._results[expr] = [
                _within(found, grid, shift // grid.step)
                for grid, shift in zip(grids, self._shifts, strict=True)
            ]
        return self._results[expr]

    def _evaluated(self, expr: str, grids: Sequence[Grid]) -> list[Series]:
        self.history.served = self._series
        if any(self._shifts):
            expr = with_clock_set_back(expr, f"scalar({_SHIFT})")
        parts = [grids[0]]
        for grid in grids[1:]:
            if grid.first - parts[-1].last <= BATCH_GAP:
                parts[-1] = replace(parts[-1], last=grid.last)
            else:
                parts.append(grid)
        stride, found = self._stride, []
        for part in parts:
            thin = thinned(part, stride)
            for _, chunk in self.history.evaluator().evaluate(expr, thin, is_small=True):
                for series in chunk:  # each result stands until the next
                    ticks = (series.ticks[:, None] * stride + np.arange(stride)).ravel()
                    found.append(Series(series.labels, ticks, series.values.repeat(stride)))
        return found


class _Copy(LocalHistory):
    """One scenario of a batch, as a history of its own."""

    def __init__(self, batch: _Batch, number: int) -> None:
        super().__init__(batch.history.lookback(), batch.history.ruler())
        self._batch = batch
        self._number = number

    def bounds(self) -> tuple[Millis, Millis]:
        window = self._batch.windows[self._number]
        return window.start, window.end

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        raise InputError("a drill's samples can only be read by a rule")

    def evaluate(self, expr: str, grid: Grid) -> Iterator[tuple[Grid, list[Series]]]:
        yield grid, self._batch.results(expr, grid)[self._number]


def _alignment(rule: Rule, default_step: Millis) -> Millis:
    """The unit by which a copy may be shifted, keeping its evaluation and subquery times."""
    tree = try_parse(rule.expr)
    steps = [node.step for node in find(tree, promql.SubqueryExpr)] if tree else []
    lengths = [round(step.total_seconds() * SECOND) if step else default_step for step in steps]
    return math.lcm(rule.interval, *lengths)


def _shifts(spans: Sequence[Window], alignment: Millis) -> list[Millis]:
    """By how much to move each span, so that it begins after the one before it ends."""
    shifts = [0]
    for earlier, span in pairwise(spans):
        shifts.append(ceil_div(earlier.end + shifts[-1] + 1 - span.start, alignment) * alignment)
    return shifts


def _end_to_end(pieces: Sequence[Samples]) -> Samples:
    if len(pieces) == 1:  # the largest scenarios come alone, and a copy would double the memory
        return pieces[0]
    times = np.concatenate([piece.times for piece in pieces])
    return Samples(pieces[0].labels, times, np.concatenate([piece.values for piece in pieces]))


def _within(found: Sequence[Series], grid: Grid, moved_by: int) -> list[Series]:
    """The results on a part of the grid, moved back by some ticks."""
    inside = (series.within(grid) for series in found)
    return [replace(own, ticks=own.ticks - moved_by) for own in inside if len(own.ticks)]


def _as_written(labels: Labels, parts: Sequence[Series], grid: Grid) -> Samples:
    """Turn results into samples as a ruler writes them, with a staleness marker at each gap."""
    values = np.zeros(len(grid) + 1)
    values.view(np.int64)[:] = STALE
    is_present = np.zeros(len(grid) + 1, dtype=bool)
    for part in parts:
        values[part.ticks - grid.first] = part.values
        is_present[part.ticks - grid.first] = True
    rows = np.flatnonzero((is_present | np.roll(is_present, 1))[:-1])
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

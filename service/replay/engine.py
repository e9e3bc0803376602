"""Asking one history when a rule would have fired."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import distinct, ints
from alertscore.core.errors import DuplicateLabelsError, InputError
from alertscore.core.firing import coarse_pass
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import (
    Numbering,
    Presence,
    Stretches,
    fire,
    joined,
    to_alerts,
)
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.metricsql import with_windows
from alertscore.core.promql.syntax import MAX_EXPRESSION
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name, selectors_of
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import DAY, HOUR, LATEST, WEEK, Millis, format_time
from alertscore.service.config import Limits
from alertscore.service.errors import (
    EvaluationError,
    InvalidQueryError,
    NoMetricsError,
    SourceError,
)
from alertscore.service.history import History
from alertscore.service.progress import Progress

_DEFAULT_RANGE = 30 * DAY

_MAX_SUBSTITUTIONS = 50


class Range(Struct, frozen=True):
    """The range and step that the user asked for. None means the default."""

    start: Millis | None = None
    end: Millis | None = None
    step: Millis | None = None


def usual_range(asked: Range, now: Millis, record: Record) -> Window:
    """Thirty days, or from a week before the first incident. It never ends in the future."""
    end = now if asked.end is None else min(asked.end, now)
    start = int(record.incidents.start.min(initial=end - _DEFAULT_RANGE + WEEK)) - WEEK
    return Window(max(0, start), end)


class FiredRule(Struct, frozen=True):
    rule: Rule
    grid: Grid
    stretches: Stretches  # when the expression returned something; see `Engine.fire`
    alerts: AlertTable

    def stretches_of(self, series: Sequence[Labels]) -> Stretches:
        """The stretches of these label sets only, renumbered by their order in `series`."""
        places = {label_key(labels): place for place, labels in enumerate(series)}
        numbers = ints([places.get(label_key(each), -1) for each in self.alerts.label_sets.labels])

        def renumbered(stretches: Stretches) -> Stretches:
            moved = replace(stretches, series=numbers[stretches.series])
            return joined(moved.take(moved.series >= 0), series, self.grid)

        known = self.stretches.known
        return replace(renumbered(self.stretches), known=known and renumbered(known))


class _ExpressionResult(Struct, frozen=True):
    """When an expression returns each series, and those series' alert labels."""

    stretches: Stretches
    labels: list[Labels]

    def at_least(self, ticks: int) -> "_ExpressionResult":
        """Drop the stretches shorter than `ticks`, and number the series in label order.

        The order in which they came depends on how the queries were cut.
        """
        long_enough = self.stretches.take(self.stretches.after - self.stretches.first >= ticks)
        order = sorted(distinct(long_enough.series), key=lambda n: label_key(self.labels[n]))
        numbers = np.zeros(len(self.labels), dtype=np.int64)
        numbers[order] = np.arange(len(order))
        renumbered = replace(long_enough, series=numbers[long_enough.series])
        return _ExpressionResult(renumbered, [self.labels[number] for number in order])


class Engine:
    """Runs rules on one history, querying each expression once however many rules share it."""

    def __init__(
        self, history: History, limits: Limits, asked: Range, usual: Window | None = None
    ) -> None:
        """Work out the window. On a server, `usual` fills in what was not asked for."""
        self.history = history
        self.asked = asked
        self.limits = limits
        self.window = self._window(usual)
        self._results: dict[tuple[str, Grid, int], _ExpressionResult] = {}
        self._failures: dict[tuple[str, Grid, int], InputError | SourceError] = {}
        if self.window.end <= self.window.start:
            raise InputError(
                f"the range {format_time(self.window.start)} to {format_time(self.window.end)} is "
                "empty; --start must be before --end, and within the history"
            )

    def _window(self, usual: Window | None) -> Window:
        start, end = self.asked.start, self.asked.end
        if bounds := self.history.bounds():
            # Past the last sample, so that the evaluation which reads it is included.
            usual = Window(bounds[0], bounds[1] + HOUR if end is None else end)
        usual = usual or Window(0, end or LATEST)
        return Window(usual.start if start is None else start, usual.end, closed=True)

    def grid(self, rule: Rule, window: Window) -> Grid:
        """The times in the window at which the rule is evaluated."""
        step = self.asked.step or rule.interval
        phase = rule.eval_offset % step
        return Grid.within(window.start, window.end, step, rule.query_offset, phase)

    def chunks(
        self, expr: str, grid: Grid, progress: Progress | None = None, is_small: bool = False
    ) -> Iterator[list[Series]]:
        """An expression's results, a part of the grid at a time, within the limits on size.

        With `is_small`, the caller knows that they are few enough for one query.
        """
        evaluate = self.history.evaluate_at_once if is_small else self.history.evaluate
        points = 0
        for part, chunk in evaluate(expr, grid):
            points += sum(len(series.ticks) for series in chunk)
            _check_limit("series", len(chunk), self.limits.replay_series)
            _check_limit("points", points, self.limits.replay_points)
            yield chunk
            if progress:
                progress((part.last - grid.first + 1) / len(grid))

    def fire(self, rule: Rule, window: Window, progress: Progress | None = None) -> FiredRule:
        """Work out a prepared rule's alerts. Stretches too short to fire may be left out."""
        stride = coarse_pass.stride_of(rule, self.grid(rule, window)) if self.has_coarse_pass else 1
        return self._fired(rule, window, progress, Numbering(), stride)

    def trace(
        self,
        rule: Rule,
        window: Window,
        progress: Progress | None = None,
        numbering: Numbering | None = None,
    ) -> FiredRule:
        """Work out a prepared rule's alerts, and every stretch in which its condition held.

        Rules that share a `numbering` give a series the same number.
        """
        return self._fired(rule, window, progress, numbering or Numbering(), stride=1)

    def remember(
        self, rule: Rule, window: Window, stretches: Stretches, labels: Sequence[Labels]
    ) -> None:
        """Cache a prepared rule's stretches, worked out elsewhere, to spare the query."""
        self._results[_cache_key(rule), self.grid(rule, window), 1] = _ExpressionResult(
            stretches, list(labels)
        )

    def has_traced(self, rule: Rule, window: Window) -> bool:
        return (_cache_key(rule), self.grid(rule, window), 1) in self._results

    @property
    def has_coarse_pass(self) -> bool:
        """Whether a rule may be evaluated on a thinned grid first.

        That gains nothing on local samples, and VictoriaMetrics' results depend on the step.
        """
        return not (self.history.bounds() or self.history.ruler().is_vmalert)

    def _fired(
        self,
        rule: Rule,
        window: Window,
        progress: Progress | None,
        numbering: Numbering,
        stride: int,
    ) -> FiredRule:
        grid = self.grid(rule, window)

        def holding(asked: Rule, numbers: Numbering) -> Stretches:
            result = self._result(asked, grid, progress, stride)
            renumbered = ints([numbers(each) for each in result.labels])[result.stretches.series]
            return joined(replace(result.stretches, series=renumbered), numbers.labels, grid)

        stretches = holding(rule, numbering)
        if rule.grafana:
            from alertscore.core.firing.grafana_states import as_grafana

            stretches = as_grafana(rule, rule.grafana, stretches, grid, numbering, holding)
        firing = fire(stretches, grid, rule.hold, rule.keep_firing_for, rule.limit)
        label_sets = LabelSets(list(numbering.labels), rule.name)
        return FiredRule(rule, grid, stretches, to_alerts(rule.name, label_sets, firing, grid))

    def _result(
        self, rule: Rule, grid: Grid, progress: Progress | None, stride: int
    ) -> _ExpressionResult:
        """The rule's stretches of at least `stride` ticks, from the cache or the history."""
        name = _cache_key(rule)
        for known in range(stride, 0, -1):
            if result := self._results.get((name, grid, known)):
                return result.at_least(stride)
        if failure := self._failures.get((name, grid, stride)):
            raise failure
        try:
            result = self._with_coarse_pass(rule, grid, progress, stride) if stride > 1 else None
            result = result or self._read(rule, grid, [grid], progress)
        except (InputError, SourceError) as error:
            # What is too large is the costliest to ask for again. A copy holds none of its results.
            self._failures[name, grid, stride] = copy(error)
            raise
        self._results[name, grid, stride] = result
        return result.at_least(stride)

    def _with_coarse_pass(
        self, rule: Rule, grid: Grid, progress: Progress | None, stride: int
    ) -> _ExpressionResult | None:
        """Evaluate every `stride` ticks, and then in full only around what that found.

        None if the two passes disagree, as where `topk` picks among ties.
        """
        thin = coarse_pass.thinned(grid, stride)
        met = self._read(rule, thin, [thin], progress)
        narrower = replace(rule, expr=coarse_pass.focused(rule, rule.expr, met.labels))
        around = self._read(narrower, grid, coarse_pass.parts_around(met.stretches, grid, stride))
        wanted = set(map(label_key, met.labels))
        is_wanted = np.array([label_key(each) in wanted for each in around.labels], dtype=bool)
        stretches = around.stretches.take(is_wanted[around.stretches.series])
        looks = (stretches.after - 1) // stride - (stretches.first - 1) // stride
        is_confirmed = looks.sum() == (met.stretches.after - met.stretches.first).sum()
        return _ExpressionResult(stretches, around.labels) if is_confirmed else None

    def _read(
        self, rule: Rule, grid: Grid, parts: Sequence[Grid], progress: Progress | None = None
    ) -> _ExpressionResult:
        presence = Presence(rule, grid)
        for part in parts:
            for chunk in self.chunks(rule.expr, part, progress):
                presence.add(chunk)
                _check_limit("series", len(presence.labels), self.limits.replay_series)
        return _ExpressionResult(presence.stretches(), presence.labels)


def _cache_key(rule: Rule) -> str:
    """A cache key made of everything in a rule that decides its stretches."""
    what_matters = replace(rule, hold=0, keep_firing_for=0, annotations={}, grafana=None)
    return repr((what_matters, bool(rule.grafana)))


def _check_limit(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"the expression returns more than the limit of {limit:,} {name}; "
            f"narrow it or the range, or raise limits.replay_{name}"
        )


def prepare(
    engine: Engine,
    rule: Rule,
    recordings: Sequence[Rule] = (),
    notes: list[str] | None = None,
    changed: Collection[str] = (),
) -> Rule:
    """Check a rule, give it the server's settings, and make it read only series with history.

    A recording rule is written out in place of its name if it was not recorded throughout, or is
    among those `changed`. Each such step is added to `notes`.
    """
    rule.check()
    ruler = engine.history.ruler()
    rule = ruler.running(rule)
    grid = engine.grid(rule, engine.window)
    unsettled = by_name(recordings, records=True)
    expr = rule.expr
    substitutions = 0
    while name := next((n for n in unsettled if n in expr and recording.uses(expr, n)), None):
        definitions = [ruler.running(definition) for definition in unsettled[name]]
        if name not in changed and _is_recorded_throughout(engine.history, definitions, grid):
            del unsettled[name]
            continue
        try:
            expr = recording.substitute(expr, definitions, grid.step)
        except InputError as error:
            raise InputError(f"{name} has no history, and cannot be substituted: {error}") from None
        if notes is not None:
            why = (
                "differs from the baseline's" if name in changed else "was not recorded throughout"
            )
            notes.append(f"{name} {why}, so its expression was substituted")
        substitutions += 1
        if substitutions > _MAX_SUBSTITUTIONS or len(expr) > MAX_EXPRESSION:
            raise InputError(
                "its recording rules have no history, and are too large to write out or refer to "
                "each other without end"
            )
    return replace(rule, expr=with_windows(expr) if ruler.is_vmalert else expr)


def _is_recorded_throughout(history: History, definitions: list[Rule], grid: Grid) -> bool:
    name = definitions[0].name
    recorded = history.series_extent(name, grid)
    if recorded is None:
        return False
    whole = history.extent([name, *selectors_of(definitions)], grid) or grid
    return (len(whole) - len(recorded)) * grid.step <= max(HOUR, definitions[0].interval)


class UnjudgedError(InputError):
    """Stops the work on a rule, for a reason that is already known."""

    def __init__(self, why: Unjudged) -> None:
        super().__init__(why)  # so that it can be copied, and sent to another process
        self.why = why

    def __str__(self) -> str:
        return self.why.text


def unjudged_by(error: Exception) -> Unjudged:
    """Turn an error in running a rule into the reason why it is not judged."""
    match error:
        case UnjudgedError():
            return error.why
        case NoMetricsError():
            return Unjudged(str(error), "no_metrics")
        case InvalidQueryError():
            return Unjudged(str(error), "invalid")
        case EvaluationError() | DuplicateLabelsError():
            return Unjudged(str(error), "fails")
    return Unjudged(str(error))

"""Running rules against history: which range there is, and what would have fired in it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from alertscore.core.arrays import ints
from alertscore.core.attribution.expressions import dead_selectors
from alertscore.core.errors import InputError
from alertscore.core.labels import Labels
from alertscore.core.promql.syntax import MAX_EXPRESSION, selectors
from alertscore.core.replay.firing import Numbering, Presence, Stretches, fire, joined, to_alerts
from alertscore.core.replay.grafana_state import effective
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.rules import recording
from alertscore.core.rules.rule import GrafanaState, Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis, format_duration, format_time
from alertscore.service.config import Limits
from alertscore.service.history import History
from alertscore.service.progress import Progress
from alertscore.service.scores.scorer import Scorer

# A range this much shorter than asked for is only the time between two scrapes.
_UNREMARKABLE = 5 * MINUTE
_MOSTLY = 0.9
_MAX_SUBSTITUTIONS = 30


class NoMetricsError(InputError):
    """The rule is fine, but there is no data to judge it on."""


@dataclass(frozen=True, slots=True)
class Range:
    """What was asked for; None is "whatever there is"."""

    start: Millis | None = None
    end: Millis | None = None
    step: Millis | None = None


@dataclass(frozen=True, slots=True)
class Fired:
    rule: Rule
    grid: Grid
    stretches: Stretches  # when the expression returned something
    alerts: AlertTable


class Engine:
    def __init__(
        self, history: History, scorer: Scorer, asked: Range, progress: Progress = lambda _: None
    ) -> None:
        self.history, self.asked, self.progress = history, asked, progress
        self._asked: dict[tuple[str, Grid, str], tuple[Stretches, list[Labels]]] = {}
        self.limits: Limits = scorer.config.limits
        self.window = self._default_window(scorer)
        if self.window.end <= self.window.start:
            raise InputError(
                f"the range {format_time(self.window.start)} to {format_time(self.window.end)} is "
                "empty; --start must be before --end, and within the history"
            )

    def _default_window(self, scorer: Scorer) -> Window:
        start, end = self.asked.start, self.asked.end
        if bounds := self.history.bounds():
            # Past the last sample, so that the evaluation which reads it is included.
            return Window(
                bounds[0] if start is None else start,
                bounds[1] + HOUR if end is None else end,
                True,
            )
        end = scorer.at if end is None else min(end, scorer.at)
        first_incident = scorer.inputs.record.incidents.start[:1].tolist()
        earliest = max(0, min([end - 30 * DAY, *(time - WEEK for time in first_incident)]))
        return Window(earliest if start is None else start, end, closed=True)

    def grid(self, rule: Rule, window: Window) -> Grid:
        step = self.asked.step or rule.interval
        return Grid.within(
            window.start, window.end, step, rule.query_offset, rule.eval_offset % step
        )

    def prepare(
        self,
        rule: Rule,
        recordings: Sequence[Rule],
        notes: list[str],
        changed: Collection[str] = (),
    ) -> Rule:
        """The rule as it will be sent: checked, and reading only series that have history."""
        rule.check()
        ruler = self.history.ruler()
        rule, recordings = ruler.running(rule), [ruler.running(each) for each in recordings]
        expr, recorded = rule.expr, set()
        names = list(dict.fromkeys(definition.name for definition in recordings))
        for _ in range(_MAX_SUBSTITUTIONS):
            name = next(
                (n for n in names if n not in recorded and n in expr and recording.uses(expr, n)),
                None,
            )
            if name is None:
                return replace(rule, expr=expr)
            definitions = [definition for definition in recordings if definition.name == name]
            if name not in changed and self._recorded_throughout(
                definitions, self.grid(rule, self.window)
            ):
                recorded.add(name)
                continue
            try:
                expr = recording.substitute(expr, definitions, self.grid(rule, self.window).step)
            except InputError as error:
                raise InputError(
                    f"{name} has no history, and cannot be substituted: {error}"
                ) from None
            why = (
                "differs from the baseline's" if name in changed else "was not recorded throughout"
            )
            notes.append(f"{name} {why}, so its expression was substituted")
            if len(expr) > MAX_EXPRESSION:
                break
        raise InputError("its recording rules have no history, and refer to each other without end")

    def _recorded_throughout(self, definitions: list[Rule], grid: Grid) -> bool:
        recorded = self.history.series_extent(definitions[0].name, grid)
        inputs = [s for definition in definitions for s in selectors(definition.expr) or []]
        if recorded is None:
            return False
        whole = self.history.extent([definitions[0].name, *inputs], grid) or grid
        return (len(whole) - len(recorded)) * grid.step <= max(HOUR, definitions[0].interval)

    def available(self, rules: Sequence[Rule], notes: list[str]) -> Window:
        """The range cut to the history that exists, the same for all of these rules."""
        asked, read = self.window, [selectors(rule.expr) for rule in rules]
        grid = min((self.grid(rule, asked) for rule in rules), key=lambda grid: grid.step)
        if not len(grid):
            raise InputError(
                f"the range holds no multiple of the step, {format_duration(grid.step)}"
            )
        known = [s for listed in read for s in listed or []]
        extent = self.history.extent(known or None, grid)
        if extent is None:
            raise NoMetricsError(
                f"its metrics do not exist between {format_time(asked.start)} and "
                f"{format_time(asked.end)} ({', '.join(known)}); check the range and the names",
            )
        start = asked.start if extent.first == grid.first else grid.time(extent.first)
        end = asked.end if extent.last == grid.last else grid.time(extent.last)
        if self.asked.start is not None and start - asked.start > max(_UNREMARKABLE, grid.step):
            notes.append(
                f"history starts later than you asked, at {format_time(start)}"
                + ("" if self.history.bounds() else "; Prometheus keeps 15 days by default")
            )
        if self.asked.end is not None and self.asked.end - end > max(_UNREMARKABLE, grid.step):
            notes.append(f"history ends earlier than you asked, at {format_time(end)}")
        if len(extent) > self.limits.replay_steps:
            raise InputError(
                f"{len(extent):,} steps pass the limit of {self.limits.replay_steps:,}; "
                "narrow --start and --end, or raise --step or limits.replay_steps"
            )
        return Window(start, end, closed=True)

    def chunks(
        self, expr: str, grid: Grid, progress: Progress | None = None
    ) -> Iterator[list[Series]]:
        points = 0
        for part, chunk in self.history.evaluate(expr, grid):
            points += sum(len(series.ticks) for series in chunk)
            self.check_size(len(chunk), points)
            yield chunk
            if progress:
                progress((part.last - grid.first + 1) / len(grid))

    def check_size(self, series: int, points: int = 0) -> None:
        for name, size in (("series", series), ("points", points)):
            if size > (limit := getattr(self.limits, f"replay_{name}")):
                raise InputError(
                    f"the expression returns more than the limit of {limit:,} {name}; "
                    f"narrow it or the range, or raise limits.replay_{name}"
                )

    def fire(
        self,
        rule: Rule,
        window: Window,
        progress: Progress | None = None,
        numbering: Numbering | None = None,
    ) -> Fired:
        grid = self.grid(rule, window)
        numbering = numbering or Numbering()
        stretches = self._stretches(rule, grid, numbering, progress)
        if rule.grafana:
            stretches = self._as_grafana(rule, rule.grafana, stretches, grid, numbering)
        firing = fire(stretches, grid, rule.hold, rule.keep_firing_for, rule.limit)
        return Fired(
            rule,
            grid,
            stretches,
            to_alerts(rule.name, LabelSets(numbering.labels[:], rule.name), firing, grid),
        )

    def _stretches(
        self, rule: Rule, grid: Grid, numbering: Numbering, progress: Progress | None = None
    ) -> Stretches:
        presence = Presence(rule, grid, numbering)
        for chunk in self.chunks(rule.expr, grid, progress):
            presence.add(chunk)
            self.check_size(len(presence.labels))
        return presence.stretches()

    def _as_grafana(
        self,
        rule: Rule,
        state: GrafanaState,
        breaching: Stretches,
        grid: Grid,
        numbering: Numbering,
    ) -> Stretches:
        def when(expr: str, labelled: bool = False) -> Stretches:
            """Asked once, since a tuning changes none of these."""
            if (key := (expr, grid, rule.name if labelled else "")) not in self._asked:
                own, asked = (
                    Numbering(),
                    replace(rule, expr=expr, labels=rule.labels if labelled else {}),
                )
                self._asked[key] = self._stretches(asked, grid, own), own.labels
            found, labels = self._asked[key]
            numbers = ints([numbering(each) if labelled else 0 for each in labels])
            return replace(found, series=numbers[found.series])

        for one, other in state.paired:
            both, apart = f"count({one}) and count({other})", f"count(({one}) and ({other}))"
            total, unpaired = (
                int((s.after - s.first).sum()) for s in (when(both), when(f"{both} unless {apart}"))
            )
            if 2 * unpaired > total:
                raise InputError(
                    "its math expression pairs series whose labels differ, which cannot be "
                    "replayed; aggregate each query by the labels that matter"
                )
        no_data = when(" or ".join(f"absent(count({query}))" for query in state.queries))
        holding = when(state.holds, True) if state.holds else breaching
        wait, alone = -(-rule.hold // grid.step), numbering(rule.alert_labels({}))
        found = effective(
            state, breaching, holding, when(state.present, True), no_data, wait, alone
        )
        return joined(found.within(grid), numbering.labels, grid)

    def require_metrics(self, fired: Sequence[Fired], notes: list[str]) -> None:
        """Silence means something only if the rule had data to be silent about."""
        if any(len(part.stretches.first) for part in fired):
            return
        read = {s: part.grid for part in fired for s in selectors(part.rule.expr) or []}
        missing = [
            selector
            for selector, grid in read.items()
            if self.history.series_extent(selector, grid) is None
        ]
        if missing and len(missing) == len(read):
            raise NoMetricsError(f"its metrics do not exist in this range ({', '.join(missing)})")
        if missing:
            notes.append(f"no series matches {', '.join(missing)} in this range")

    def dead_selectors(self, fired: Sequence[Fired]) -> list[str]:
        """Those that match nothing in the range, if that keeps all of these rules from firing."""
        causes = [
            dead_selectors(part.rule.expr, partial(self._is_empty, part.grid), {}) for part in fired
        ]
        return causes[0] if causes and all(causes) else []

    def _is_empty(self, grid: Grid, selector: str) -> bool:
        return self.history.series_extent(selector, grid) is None

    def covered(self) -> Window | None:
        """For how much of the range there is any history at all."""
        grid = Grid.within(self.window.start, self.window.end, MINUTE)
        if not (extent := self.history.extent(["up"], grid)):
            return None
        return Window(extent.time(extent.first), extent.time(extent.last), closed=True)

    def observed(self, expr: str, window: Window) -> Millis:
        """For how much of the window an expression had its metrics, and so could have fired."""
        grid = Grid.within(window.start, window.end, MINUTE)
        extents = (self.history.series_extent(each, grid) for each in selectors(expr) or ())
        ticks = min((len(extent or ()) for extent in extents), default=len(grid))
        return min(ticks * grid.step, window.end - window.start)

    def note_short_series(self, fired: Sequence[Fired], notes: list[str]) -> None:
        """A live rule would have been silent without its data too, but the user should know."""
        for selector, grid in {
            s: part.grid for part in fired for s in selectors(part.rule.expr) or []
        }.items():
            extent = self.history.series_extent(selector, grid)
            if extent and len(extent) < _MOSTLY * len(grid):
                first, last = (format_time(grid.time(tick)) for tick in (extent.first, extent.last))
                notes.append(
                    f"{selector} exists only from {first} to {last}; the rule could not fire "
                    "at other times"
                )

"""Asking one history when a rule would have fired."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from alertscore.core.arrays import ints
from alertscore.core.errors import InputError
from alertscore.core.labels import Labels
from alertscore.core.replay.firing import Numbering, Presence, Stretches, fire, joined, to_alerts
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, HOUR, WEEK, Millis, format_time
from alertscore.service.config import Limits
from alertscore.service.history import History
from alertscore.service.progress import Progress
from alertscore.service.replay.grafana import as_grafana
from alertscore.service.scores.scorer import Scorer

_DEFAULT_RANGE = 30 * DAY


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
    """It asks for each expression once, however many versions of a rule share it."""

    def __init__(self, history: History, scorer: Scorer, asked: Range) -> None:
        self.history = history
        self.asked = asked
        self.limits: Limits = scorer.config.limits
        self.window = self._default_window(scorer)
        self._answers: dict[tuple[str, Grid], tuple[Stretches, list[Labels]]] = {}
        if self.window.end <= self.window.start:
            raise InputError(
                f"the range {format_time(self.window.start)} to {format_time(self.window.end)} is "
                "empty; --start must be before --end, and within the history"
            )

    def _default_window(self, scorer: Scorer) -> Window:
        if bounds := self.history.bounds():
            # Past the last sample, so that the evaluation which reads it is included.
            start, end = bounds[0], bounds[1] + HOUR
            end = end if self.asked.end is None else self.asked.end
        else:
            end = scorer.at if self.asked.end is None else min(self.asked.end, scorer.at)
            start = end - _DEFAULT_RANGE
            if len(incidents := scorer.inputs.record.incidents):
                start = min(start, int(incidents.start[0]) - WEEK)
            start = max(0, start)
        return Window(start if self.asked.start is None else self.asked.start, end, closed=True)

    def grid(self, rule: Rule, window: Window) -> Grid:
        """The times in the window at which the rule is evaluated."""
        step = self.asked.step or rule.interval
        phase = rule.eval_offset % step
        return Grid.within(window.start, window.end, step, rule.query_offset, phase)

    def chunks(
        self, expr: str, grid: Grid, progress: Progress | None = None
    ) -> Iterator[list[Series]]:
        """An expression's results, a part of the grid at a time, within the limits on size."""
        points = 0
        for part, chunk in self.history.evaluate(expr, grid):
            points += sum(len(series.ticks) for series in chunk)
            _check_limit("series", len(chunk), self.limits.replay_series)
            _check_limit("points", points, self.limits.replay_points)
            yield chunk
            if progress:
                progress((part.last - grid.first + 1) / len(grid))

    def fire(
        self,
        rule: Rule,
        window: Window,
        progress: Progress | None = None,
        numbering: Numbering | None = None,
    ) -> Fired:
        """A prepared rule's alerts. Rules that share a `numbering` number their series alike."""
        grid = self.grid(rule, window)
        numbering = numbering or Numbering()

        def holding(asked: Rule, numbers: Numbering) -> Stretches:
            stretches, labels = self._answer(asked, grid, progress)
            renumbered = ints([numbers(series) for series in labels])[stretches.series]
            return joined(replace(stretches, series=renumbered), numbers.labels, grid)

        stretches = holding(rule, numbering)
        if rule.grafana:
            stretches = as_grafana(rule, rule.grafana, stretches, grid, numbering, holding)
        firing = fire(stretches, grid, rule.hold, rule.keep_firing_for, rule.limit)
        label_sets = LabelSets(list(numbering.labels), rule.name)
        return Fired(rule, grid, stretches, to_alerts(rule.name, label_sets, firing, grid))

    def _answer(
        self, rule: Rule, grid: Grid, progress: Progress | None
    ) -> tuple[Stretches, list[Labels]]:
        """When the rule's expression returns each series, and those series' alert labels."""
        what_matters = replace(rule, hold=0, keep_firing_for=0, annotations={}, grafana=None)
        key = repr((what_matters, bool(rule.grafana))), grid
        if key not in self._answers:
            presence = Presence(rule, grid)
            for chunk in self.chunks(rule.expr, grid, progress):
                presence.add(chunk)
                _check_limit("series", len(presence.labels), self.limits.replay_series)
            self._answers[key] = presence.stretches(), presence.labels
        return self._answers[key]


def _check_limit(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"the expression returns more than the limit of {limit:,} {name}; "
            f"narrow it or the range, or raise limits.replay_{name}"
        )

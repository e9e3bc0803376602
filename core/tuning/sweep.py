"""Scoring many versions of one rule on parts of one history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.replay.firing import Stretches, combine, fire, to_alerts
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Counts, count, detection_times
from alertscore.core.times import Millis
from alertscore.core.tuning.objectives import Objective, tally
from alertscore.core.tuning.search import search
from alertscore.core.tuning.splits import Part


@dataclass(frozen=True, slots=True)
class Candidate:
    expr: str  # what decides when its condition holds
    threshold: float | None  # the number in it that is being tuned
    hold: Millis
    keep_firing_for: Millis
    shape: str = ""

    def applied_to(self, rule: Rule) -> Rule:
        return replace(rule, expr=self.expr, hold=self.hold, keep_firing_for=self.keep_firing_for)


@dataclass(frozen=True, slots=True)
class Trial:
    counts: Counts
    sums: Floats
    detection: float | None  # the median
    repeats: int  # further alerts for incidents that it had already caught

    @classmethod
    def of(cls, judgement: Judgement, part: Part) -> "Trial":
        counts, delays = count(judgement, part.window), detection_times(judgement, part.window)
        detection = float(np.median(delays)) if len(delays) else None
        outcomes = judgement.alert_outcome[part.window.rows(judgement.alerts.start)]
        repeats = int(np.count_nonzero(outcomes == AlertOutcome.REPEAT))
        return cls(counts, tally(counts, part.share), detection, repeats)

    @property
    def tie_break(self) -> tuple[float, ...]:
        """Higher is better. Before an incident, sooner is no better."""
        return -self.repeats, -max(0, self.detection or 0), -self.counts.time.fp


class Sweep:
    def __init__(
        self,
        rule: Rule,
        grid: Grid,
        label_sets: LabelSets,
        stretches: Callable[[str], Stretches],
        namesakes: Sequence[tuple[Rule, Grid, Stretches]] = (),
    ) -> None:
        """`stretches`: when each expression holds. Namesakes fire along, unchanged."""
        self._rule, self._grid, self._label_sets = rule, grid, label_sets
        self._stretches, self._namesakes = stretches, namesakes
        self._trials: dict[tuple[Part, bytes], Trial] = {}

    def alerts(self, candidate: Candidate, part: Part) -> AlertTable:
        rule = candidate.applied_to(self._rule)
        tables = []
        for version, whole, stretches in (
            (rule, self._grid, self._stretches(candidate.expr)),
            *self._namesakes,
        ):
            # State carries in from the past: restarted here, a breach that never ends could
            # fire just in time for an incident. What was already firing starts with the part.
            grid = whole.between(0, part.window.end)
            seen = (
                stretches if part.share == 1 else stretches.take(part.series[stretches.series])
            ).within(grid)
            firing = fire(seen, grid, version.hold, version.keep_firing_for, version.limit)
            if part.starts_in_gap:
                firing = firing.within(grid.between(part.window.start, part.window.end))
            tables.append(to_alerts(rule.name, self._label_sets, firing, grid))
        return combine(rule.name, tables)

    def judge(self, candidate: Candidate, part: Part) -> Judgement:
        return part.expectations.judge(self.alerts(candidate, part), part.window)

    def trial(self, candidate: Candidate, part: Part) -> Trial:
        alerts = self.alerts(candidate, part)
        # Neighbouring candidates often fire alike.
        key = part, blake2b(np.concatenate((alerts.series, alerts.start, alerts.end)).data).digest()
        if key not in self._trials:
            self._trials[key] = Trial.of(part.expectations.judge(alerts, part.window), part)
        return self._trials[key]

    def constant(self, firing: bool, part: Part) -> Trial:
        """The rule that always fires, or the one that never does."""
        stretches = Stretches.throughout(np.flatnonzero(part.series & firing), self._grid)
        alerts = to_alerts(self._rule.name, self._label_sets, stretches, self._grid)
        return Trial.of(part.expectations.judge(alerts, part.window), part)


def choose(trials: Mapping[Candidate, Trial], objective: Objective) -> Candidate:
    """The best by the objective. Ties go to fewer repeats, then as `tie_break` says."""

    def rank(candidate: Candidate) -> tuple[float, ...]:
        trial = trials[candidate]
        merit = float(objective.merit(trial.sums))
        return objective.is_quick_enough(trial.detection), merit, *trial.tie_break

    best = search(trials, rank)
    assert best is not None
    return best


def front(trials: Mapping[Candidate, Trial]) -> list[Candidate]:
    """The candidates that none beats on both catches and false pages, quietest first."""

    def rank(candidate: Candidate) -> tuple[float, ...]:
        trial = trials[candidate]
        return -trial.counts.false_pages, trial.counts.events.tp, *trial.tie_break

    best, most = [], -1
    for candidate in sorted(trials, key=rank, reverse=True):
        if trials[candidate].counts.events.tp > most:
            best.append(candidate)
            most = trials[candidate].counts.events.tp
    return best

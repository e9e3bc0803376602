"""A tuning from start to finish: fetch once, sweep, and test the choice on unseen data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from alertscore.core.errors import InputError, suggest
from alertscore.core.promql.threshold import Threshold, find_thresholds
from alertscore.core.replay.firing import Numbering, Runs
from alertscore.core.replay.grid import Series
from alertscore.core.replay.rules import Rule, by_name
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.spans import ints
from alertscore.core.times import MINUTE
from alertscore.core.tuning.curves import Curves
from alertscore.core.tuning.splits import Fold, Ground, Part, group_folds, time_folds
from alertscore.core.tuning.sweep import Candidate, Sweep, Trial, choose
from alertscore.core.tuning.values import Values, round_thresholds
from alertscore.service.replay.basis import Basis
from alertscore.service.replay.engine import Engine
from alertscore.service.replay.replay import require_rule
from alertscore.service.replay.tune_options import TuneOptions
from alertscore.service.shapes import circular_notes

_HOLDS = [minutes * MINUTE for minutes in (0, 1, 2, 5, 10, 15, 30)]
_TIME_FOLDS = 4
_MAX_QUERIES = 200
_FETCHING = 0.6  # of the progress bar


@dataclass(frozen=True, slots=True)
class Target:
    rule: Rule
    threshold: Threshold | None

    @property
    def current(self) -> Candidate:
        value = self.threshold.value if self.threshold else None
        return Candidate(value, self.rule.hold, self.rule.keep_firing_for)


def find_target(rules: Sequence[Rule], pick: int | None, notes: list[str]) -> Target:
    targets = [
        Target(rule, threshold)
        for rule in rules
        for threshold in [t for t in find_thresholds(rule.expr) if t.is_inequality] or [None]  # type: ignore[list-item]
    ]
    menu = "; ".join(f"{n}: {t.threshold or t.rule.expr.strip()}" for n, t in enumerate(targets, 1))
    if pick is not None and pick <= len(targets):
        return targets[pick - 1]
    if pick is None and len(targets) == 1:
        return targets[0]
    outermost = [target for target in targets if target.threshold and target.threshold.value_expr]
    if pick is None and len(rules) == 1 and len(outermost) == 1:
        notes.append(f"tuned {outermost[0].threshold}; --pick chooses another number ({menu})")
        return outermost[0]
    raise InputError(f"choose what to tune in {rules[0].name} with --pick ({menu})")


class Tuning:
    """Making one does the work. Its attributes are the result."""

    def __init__(
        self,
        rules: Sequence[Rule],
        name: str | None,
        options: TuneOptions,
        engine: Engine,
        basis: Basis,
    ) -> None:
        named = by_name(rules)
        if name is None and len(named) != 1:
            raise InputError(f"say which rule to tune with --rule; {suggest('', named)}")
        require_rule(name := name or next(iter(named)), named)
        self.options, self.engine, self.objective = options, engine, options.objective
        self.notes = circular_notes(basis.config, named[name])
        self.target = find_target(named[name], options.pick, self.notes)
        if options.thresholds and self.target.threshold is None:
            raise InputError(
                f"{name} compares with no number by <, <=, > or >=, "
                "so only its durations can be tuned"
            )
        self._recordings = [rule for rule in rules if rule.records]
        self._numbering = Numbering()
        self.rule = self._prepared(self.target.rule.expr)
        namesakes = [
            engine.prepare(r, self._recordings, self.notes)
            for r in named[name]
            if r is not self.target.rule
        ]
        self.standard = basis.standard(name, named[name])
        self._require_judgeable()
        self.window = engine.available([self.rule, *namesakes], self.notes)
        self.grid = engine.grid(self.rule, self.window)
        self._limit(len(self._candidates(options.thresholds or [None])))

        # Unless the comparison decides the rule, the compared series are not its alerts' series.
        threshold = self.target.threshold
        self._value_series = self._numbering if threshold and threshold.value_expr else Numbering()
        self.values = self._fetch_values()
        self._runs: dict[float | None, Runs] = {}
        thresholds = self._thresholds(None)
        self._ensure_runs([self.target.current.threshold, *thresholds])
        others = [engine.fire(rule, self.window, numbering=self._numbering) for rule in namesakes]
        if not self._numbering.labels:
            engine.require_metrics([engine.fire(self.rule, self.window)], self.notes)
        # A fold's thresholds may bring out series not seen yet, which then need a group too.
        while True:
            self.ground = Ground(
                LabelSets(self._numbering.labels[:], name), self.standard, self.window, name
            )
            self.folds = self._split()
            grids = [self._thresholds(fold.train) for fold in self.folds]
            self._ensure_runs([value for grid in grids for value in grid])
            if len(self._numbering.labels) == len(self.ground.label_sets):
                break
        self.sweep = Sweep(
            self.rule,
            self.grid,
            self.ground.label_sets,
            self._runs,
            [(o.rule, o.grid, o.runs) for o in others],
        )
        self._done = 0
        self.trials = self._try(thresholds, self.ground.whole)
        self.best = choose(self.trials, self.objective)
        self.chosen = [
            choose(self._try(grid, fold.train), self.objective)
            for grid, fold in zip(grids, self.folds, strict=True)
        ]

    def curves(self) -> Curves | None:
        if self.values is None or self.target.threshold is None:
            return None
        ground = self.ground
        if self._value_series is not self._numbering:
            label_sets = LabelSets(self._value_series.labels, self.rule.name)
            ground = Ground(label_sets, self.standard, self.window, self.rule.name)
        flat, positive = self.values.flat, self.values.where(ground.positive_runs(self.grid))
        present = ~np.isnan(flat)
        return Curves.of(
            flat[present] * (1 if self.target.threshold.rises else -1), positive[present]
        )

    def best_threshold(self) -> Threshold | None:
        """With an expression that has history, whatever recording rules it reads."""
        if (threshold := self.target.threshold) is None or self.best.threshold is None:
            return None
        source = self._prepared(threshold.value_expr or threshold.operand)
        return replace(threshold, value=self.best.threshold, value_expr=source.expr)

    def _require_judgeable(self) -> None:
        settings = self.standard.settings
        unjudged = settings.unmatched == "auto" and not len(self.standard.record.incidents)
        if settings.unmatched == "unreviewed" or (unjudged and self.standard.implied):
            raise InputError(
                "alerts that match nothing are unreviewed here, so firing more would always win; "
                "record an incident, or set scoring.unmatched to false_alarm"
            )
        self.standard = replace(self.standard, settings=replace(settings, unmatched="false_alarm"))

    def _prepared(self, expr: str) -> Rule:
        return self.engine.prepare(
            replace(self.target.rule, expr=expr), self._recordings, self.notes
        )

    def _fetch_values(self) -> Values | None:
        if (threshold := self.target.threshold) is None:
            return None
        source = self._prepared(threshold.value_expr or threshold.operand)

        def chunks() -> Iterator[list[Series]]:
            points, limit = 0, self.engine.limits.tune_points
            for chunk in self.engine.chunks(
                source.expr, self.grid, lambda n: self.engine.progress(n * _FETCHING)
            ):
                points += sum(int(s.ticks[-1] - s.ticks[0]) + 1 for s in chunk if len(s.ticks))
                if points > limit:
                    raise InputError(
                        f"tuning would hold more than the limit of {limit:,} values; narrow the "
                        "expression or the range, or raise --step or limits.tune_points"
                    )
                yield chunk

        return Values.collect(source, chunks(), self._value_series)

    def _thresholds(self, part: Part | None) -> Sequence[float | None]:
        """The automatic ones come from that part's values alone. None is all of the history."""
        threshold = self.target.threshold
        if threshold is None or self.values is None or self.options.thresholds:
            return self.options.thresholds or [None]
        seen = self.values.flat
        if part is not None:
            label, labels = self.options.group_by, self.ground.label_sets.labels
            groups = {labels[number].get(label) for number in np.flatnonzero(part.series).tolist()}
            series = ints(
                [
                    n
                    for n, own in enumerate(self._value_series.labels)
                    if part.groups is None or own.get(label) in groups
                ]
            )
            grid = self.grid.between(part.window.start, part.window.end)
            seen = seen[self.values.where(Runs.throughout(series, grid))]
        return list(dict.fromkeys([threshold.value, *round_thresholds(seen, threshold.rises)]))

    def _candidates(self, thresholds: Sequence[float | None]) -> list[Candidate]:
        options, current = self.options, self.target.current
        holds = options.hold or [
            current.hold,
            *(h for h in _HOLDS if h == 0 or h >= self.grid.step),
        ]
        keeps = options.keep_firing_for or [current.keep_firing_for]
        self._limit(len(thresholds) * len(holds) * len(keeps))
        grid = dict.fromkeys(Candidate(*values) for values in product(thresholds, holds, keeps))
        return list(grid) if current in grid else [current, *grid]

    def _limit(self, candidates: int) -> None:
        if candidates > (limit := self.engine.limits.tune_candidates):
            raise InputError(
                f"{candidates:,} candidates pass the limit of {limit:,}; try fewer "
                "values, or raise limits.tune_candidates"
            )

    def _ensure_runs(self, wanted: Sequence[float | None]) -> None:
        threshold = self.target.threshold
        new = [value for value in dict.fromkeys(wanted) if value not in self._runs]
        if threshold and threshold.value_expr and self.values is not None:
            for value in filter(lambda value: value is not None, new):
                self._runs[value] = self.values.runs(
                    threshold, value or 0.0, self._numbering.labels, self.grid
                )
            return
        if len(self._runs) + len(new) > _MAX_QUERIES:
            raise InputError(
                f"this rule needs a query per threshold; give at most {_MAX_QUERIES} --thresholds"
            )
        for value in new:
            rule = (
                self.rule
                if threshold is None or value is None
                else self._prepared(threshold.with_value(value))
            )
            self._runs[value] = self.engine.fire(rule, self.window, numbering=self._numbering).runs

    def _split(self) -> list[Fold]:
        options = self.options
        if options.split == "time":
            folds = time_folds(self.ground, options.folds or _TIME_FOLDS)
            if len(folds) < (options.folds or 0):
                self.notes.append(f"the incidents allow only {len(folds)} folds")
        else:
            folds = group_folds(self.ground, options.group_by, options.split, options.folds)
        if any(fold.overlap for fold in folds):
            raise InputError(
                "a fold's two sides overlap, so its score would flatter; try another --split"
            )
        return folds

    def _try(self, thresholds: Sequence[float | None], part: Part) -> dict[Candidate, Trial]:
        trials, candidates = {}, self._candidates(thresholds)
        for number, candidate in enumerate(candidates):
            trials[candidate] = self.sweep.trial(candidate, part)
            if number % 50 == 0:
                share = (self._done + number / len(candidates)) / (len(self.folds) + 1)
                self.engine.progress(_FETCHING + (1 - _FETCHING) * share)
        self._done += 1
        return trials

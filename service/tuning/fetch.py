"""The second step of a tuning, and the only one that asks the history anything."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from alertscore.core.errors import InputError
from alertscore.core.replay.firing import Numbering, Stretches
from alertscore.core.replay.grid import Series
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.tuning.curves import Curves
from alertscore.core.tuning.splits import Fold, LabelledHistory, Part, group_folds, time_folds
from alertscore.core.tuning.sweep import Candidate, Sweep
from alertscore.core.tuning.values import Values, round_thresholds
from alertscore.service.replay.engine import Engine, Progress
from alertscore.service.tuning.plan import Plan

_TIME_FOLDS = 4
_MAX_QUERIES = 200

Thresholds = Sequence[float | None]


@dataclass(frozen=True)
class Fetched:
    """All that it takes to score any candidate on any part of the history."""

    sweep: Sweep
    history: LabelledHistory
    folds: list[Fold]
    candidates: list[Candidate]  # for all of the history
    fold_candidates: list[list[Candidate]]  # each chosen without seeing that fold's test part
    curves: Curves | None


def fetch(plan: Plan, engine: Engine, progress: Progress) -> Fetched:
    reader, name = _Reader(plan, engine), plan.rule.name
    reader.read_values(progress)
    candidates = reader.candidates()
    others = [engine.fire(rule, plan.window, numbering=reader.series) for rule in plan.namesakes]
    if not reader.series.labels:
        engine.require_metrics([engine.fire(plan.rule, plan.window)], plan.notes)
    # A fold's thresholds may bring out series not seen yet, which then need a group too.
    while True:
        label_sets = LabelSets(reader.series.labels[:], name)
        history = LabelledHistory(label_sets, plan.expectations, plan.window, name)
        folds = _split(plan, history)
        fold_candidates = [reader.candidates(fold.train) for fold in folds]
        if len(reader.series.labels) == len(label_sets):
            break
    namesakes = [(other.rule, other.grid, other.stretches) for other in others]
    sweep = Sweep(plan.rule, plan.grid, label_sets, lru_cache(8)(reader.stretches), namesakes)
    return Fetched(sweep, history, folds, candidates, fold_candidates, reader.curves(history))


def prepared(plan: Plan, engine: Engine, expr: str) -> Rule:
    """The target with another expression, reading only series that have history."""
    return engine.prepare(replace(plan.target.rule, expr=expr), plan.recordings, plan.notes)


class _Reader:
    def __init__(self, plan: Plan, engine: Engine) -> None:
        self._plan, self._engine, self._threshold = plan, engine, plan.target.threshold
        self.series = Numbering()
        # Unless the comparison decides the rule, the compared series are not its alerts' series.
        self._decides = bool(
            self._threshold and self._threshold.value_expr and not plan.rule.value_limits
        )
        self._compared = self.series if self._decides else Numbering()
        self._values: Values | None = None
        self._readers: dict[str, Callable[[], Stretches]] = {}

    def stretches(self, expr: str) -> Stretches:
        """Worked out when asked for, since those of every threshold may not fit in memory."""
        return self._readers[expr]()

    def read_values(self, progress: Progress) -> None:
        if (threshold := self._threshold) is not None:
            source = prepared(self._plan, self._engine, threshold.value_expr or threshold.operand)
            self._values = Values.collect(source, self._chunks(source, progress), self._compared)

    def candidates(self, part: Part | None = None) -> list[Candidate]:
        """Those that a part's values suggest, with their stretches read. None is all of it."""
        candidates = self._plan.candidates(self._thresholds(part))
        self._read({c.expr: c.threshold for c in candidates if c.expr not in self._readers})
        return candidates

    def curves(self, history: LabelledHistory) -> Curves | None:
        plan, values = self._plan, self._values
        if values is None or self._threshold is None:
            return None
        if not self._decides:
            label_sets = LabelSets(self._compared.labels, plan.rule.name)
            history = LabelledHistory(label_sets, plan.expectations, plan.window, plan.rule.name)
        present, sign = ~np.isnan(values.flat), 1 if self._threshold.rises else -1
        positive = values.where(history.positive_stretches(plan.grid))
        negatives = (piece * sign for piece in values.pieces(present & ~positive))
        return Curves.of_pieces(values.flat[present & positive] * sign, negatives)

    def _chunks(self, source: Rule, progress: Progress) -> Iterator[list[Series]]:
        points, limit = 0, self._engine.limits.tune_points
        for chunk in self._engine.chunks(source.expr, self._plan.grid, progress):
            points += sum(int(s.ticks[-1] - s.ticks[0]) + 1 for s in chunk if len(s.ticks))
            if points > limit:
                raise InputError(
                    f"tuning would hold more than the limit of {limit:,} values; narrow the "
                    "expression or the range, or raise --step or limits.tune_points"
                )
            yield chunk

    def _thresholds(self, part: Part | None) -> Thresholds:
        threshold, options = self._threshold, self._plan.options
        if threshold is None or self._values is None or options.thresholds:
            return options.thresholds or [None]
        wanted = None
        if part is not None:
            label, labels = options.group_by, self.series.labels
            groups = {labels[number].get(label) for number in np.flatnonzero(part.series).tolist()}
            inside = [
                part.groups is None or own.get(label) in groups for own in self._compared.labels
            ]
            grid = self._plan.grid.between(part.window.start, part.window.end)
            wanted = self._values.where(Stretches.throughout(np.flatnonzero(inside), grid))
        seen = self._values.pieces(wanted)
        return list(dict.fromkeys([threshold.value, *round_thresholds(seen, threshold.rises)]))

    def _read(self, wanted: dict[str, float | None]) -> None:
        plan, threshold, values = self._plan, self._threshold, self._values
        if not self._decides and len(self._readers) + len(wanted) > _MAX_QUERIES:
            raise InputError(
                f"this rule needs a query per threshold; give at most {_MAX_QUERIES} --thresholds"
            )
        for expr, value in wanted.items():
            if self._decides and threshold and values and value is not None:
                read = partial(values.stretches, threshold, value, self.series.labels, plan.grid)
            else:
                rule = prepared(plan, self._engine, expr)
                fired = self._engine.fire(rule, plan.window, numbering=self.series)
                read = partial(replace, fired.stretches)
            self._readers[expr] = read


def _split(plan: Plan, history: LabelledHistory) -> list[Fold]:
    options = plan.options
    if options.split == "time":
        folds = time_folds(history, options.folds or _TIME_FOLDS)
        if len(folds) < (options.folds or 0):
            plan.notes.append(f"the incidents allow only {len(folds)} folds")
    else:
        folds = group_folds(history, options.group_by, options.split, options.folds)
    if any(fold.overlap for fold in folds):
        raise InputError(
            "a fold's two sides overlap, so its score would flatter; try another --split"
        )
    return folds

"""The second step of a tuning: asking the history for the values that the rule compares."""

import numpy as np
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.evaluate.curves import Curves
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches, fire
from alertscore.core.promql.threshold import Threshold
from alertscore.core.scoring.join import LabelSets
from alertscore.core.search.edits import Edit
from alertscore.core.search.heuristics import TIME_FOLDS
from alertscore.core.search.splits import Fold, LabelledHistory, Part, group_folds, time_folds
from alertscore.core.search.sweep import Sweep
from alertscore.core.search.values import round_thresholds
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import Engine
from alertscore.service.search.signal import FetchedSignal
from alertscore.service.tuning.plan import Plan

_SAMPLED_FROM, _SAMPLE = 1_000_000, 100_000  # series × steps


class TuningData(Struct, frozen=True):
    """All that it takes to score any candidate on any part of the history."""

    sweep: Sweep
    history: LabelledHistory
    folds: list[Fold]
    candidates: list[Edit]  # for all of the history
    fold_candidates: list[list[Edit]]  # each chosen without seeing that fold's test part
    sample: Grid | None  # the thinned grid that stands for all values, if only some were fetched
    signal: FetchedSignal


def fetch(plan: Plan, engine: Engine, progress: Progress) -> TuningData:
    signal = FetchedSignal(engine, plan.target.rule, plan.recordings, plan.window, plan.notes)
    sample, name = _sample_grid(plan, signal), plan.rule.name
    for done, shape in enumerate(plan.shapes):
        if shape.name or sample is None:
            signal.values(shape.threshold, None, share_of(progress, done, len(plan.shapes)))
    candidates = _candidates(plan, signal, None)
    others = [engine.trace(rule, plan.window, numbering=signal.series) for rule in plan.namesakes]
    if sample:
        _fetch_sample(plan, signal, sample)
    if not signal.series.labels:
        coverage.require_metrics(engine, [engine.trace(plan.rule, plan.window)], plan.notes)
    # A fold's thresholds may bring out series not seen yet, which then need a group too.
    while True:
        label_sets = signal.label_sets
        history = LabelledHistory(label_sets, plan.expectations, plan.window, name)
        folds = _split(plan, history)
        fold_candidates = [_candidates(plan, signal, f.train) for f in folds]
        if len(signal.series.labels) == len(label_sets):
            break
    namesakes = [
        (each.grid, fire(each.stretches, each.grid, r.hold, r.keep_firing_for, r.limit))
        for each, r in zip(others, plan.namesakes, strict=True)
    ]
    sweep = Sweep(signal, namesakes)
    return TuningData(sweep, history, folds, candidates, fold_candidates, sample, signal)


def _sample_grid(plan: Plan, signal: FetchedSignal) -> Grid | None:
    """A thinned grid for a large rule's curves, or None if all its values are fetched."""
    threshold, grid = plan.target.threshold, plan.grid
    if not (threshold and plan.options.thresholds and signal.decides(threshold)):
        return None
    middle = (grid.first + grid.last) // 2
    size = len(grid) * len(signal.values(threshold, grid.cut(middle, middle)).series)
    if size < _SAMPLED_FROM:
        return None
    return signal.thinned(size // _SAMPLE)


def _fetch_sample(plan: Plan, signal: FetchedSignal, sample: Grid) -> None:
    """Fetch the values on the thinned grid, in the background where that is safe.

    The folds need only its series, so it is safe if those are the same at both ends of the range.
    """
    threshold, grid = plan.shapes[0].threshold, plan.grid
    ends = [signal.values(threshold, grid.cut(tick, tick)) for tick in (grid.first, grid.last)]
    if all(len(values.series) == len(signal.series.labels) for values in ends):
        signal.read_ahead(threshold, sample)
    else:
        signal.values(threshold, sample)


def _candidates(plan: Plan, signal: FetchedSignal, part: Part | None) -> list[Edit]:
    """The candidates that a part's values suggest, or the whole history's, ready to be scored."""
    numbers = [list(s.values) or _suggested(plan, signal, s.threshold, part) for s in plan.shapes]
    pairs = list(zip(plan.shapes, numbers, strict=True))
    candidates = plan.candidates([(shape, number) for shape, values in pairs for number in values])
    for shape, values in pairs:
        signal.fetch(shape.threshold, [*values, shape.threshold.value])
    signal.holds(plan.target.rule.expr)
    return candidates


def _suggested(
    plan: Plan, signal: FetchedSignal, threshold: Threshold, part: Part | None
) -> list[float]:
    values, wanted = signal.values(threshold), None
    if part is not None:
        label, labels = plan.options.group_by, signal.series.labels
        groups = {labels[number].get(label) for number in np.flatnonzero(part.series).tolist()}
        compared = signal.compared(threshold).labels
        inside = [part.groups is None or series.get(label) in groups for series in compared]
        grid = plan.grid.between(part.window.start, part.window.end)
        wanted = values.where(Stretches.throughout(np.flatnonzero(inside), grid))
    numbers = round_thresholds(values.pieces(wanted), threshold.rises)
    return list(dict.fromkeys([threshold.value, *numbers]))


def curves_of(plan: Plan, fetched: TuningData) -> Curves | None:
    """The precision-recall and ROC curves of the compared value. None if there is none."""
    signal, history, sample = fetched.signal, fetched.history, fetched.sample
    if (threshold := plan.target.threshold) is None:
        return None
    values = signal.values(threshold, sample)
    if sample or not signal.decides(threshold):
        label_sets = LabelSets(signal.compared(threshold).labels, plan.rule.name)
        history = LabelledHistory(label_sets, plan.expectations, plan.window, plan.rule.name)
    present, sign = ~np.isnan(values.flat), threshold.sign
    positive = values.where(history.positive_stretches(sample or plan.grid))
    negatives = (piece * sign for piece in values.pieces(present & ~positive))
    return Curves.of_pieces(values.flat[present & positive] * sign, negatives)


def _split(plan: Plan, history: LabelledHistory) -> list[Fold]:
    options = plan.options
    if options.split == "time":
        folds = time_folds(history, options.folds or TIME_FOLDS)
        if len(folds) < (options.folds or 0):
            plan.notes.append(f"the incidents allow only {len(folds)} folds")
    else:
        folds = group_folds(history, options.group_by, options.split, options.folds)
    if any(fold.overlap for fold in folds):
        raise InputError(
            "a fold's two sides overlap, so its score would flatter; try another --split"
        )
    return folds

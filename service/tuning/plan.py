"""Preparing a tuning: what is tuned, against which incidents, and the values that it compares."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from itertools import product, starmap

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError, suggest
from alertscore.core.evaluate.curves import Curves
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches, fire
from alertscore.core.promql.threshold import Threshold, find_thresholds
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.search.edits import Condition, Edit, Limit
from alertscore.core.search.heuristics import HOLDS, TIME_FOLDS
from alertscore.core.search.shapes import Shape, shapes_of
from alertscore.core.search.splits import Fold, LabelledHistory, Part, group_folds, time_folds
from alertscore.core.search.sweep import Sweep
from alertscore.core.search.values import round_thresholds
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import Engine, prepare
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest, require_rule
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.scores.rule_result import NO_COVERS, circular_notes
from alertscore.service.search.signal import FetchedSignal
from alertscore.service.tuning.options import TuneOptions

_SAMPLED_FROM, _SAMPLE = 1_000_000, 100_000  # series × steps


class Target(Struct, frozen=True):
    """The rule as it is written, and the number in it to tune."""

    rule: Rule
    threshold: Threshold | None

    @property
    def current(self) -> Edit:
        if self.threshold is None:
            return Edit.none(self.rule)
        limit = Limit(self.threshold, self.threshold.value)
        return Edit((limit,), self.rule.hold, self.rule.keep_firing_for)


class Plan(Struct, frozen=True, dict=True):
    target: Target
    options: TuneOptions
    rule: Rule  # the target, prepared for the history
    namesakes: list[Rule]  # also prepared; their alerts are scored with it, and they are not tuned
    recordings: list[Rule]
    siblings: list[Rule]  # the namesakes, as they are written
    expectations: Expectations
    window: Window
    grid: Grid
    most_candidates: int
    today: date
    notes: list[str]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The forms of the comparison to try, starting with the one that is written."""
        threshold, span = self.target.threshold, self.window.end - self.window.start
        if threshold is None:
            return []
        others = shapes_of(threshold, self.options.shapes, self.grid.step, span)
        return [Shape("", threshold, tuple(self.options.thresholds)), *others]

    def candidates(self, thresholds: Sequence[tuple[Shape, float]]) -> list[Edit]:
        """Every threshold with every `for` and `keep_firing_for`, and the current rule."""
        options, current = self.options, self.target.current
        holds = options.hold or [
            current.hold,
            *(h for h in HOLDS if h == 0 or h >= self.grid.step),
        ]
        keeps = options.keep_firing_for or [current.keep_firing_for]
        limits = [(Limit(shape.threshold, value, shape.name),) for shape, value in thresholds]
        forms: Sequence[tuple[Condition, ...]] = limits or [current.conditions]
        if (size := len(forms) * len(holds) * len(keeps)) > self.most_candidates:
            raise InputError(
                f"{size:,} candidates exceed the limit of {self.most_candidates:,}; try fewer "
                "values, or raise limits.tune_candidates"
            )
        grid = dict.fromkeys(starmap(Edit, product(forms, holds, keeps)))
        return list(grid) if current in grid else [current, *grid]


def make_plan(rules: Sequence[Rule], name: str | None, options: TuneOptions, run: Run) -> Plan:
    engine, scorer = run.require_engine("tuning"), run.scorer
    named = by_name(rules)
    if name is None and len(named) != 1:
        raise InputError(f"say which rule to tune with --rule; {suggest('', named)}")
    name = name or next(iter(named))
    require_rule(name, named)
    notes = circular_notes(scorer.config, named[name])
    target = find_target(named[name], options.pick, notes)
    _require_tunable(target, options)
    recordings = [rule for rule in rules if rule.records]
    siblings = [rule for rule in named[name] if rule is not target.rule]
    rule = prepare(engine, target.rule, recordings, notes)
    namesakes = [prepare(engine, sibling, recordings, notes) for sibling in siblings]
    window = coverage.available(engine, [rule, *namesakes], notes)
    expectations = expectations_of(run.scorer_until(window.end), name, named[name])
    expectations = _judging_every_alert(expectations)
    if expectations.linker.infers:
        request = ReplayRequest.unchanged(rules, [name])
        (current,) = run_replay(request, replace(run, snapshots=None)).rules
        if current.candidate.in_range:
            expectations = _judging_every_alert(current.candidate.in_range.expectations)
        notes.append(
            "the rule is judged on the incidents that it caught, or is assumed to have missed"
        )
    elif expectations.settings.covers is None and expectations.record.unassigned.any():
        notes.append(NO_COVERS)
    plan = Plan(
        target=target,
        options=options,
        rule=rule,
        namesakes=namesakes,
        recordings=recordings,
        siblings=siblings,
        expectations=expectations,
        window=window,
        grid=engine.grid(rule, window),
        most_candidates=engine.limits.tune_candidates,
        today=run.today,
        notes=notes,
    )
    # Too many are refused before any fetch.
    plan.candidates([(shape, value) for shape in plan.shapes for value in shape.values])
    return plan


def _require_tunable(target: Target, options: TuneOptions) -> None:
    name = target.rule.name
    if options.thresholds and target.threshold is None:
        raise InputError(
            f"{name} compares with no number by <, <=, > or >=, so only its durations can be tuned"
        )
    if options.shapes and target.rule.grafana:
        raise InputError(f"{name} is managed by Grafana, so only its numbers can be tuned")
    if options.shapes and not (target.threshold and target.threshold.value_expr):
        raise InputError(f"--shapes needs a comparison by <, <=, > or >= that decides {name}")


def find_target(rules: Sequence[Rule], pick: int | None, notes: list[str]) -> Target:
    """Choose the rule and the threshold to tune: by `pick`, or the only obvious one."""
    targets = []
    for rule in rules:
        numbers = [Target(rule, t) for t in find_thresholds(rule.expr) if t.is_inequality]
        targets += numbers or [Target(rule, None)]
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


def _judging_every_alert(expectations: Expectations) -> Expectations:
    """Count what matches nothing as false, or firing more would always win."""
    settings = expectations.settings
    unjudged = settings.unmatched == "auto" and not len(expectations.record.incidents)
    if settings.unmatched == "unreviewed" or (unjudged and expectations.implied):
        raise InputError(
            "alerts that match nothing are unreviewed here, so firing more would always win; "
            "record an incident, or set scoring.unmatched to false_alarm"
        )
    if expectations.linker.infers and not unjudged:  # only the live rule's own questions stay open
        return expectations
    return replace(expectations, settings=replace(settings, unmatched="false_alarm"))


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

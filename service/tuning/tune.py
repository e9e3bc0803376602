"""A tuning from start to finish: plan, fetch, sweep, validate and recommend."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from alertscore.core.errors import InputError
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.figures import ratio
from alertscore.core.tuning.objectives import Objective
from alertscore.core.tuning.splits import Part
from alertscore.core.tuning.sweep import Candidate, Trial, choose
from alertscore.core.tuning.validation import decide, gain_interval, hold_out
from alertscore.core.wording import some
from alertscore.service.errors import SourceError
from alertscore.service.formats.rule_edits import rewrite
from alertscore.service.formats.rule_files import RuleEntry
from alertscore.service.history.past import Past
from alertscore.service.progress import Progress
from alertscore.service.replay import diagnostics
from alertscore.service.replay.cases import CaseReplayer
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.replay.results import Replayed, RuleReplay
from alertscore.service.scores.scorer import Scorer
from alertscore.service.tuning.fetch import Fetched, fetch
from alertscore.service.tuning.options import TuneOptions
from alertscore.service.tuning.plan import Plan, make_plan
from alertscore.service.tuning.results import (
    FoldResult,
    FoldSide,
    Recommendation,
    TuningResult,
    Validation,
)

_FETCHING = 0.6  # of the progress bar


@dataclass(frozen=True, kw_only=True)
class TuningRequest:
    rules: Sequence[Rule]
    rule: str | None = None  # needed if they have several names
    entries: Sequence[RuleEntry] = ()  # where they are written, if in a file
    options: TuneOptions = field(default_factory=TuneOptions)
    range: Range = field(default_factory=Range)
    chart: bool = False


@dataclass(frozen=True, slots=True)
class Swept:
    trials: dict[Candidate, Trial]  # on all of the history
    best: Candidate
    chosen: list[Candidate]  # on each fold's training part


def run_tuning(
    request: TuningRequest, past: Past, scorer: Scorer, progress: Progress = lambda _: None
) -> TuningResult:
    history = past.unbroken("tuning")
    engine, objective = Engine(history, scorer, request.range), request.options.objective
    plan = make_plan(request.rules, request.rule, request.options, engine, scorer)
    fetched = fetch(plan, engine, lambda share: progress(share * _FETCHING))
    swept = sweep(fetched, objective, lambda share: progress(_FETCHING + (1 - _FETCHING) * share))
    validation = validate(plan, fetched, swept)
    recommendation = recommend(plan, fetched, swept, validation, request.entries)
    kept = past.snapshots and CaseReplayer(past.snapshots, scorer, request.range, plan.window)
    on_snapshots = _on_snapshots(plan, fetched, swept.best, kept) if kept else None
    if (
        on_snapshots
        and (lost := on_snapshots.lost_on_snapshots)
        and recommendation.action == "change"
    ):
        names = some([f'"{case.incident.name}"' for case in lost], 3)
        reason = f"the best candidate would no longer catch {names}, kept in snapshots"
        recommendation = replace(recommendation, action="keep", reason=reason)
    return TuningResult(
        on_snapshots=on_snapshots,
        target=plan.target,
        window=plan.window,
        objective=objective,
        split=request.options.split,
        trials=swept.trials,
        best=swept.best,
        never_fires=fetched.sweep.constant(False, fetched.history.whole),
        always_fires=fetched.sweep.constant(True, fetched.history.whole),
        validation=validation,
        recommendation=recommendation,
        curves=fetched.curves,
        curves_step=fetched.curves_step,
        timeline=_timeline(plan, engine, fetched, swept.best) if request.chart else None,
        notes=list(dict.fromkeys(plan.notes)),
    )


def sweep(fetched: Fetched, objective: Objective, progress: Progress) -> Swept:
    """Score every candidate on the whole history, and on each fold's training part."""
    parts = [fetched.history.whole, *(fold.train for fold in fetched.folds)]
    grids = [fetched.candidates, *fetched.fold_candidates]
    results: list[dict[Candidate, Trial]] = [{} for _ in parts]
    for done, (part, grid) in enumerate(zip(parts, grids, strict=True)):
        for number, candidate in enumerate(grid):
            results[done][candidate] = fetched.sweep.trial(candidate, part)
            if number % 50 == 0:
                progress((done + number / len(grid)) / len(parts))
    best, *chosen = (choose(trials, objective) for trials in results)
    return Swept(results[0], best, chosen)


def validate(plan: Plan, fetched: Fetched, swept: Swept) -> Validation:
    """Score each fold's choice, and the current rule, on the part that the choice never saw."""
    objective, folds = plan.options.objective, fetched.folds

    def side(part: Part) -> FoldSide:
        grid = plan.grid.between(part.window.start, part.window.end)
        during, size = fetched.history.positive_stretches(grid), int(part.series.sum()) * len(grid)
        positive = int((during.after - during.first)[part.series[during.series]].sum())
        return FoldSide(part.window, size, part.groups, len(part.incidents), ratio(positive, size))

    results = [
        FoldResult(
            side(fold.train), side(fold.test), fold.overlap, c, fetched.sweep.trial(c, fold.test)
        )
        for fold, c in zip(folds, swept.chosen, strict=True)
    ]
    tuned = hold_out(fetched.sweep, folds, swept.chosen, objective)
    current = hold_out(fetched.sweep, folds, [plan.target.current] * len(folds), objective)
    return Validation(results, tuned, current, gain_interval(tuned, current, objective))


def recommend(
    plan: Plan, fetched: Fetched, swept: Swept, validation: Validation, entries: Sequence[RuleEntry]
) -> Recommendation:
    target, best, trials = plan.target, swept.best, swept.trials
    differs = best != target.current
    action, reason = decide(
        fetched.sweep,
        fetched.folds,
        swept.chosen,
        validation.tuned,
        validation.current,
        plan.options.objective,
        trials[best] if differs else None,
    )
    tied = [c for c, trial in trials.items() if (trial.sums == trials[best].sums).all()]
    if len(tied) > 1:
        values = sorted(
            c.threshold for c in tied if c.threshold is not None and c.shape == best.shape
        )
        among = f", with thresholds from {values[0]:g} to {values[-1]:g}" if values else ""
        plan.notes.append(
            f"{len(tied)} candidates tie for best{among}; the data cannot tell them apart"
        )
    edit = None
    for entry in (entry for entry in entries if differs and entry.rule is target.rule):
        try:
            edit = entry.document, rewrite(entry.document, [(entry, best.applied_to(entry.rule))])
        except InputError as error:
            plan.notes.append(str(error))
    rules = [best.applied_to(target.rule), *plan.siblings]
    rules += recording.read_by(rules, plan.recordings)
    return Recommendation(action, reason, best.applied_to(target.rule), rules, edit)


def _on_snapshots(
    plan: Plan, fetched: Fetched, best: Candidate, replayer: CaseReplayer
) -> RuleReplay | None:
    name, whole = plan.rule.name, fetched.history.whole
    try:
        new, old = (
            replayer.replay(
                name,
                [candidate.applied_to(plan.target.rule), *plan.siblings],
                plan.recordings,
                plan.expectations,
                fetched.sweep.alerts(candidate, whole),
            )
            for candidate in (best, plan.target.current)
        )
    except (InputError, SourceError) as error:
        plan.notes.append(f"it was not tried on the snapshots: {error}")
        return None
    return RuleReplay(name, on_snapshots=new, baseline_on_snapshots=old)


def _timeline(plan: Plan, engine: Engine, fetched: Fetched, best: Candidate) -> RuleReplay:
    whole = fetched.history.whole
    threshold = next((shape.threshold for shape in plan.shapes if shape.name == best.shape), None)
    new, old = (
        Replayed.of(fetched.sweep.judge(c, whole), whole.window)
        for c in (best, plan.target.current)
    )
    timeline = RuleReplay(plan.rule.name, candidate=new, baseline=old, charted=True)
    if threshold is not None and best.threshold is not None:
        source = fetched.signals.prepared(threshold.value_expr or threshold.operand)
        drawn = replace(threshold, value=best.threshold, value_expr=source.expr)
        timeline.chart = diagnostics.chart(engine, drawn, plan.grid)
    return timeline

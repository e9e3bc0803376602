"""A tuning from start to finish: plan, fetch, sweep, validate, recommend and write."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.gate.check import Policy
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.figures import ratio
from alertscore.core.search.edits import Edit
from alertscore.core.search.heuristics import FEWEST_HABIT_DAYS
from alertscore.core.search.splits import Part
from alertscore.core.search.sweep import Objective, Tally, choose
from alertscore.core.search.validation import decide, gain_interval, hold_out
from alertscore.core.times import DAY
from alertscore.core.wording import some
from alertscore.service.formats.file_edits import write_back
from alertscore.service.formats.rules.rule_comments import change_comment
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.rule_files import RuleEntry
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.default_matching import with_default_matching
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.replay.run import Run
from alertscore.service.search.protection import Protection
from alertscore.service.search.signal import FetchedSignal
from alertscore.service.tuning.options import TuneOptions
from alertscore.service.tuning.plan import Plan, Target, TuningData, curves_of, fetch, make_plan
from alertscore.service.tuning.result import (
    FoldResult,
    FoldSide,
    Recommendation,
    TuningResult,
    Validation,
)
from alertscore.service.tuning.tuning_text import losses

_FETCHING = 0.6  # of the progress bar

WriteOutcome = Literal["written", "no_change", "unsafe", "unwritable"]


class TuningRequest(Struct, frozen=True, kw_only=True):
    rules: Sequence[Rule]
    rule: str | None = None  # needed if they have several names
    entries: Sequence[RuleEntry] = ()  # where they are written, if in a file
    options: TuneOptions = field(default_factory=TuneOptions)
    chart: bool = False
    check: bool = False  # put the best through the whole gate, with drills, recommended or not


class SweepResult(Struct, frozen=True):
    tallies: dict[Edit, Tally]  # on all of the history
    best: Edit
    chosen: list[Edit]  # on each fold's training part


def run_tuning(
    request: TuningRequest, run: Run, progress: Progress = lambda _: None
) -> TuningResult:
    run = with_default_matching(run, ReplayRequest(rules=request.rules))
    engine, objective = run.require_engine("tuning"), request.options.objective
    plan = make_plan(request.rules, request.rule, request.options, run)
    fetched = fetch(plan, engine, share_of(progress, 0, 1, _FETCHING))
    swept = sweep(fetched, objective, share_of(progress, _FETCHING, 1, 1 - _FETCHING))
    validation = validate(plan, fetched, swept)
    recommendation = recommend(plan, fetched, swept, validation, request.entries)
    curves = curves_of(plan, fetched)
    replay = None
    if recommendation.action == "change" or request.check or request.chart or run.snapshots:
        replay = _replay_best(request, run, plan, swept.best, fetched.signal)
        recommendation = _withdrawn_if_snapshots_lost(recommendation, replay)
    return TuningResult(
        replay=replay,
        target=plan.target,
        window=plan.window,
        objective=objective,
        split=request.options.split,
        tallies=swept.tallies,
        best=swept.best,
        never_fires=fetched.sweep.constant(False, fetched.history.whole),
        always_fires=fetched.sweep.constant(True, fetched.history.whole),
        validation=validation,
        recommendation=recommendation,
        curves=curves,
        curves_step=fetched.sample.step if fetched.sample else None,
        notes=list(dict.fromkeys(plan.notes)),
    )


def sweep(fetched: TuningData, objective: Objective, progress: Progress) -> SweepResult:
    """Score every candidate on the whole history, and on each fold's training part."""
    parts = [fetched.history.whole, *(fold.train for fold in fetched.folds)]
    grids = [fetched.candidates, *fetched.fold_candidates]
    results: list[dict[Edit, Tally]] = [{} for _ in parts]
    offered = [set(grid) for grid in grids]
    edits = list(dict.fromkeys(edit for grid in grids for edit in grid))
    for done, edit in enumerate(edits):
        for part, candidates, tallies in zip(parts, offered, results, strict=True):
            if edit in candidates:
                tallies[edit] = fetched.sweep.tally(edit, part)
        if done % 20 == 0:
            progress(done / len(edits))
    # Ties go to the earlier candidate of each part's own list.
    results = [
        {edit: tallied[edit] for edit in grid} for tallied, grid in zip(results, grids, strict=True)
    ]
    best, *chosen = (choose(tallies, objective) for tallies in results)
    return SweepResult(results[0], best, chosen)


def validate(plan: Plan, fetched: TuningData, swept: SweepResult) -> Validation:
    """Score each fold's choice, and the current rule, on the part that the choice never saw."""
    objective, folds = plan.options.objective, fetched.folds

    def side(part: Part) -> FoldSide:
        grid = plan.grid.between(part.window.start, part.window.end)
        during, size = fetched.history.positive_stretches(grid), int(part.series.sum()) * len(grid)
        positive = int((during.after - during.first)[part.series[during.series]].sum())
        return FoldSide(part.window, size, part.groups, len(part.incidents), ratio(positive, size))

    results = [
        FoldResult(
            side(fold.train), side(fold.test), fold.overlap, c, fetched.sweep.tally(c, fold.test)
        )
        for fold, c in zip(folds, swept.chosen, strict=True)
    ]
    tuned = hold_out(fetched.sweep, folds, swept.chosen, objective)
    current = hold_out(fetched.sweep, folds, [plan.target.current] * len(folds), objective)
    return Validation(results, tuned, current, gain_interval(tuned, current, objective))


def recommend(
    plan: Plan,
    fetched: TuningData,
    swept: SweepResult,
    validation: Validation,
    entries: Sequence[RuleEntry],
) -> Recommendation:
    target, best, tallies = plan.target, swept.best, swept.tallies
    differs = best != target.current
    action, reason = decide(
        fetched.sweep,
        fetched.folds,
        swept.chosen,
        validation.tuned,
        validation.current,
        plan.options.objective,
        tallies[best] if differs else None,
    )
    if note := _equal_candidates_note(swept):
        plan.notes.append(note)
    (new,) = best.applied_to(target.rule)
    edit = None
    entry = next((entry for entry in entries if entry.rule is target.rule), None)
    if entry and differs:
        try:
            comment = change_comment("Tuned", plan.today, target.rule, [new], _gain(swept, target))
            edit = entry.document, rewrite(entry.document, [Rewrite(entry, [new], [comment])])
        except InputError as error:
            plan.notes.append(str(error))
    rules = [new, *plan.siblings]
    rules += recording.read_by(rules, plan.recordings)
    return Recommendation(action, reason, new, rules, edit)


def _equal_candidates_note(swept: SweepResult) -> str | None:
    """Say how many candidates score exactly as the best does. `choose` also counts near ties."""
    best, tallies = swept.best, swept.tallies
    equal = [edit for edit, tally in tallies.items() if (tally.sums == tallies[best].sums).all()]
    events = tallies[best].counts.events
    if len(equal) == 1 or not events.incidents:  # with no incident, none is shown
        return None
    shape = best.limit.shape if best.limit else ""
    values = [edit.limit.value for edit in equal if edit.limit and edit.limit.shape == shape]
    among = f", with thresholds from {min(values):g} to {max(values):g}" if values else ""
    return f"{len(equal)} candidates share the best one's counts and false pages{among}"


def _gain(swept: SweepResult, target: Target) -> str:
    old, new = (swept.tallies[edit].counts.events for edit in (target.current, swept.best))
    false_alarms = f"false alarms went from {old.fp} to {new.fp}"
    return f"in replay, {false_alarms}, and catches from {old.tp} to {new.tp}"


def _replay_best(
    request: TuningRequest, run: Run, plan: Plan, best: Edit, signal: FetchedSignal
) -> Replay:
    """Replay the best candidate against the current rule, and check it as advice is checked."""
    old = plan.target.rule
    same = ReplayRequest.unchanged(request.rules, [old.name])
    for condition in (*plan.target.current.conditions, *best.conditions):
        signal.share(condition)
    today = run_replay(same, replace(run, snapshots=None) if run.snapshots else run)
    protected = {}
    if plan.window.end - plan.window.start < FEWEST_HABIT_DAYS * DAY:
        plan.notes.insert(
            0, "the history is too short to show habits, so only the logged incidents were checked"
        )
    elif in_range := today.rules[0].candidate.in_range:
        protected[old.name] = Protection(
            run, old, request.rules, in_range, today.uncaught, signal
        ).protected
    asked = ReplayRequest(
        protected=protected,
        rules=[best.applied_to(old)[0] if rule is old else rule for rule in request.rules],
        baseline=request.rules,
        only=[old.name],
        policy=Policy(no_regressions=True),
        drills=request.check,
        chart=request.chart,
        explain=False,
    )
    replay = run_replay(asked, run)
    if problem := replay.rules[0].candidate.problem:
        plan.notes.append(f"the best candidate {problem.reason}")
    return replay


def _withdrawn_if_snapshots_lost(recommendation: Recommendation, replay: Replay) -> Recommendation:
    """Withdraw a recommended change if it loses an incident in the snapshots.

    The objective is scored on the range alone, so it never saw those incidents.
    """
    (rule,) = replay.rules
    cases = rule.candidate.on_snapshots.cases if rule.candidate.on_snapshots else ()
    lost = [case.incident for case in cases if case.incident in replay.change.rules[rule.name].lost]
    if not lost or recommendation.action != "change":
        return recommendation
    names = some([f'"{incident.name}"' for incident in lost], 3)
    reason = f"the best candidate would no longer catch {names}, kept in snapshots"
    return replace(recommendation, action="keep", reason=reason)


def write_best(result: TuningResult, force: bool) -> tuple[WriteOutcome, str]:
    """Write the best candidate if it is recommended and safe, or forced. Say what was done."""
    advice, lost = result.recommendation, losses(result)
    if result.best == result.target.current:
        return "no_change", "nothing to write: the current rule is the best"
    if advice.action != "change" and not force:
        return "no_change", (
            "nothing written, since no change is recommended; --force applies the best "
            "candidate anyway"
        )
    if lost and not force:
        return "unsafe", (
            f"nothing written: {lost}. Use --force to apply it anyway, or `advise` for a change "
            "without such losses"
        )
    if advice.edit is None:
        return "unwritable", f"the file was not changed: {'; '.join(result.notes)}"
    write_back(advice.edit)
    return "written", f"wrote {advice.edit[0].name}" + (f", although {lost}" if lost else "")

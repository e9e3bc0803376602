"""Running both sides of a pair on unbroken history."""

from collections.abc import Sequence

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.gate.outcome import Obstacle, Unjudged
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.service.errors import (
    InvalidQueryError,
    NoMetricsError,
    SourceError,
    UnreachableError,
)
from alertscore.service.progress import Progress
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import Engine, FiredRule, prepare
from alertscore.service.replay.request import Pair, ReplayRequest


class FiredPair(Struct, frozen=True, kw_only=True):
    """Both sides of a pair, run on the same window."""

    window: Window
    new: Sequence[FiredRule]
    old: Sequence[FiredRule] = ()  # the same object as `new`, if the rules are unchanged
    notes: Sequence[str] = ()
    old_problem: Unjudged | None = None  # why the baseline could not be run
    missing_metrics: str | None = None  # why the new rules are silent, where the old ones fired


class FailedPair(Struct, frozen=True, kw_only=True):
    """Why a pair could not be run."""

    problem: Unjudged
    prepared: Sequence[Rule] = ()
    notes: Sequence[str] = []


def fire_pairs(
    pairs: Sequence[Pair], request: ReplayRequest, engine: Engine, progress: Progress
) -> dict[str, FiredPair | FailedPair]:
    """Run each pair on the range, several at once."""
    within_pair = progress if len(pairs) == 1 else lambda _: None
    results = engine.history.map(lambda pair: fire_pair(pair, request, engine, within_pair), pairs)
    fired = {}
    for pair, result in zip(pairs, results, strict=True):
        fired[pair.name] = result
        progress(len(fired) / len(pairs))
    return fired


def fire_pair(
    pair: Pair, request: ReplayRequest, engine: Engine, progress: Progress
) -> FiredPair | FailedPair:
    """Run both sides. Only an unreachable server raises, so one rule never stops the others."""
    notes: list[str] = []
    prepared: list[Rule] = []
    try:
        changed = request.changed_recordings
        prepared = [prepare(engine, rule, request.rules, notes, changed) for rule in pair.new]
        return _fire(pair, prepared, request, engine, notes, progress)
    except UnreachableError:
        raise
    except (InputError, SourceError) as error:
        return FailedPair(problem=unjudged_by(error), prepared=prepared, notes=notes)


def unjudged_by(error: Exception, opening: str = "") -> Unjudged:
    """Turn an error in running a rule into the reason why it is not judged."""
    obstacles: dict[type, Obstacle] = {NoMetricsError: "no_metrics", InvalidQueryError: "invalid"}
    return Unjudged(f"{opening}{error}", obstacles.get(type(error), "error"))


def _fire(
    pair: Pair,
    prepared: Sequence[Rule],
    request: ReplayRequest,
    engine: Engine,
    notes: list[str],
    progress: Progress,
) -> FiredPair:
    old: list[FiredRule] = []
    old_problem = None
    try:
        baseline, changed = request.baseline or [], request.changed_recordings
        old_rules = [prepare(engine, rule, baseline, notes, changed) for rule in pair.old]
    except (InputError, SourceError) as error:
        old_rules, old_problem = [], baseline_problem(error, pair, request)
    window = coverage.available(engine, [*prepared, *old_rules], notes)
    # `fire` may skip ticks, and those may hold the reason for a miss or an error in an edit.
    may_fail = request.is_edited(pair) and pair.name not in request.only_loosened
    run_old = engine.trace if request.explain else engine.fire
    run_new = engine.trace if may_fail else run_old
    new = [run_new(rule, window, progress) for rule in prepared]
    try:
        old = new if old_rules == prepared else [run_old(rule, window) for rule in old_rules]
    except (InputError, SourceError) as error:
        old_problem = baseline_problem(error, pair, request)

    missing_metrics = None
    try:
        coverage.require_metrics(engine, new or old, notes)
    except NoMetricsError as error:
        # A misspelt metric silences a rule that used to work, and the comparison must show it.
        if not any(len(part.alerts) for part in old):
            raise
        missing_metrics = str(error)
        notes.append(missing_metrics)
    return FiredPair(
        window=window,
        new=new,
        old=old,
        notes=notes,
        old_problem=old_problem,
        missing_metrics=missing_metrics,
    )


def baseline_problem(error: Exception, pair: Pair, request: ReplayRequest) -> Unjudged:
    """Say why the old rules could not be run, or raise if the replay cannot do without them.

    Under the gate on regressions, mending a rule that could not run is a change from silence.
    """
    if isinstance(error, UnreachableError):
        raise error
    problem = unjudged_by(error, "in the baseline: ")
    if not (request.policy.no_regressions and pair.new):
        kind = InvalidQueryError if problem.obstacle == "invalid" else InputError
        raise kind(problem.reason) from None
    return problem

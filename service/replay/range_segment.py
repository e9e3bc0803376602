"""The first segment of a replay: running and scoring both sides of a pair on unbroken history."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.states import combine
from alertscore.core.inference.diagnosis import dead_finding
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import IncidentOutcome, Judgement
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.wording import some
from alertscore.service.errors import (
    NoMetricsError,
    SourceError,
    UnreachableError,
)
from alertscore.service.progress import Progress
from alertscore.service.replay import coverage, diagnostics
from alertscore.service.replay.engine import Engine, FiredRule, UnjudgedError, prepare, unjudged_by
from alertscore.service.replay.miss_reasons import explain_misses
from alertscore.service.replay.request import Pair, ReplayRequest
from alertscore.service.replay.result import Diagnostics, RangeReplay, RuleReplay, Side, Status
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.scores.rule_result import circular_notes

if TYPE_CHECKING:
    from alertscore.service.replay.replay_evidence import SetEvidence

REMOVED = "is in the baseline only, so it would never fire"
_NOT_IN_BASELINE = "not in the baseline; for a renamed rule, pass --replaces NEW=OLD"


class FiredPair(Struct, frozen=True, kw_only=True):
    """Both sides of a pair, run on the same window."""

    window: Window
    new: Sequence[FiredRule]
    old: Sequence[FiredRule] = ()  # the same object as `new`, if the rules are unchanged
    notes: Sequence[str] = ()
    old_problem: Unjudged | None = None  # why the baseline could not be run
    missing_metrics: Unjudged | None = None  # why the new rules are silent, though the old fired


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
        missing_metrics = unjudged_by(error)
        notes.append(missing_metrics.reason)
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

    It returns only under `no_regressions`, and only if the change does not delete the rule.
    """
    if isinstance(error, UnreachableError):
        raise error
    problem = unjudged_by(error).introduced("in the baseline:")
    if not (request.policy.no_regressions and pair.new):
        # The baseline's lack of metrics must not pass for the new rule's.
        is_invalid = problem.obstacle == "invalid"
        raise UnjudgedError(problem if is_invalid else Unjudged(problem.reason)) from None
    return problem


class RangeJudge(Struct, frozen=True):
    """Scores the alerts of pairs that have been run, and explains their misses."""

    request: ReplayRequest
    engine: Engine
    run: Run
    evidence: "SetEvidence | None"  # with inference

    def replay(self, pair: Pair, fired: FiredPair | FailedPair) -> RuleReplay:
        if isinstance(fired, FailedPair):
            return self._failed(pair, fired)
        survey = self._survey(fired.new)
        expected = self._expected(pair.name, fired.new, fired.window, pair, survey, pair.replaces)
        baseline = judgement = None
        if fired.old:
            baseline, unsettled = self._baseline(pair, fired)
            expected = expected.settled_by(unsettled)
            if baseline.in_range and fired.old is fired.new and not pair.replaces:
                judgement = baseline.in_range.judgement
        elif pair.old:
            baseline = Side(name=pair.old[0].name, rules=pair.old, problem=fired.old_problem)

        alerts = combine(pair.name, [part.alerts for part in fired.new])
        judgement = judgement or expected.judge(alerts, fired.window)
        misses = {}
        if self.request.explain and fired.new:
            rows = self._misses_shown(judgement, fired.window)
            misses = explain_misses(self.engine, fired.new, judgement, rows)
        duplicate = self.evidence.duplicate(pair.name) if self.evidence else None
        in_range = RangeReplay.of(judgement, fired.window, expected, fired.new, duplicate, misses)
        dead = self._dead(fired)
        status, message = _status(pair, fired, judgement, dead)
        replay = RuleReplay(
            candidate=Side(name=pair.name, rules=pair.new, in_range=in_range, dead=dead),
            baseline=baseline,
            status=status,
            message=message,
            lacks_metrics=fired.missing_metrics is not None,
            finding=in_range.result.finding,
            evidence=survey,
        )
        notes = [*fired.notes, *self._notes(replay, fired)]
        further = self._diagnostics(fired, judgement, notes)
        return replace(replay, notes=notes, diagnostics=further)

    def _misses_shown(self, judgement: Judgement, window: Window) -> list[int]:
        """The rows of the missed incidents whose reasons will be shown. Each costs a query."""
        rows = np.flatnonzero(judgement.incident_outcome == IncidentOutcome.MISSED)
        shown = self.request.misses_shown
        # Snapshots take some incidents out of the list, and earlier ones then move up.
        if shown is not None and not self.run.snapshots:
            rows = rows[window.holds(judgement.incident_start[rows])]
            rows = rows[np.argsort(judgement.incident_start[rows], kind="stable")][-shown:]
        return list(rows.tolist())

    def _failed(self, pair: Pair, failure: FailedPair) -> RuleReplay:
        problem = failure.problem
        replay = replace(unscored(pair, "no_metrics"), message=problem.reason, notes=failure.notes)
        if problem.obstacle != "no_metrics":
            return replay.failing(problem)
        survey = self.evidence.survey(failure.prepared) if self.evidence else None
        return replace(
            replay,
            candidate=replace(replay.candidate, dead=problem if pair.new else None),
            finding=dead_finding(survey) if survey and survey.dead else None,
            evidence=survey,
        )

    def _baseline(self, pair: Pair, fired: FiredPair) -> tuple[Side, Judgement]:
        """Judge the old rules.

        Also returns their first judgement, from before they were made responsible for their
        catches.
        """
        name = pair.old[0].name
        expected = self._expected(name, fired.old, fired.window, pair, self._survey(fired.old))
        duplicate = self.evidence.duplicate(name, is_old=True) if self.evidence else None

        def judged() -> tuple[RangeReplay, Judgement]:
            alerts = combine(name, [part.alerts for part in fired.old])
            judgement = unsettled = expected.judge(alerts, fired.window)
            settled = expected.settled_by(unsettled)
            if settled.linker is not expected.linker:
                judgement = settled.judge(alerts, fired.window)
            return RangeReplay.of(judgement, fired.window, settled, fired.old, duplicate), unsettled

        # The replays of one run mostly have the same baseline.
        rules = [part.rule for part in fired.old]
        key = RangeReplay, repr((rules, fired.window, expected.linker, duplicate))
        in_range, unsettled = self.run.shared(key, judged)
        return Side(name=name, rules=pair.old, in_range=in_range), unsettled

    def _survey(self, fired: Sequence[FiredRule]) -> RuleEvidence | None:
        return self.evidence.survey([part.rule for part in fired], fired) if self.evidence else None

    def _expected(
        self,
        name: str,
        fired: Sequence[FiredRule],
        window: Window,
        pair: Pair,
        survey: RuleEvidence | None,
        replaces: str | None = None,
    ) -> Expectations:
        scorer = self.run.scorer_until(window.end)
        expected = expectations_of(scorer, name, [part.rule for part in fired], replaces)
        if self.evidence is None:
            return expected
        old_name = pair.old[0].name if pair.old else pair.replaces or pair.name
        return self.evidence.inform(expected, old_name, survey)

    def _dead(self, fired: FiredPair) -> Unjudged | None:
        """Why the new rules can never fire, or None.

        It costs queries, so it is only checked under the gate or when explaining.
        """
        is_silent = not any(len(part.alerts) for part in fired.new)
        if not (is_silent and (self.request.policy.no_regressions or self.request.explain)):
            return None
        empty = coverage.empty_selectors(self.engine, fired.new)
        if not empty:
            return None
        return Unjudged(f"nothing in this range matches {some(empty, 2)}", "no_metrics")

    def _notes(self, replay: RuleReplay, fired: FiredPair) -> list[str]:
        notes = circular_notes(self.run.scorer.config, [part.rule for part in fired.new])
        if self.request.baseline is not None and replay.baseline is None:
            notes.append(_NOT_IN_BASELINE)
        if replay.gained and not fired.old:
            gained = some([f'"{incident.name}"' for incident in replay.gained], 3)
            notes.append(f"also catches {gained}, which TP leaves out as the live rule did not")
        return notes

    def _diagnostics(self, fired: FiredPair, judgement: Judgement, notes: list[str]) -> Diagnostics:
        engine, request = self.engine, self.request
        if not fired.new:
            return Diagnostics()
        further = Diagnostics()
        if request.verify:
            verification = diagnostics.verification(engine, fired.new, judgement, fired.window)
            further = replace(further, verification=verification)
        try:
            notes += coverage.short_series(engine, fired.new)
            if request.explain:
                further = replace(further, forecasts=diagnostics.forecasts(engine, fired.new))
            if request.chart:
                first = fired.new[0]
                chart = diagnostics.chart(engine, main_threshold(first.rule.expr), first.grid)
                further = replace(further, charted=True, chart=chart)
        except (InputError, SourceError) as error:
            notes.append(f"its underlying values could not be read: {error}")
        return further


def unscored(pair: Pair, status: Status) -> RuleReplay:
    """The replay of a pair that has no results on unbroken history."""
    return RuleReplay(
        candidate=Side(name=pair.name, rules=pair.new),
        baseline=Side(name=pair.old[0].name, rules=pair.old) if pair.old else None,
        status=status,
    )


def _status(
    pair: Pair, fired: FiredPair, judgement: Judgement, dead: Unjudged | None
) -> tuple[Status, str | None]:
    if not pair.new:
        return "removed", REMOVED
    if why := fired.missing_metrics or dead:
        return "never_fired", f"cannot fire, since {why.text}"
    if not len(judgement.alerts):
        return "never_fired", "never fired in this range"
    return "scored", None

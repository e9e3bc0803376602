"""A rule's replay on snapshots, set beside the one on unbroken history."""

from collections.abc import Sequence
from dataclasses import replace

from alertscore.core.errors import InputError
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule
from alertscore.core.wording import some
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError, noting
from alertscore.service.replay.cases import CaseReplayer, SnapshotReplay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import REMOVED, Replayed, RuleReplay
from alertscore.service.scores.scorer import Scorer


def add_cases(
    replay: RuleReplay,
    replayer: CaseReplayer,
    request: ReplayRequest,
    scorer: Scorer,
    rules: list[Rule],
    old: list[Rule],
) -> None:
    def run(
        name: str, own: list[Rule], file: Sequence[Rule], side: Replayed | None
    ) -> SnapshotReplay:
        expected = scorer.expectations(name, own, old[0].name if old else None)
        known = side.listing.judgement.alerts if side else None
        recordings = [rule for rule in file if rule.records]
        return replayer.replay(name, own, recordings, expected, known, request.changed_recordings)

    if replay.status == "error":
        return
    replay.rules, before = replay.rules or [*rules, *recording.read_by(rules, request.rules)], None
    try:
        new = run(replay.rule, rules, request.rules, replay.candidate)
        problems: list[str] = []
        if old:
            with noting(problems.append, "in the baseline: "):
                before = run(old[0].name, old, request.baseline or [], replay.baseline)
        if problems and not request.gates.no_regressions:
            raise InputError(problems[0])
        replay.baseline_error = next(iter(problems), replay.baseline_error)
    except (InputError, SourceError) as error:
        if replay.status != "snapshots_only":
            replay.snapshot_error = f"was not replayed on the snapshots: {error}"
            replay.notes.append(replay.snapshot_error)
        elif isinstance(error, UnreachableError | MissingProgramError):
            raise
        else:
            replay.status, replay.message = "error", str(error)
        return
    replay.on_snapshots, replay.baseline_on_snapshots = new, before
    if replay.status == "snapshots_only" and new.absent:
        replay.dead = (
            f"nothing in any snapshot matches {some(new.absent, 2)}; if that is newer than they "
            "are, take one of a recent day"
        )
    elif replay.status == "snapshots_only" and not rules:
        replay.status, replay.message = "removed", REMOVED
    elif replay.status == "no_metrics" and not new.absent:  # the server has lost them since
        replay.dead = None
    for case in replay.lost_on_snapshots:
        if case.outcome == "not_responsible":
            missed = replace(case, outcome="missed", reason="the baseline caught it")
            new.cases[new.cases.index(case)] = missed

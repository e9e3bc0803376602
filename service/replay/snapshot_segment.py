"""The second segment of a replay: the incidents that only snapshots still hold."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.wording import some
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import unjudged_by
from alertscore.service.replay.range_segment import REMOVED, baseline_problem
from alertscore.service.replay.request import Pair, ReplayRequest
from alertscore.service.replay.result import RuleReplay, Side
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.replay.snapshot_replay import SnapshotReplay


def with_snapshots(replay: RuleReplay, pair: Pair, request: ReplayRequest, run: Run) -> RuleReplay:
    """The same replay, with both sides run on the snapshots that lie beyond its range."""
    if replay.candidate.in_range:
        replayer = run.snapshot_replayer(replay.candidate.in_range.window)
    else:
        replayer = run.snapshot_replayer(coverage.covered(run.engine) if run.engine else None)
    if replayer is None or replay.status == "error":
        return replay

    def replayed(
        side: Side, rule_set: Sequence[Rule], before: SnapshotReplay | None = None
    ) -> SnapshotReplay:
        old_name = pair.old[0].name if pair.old else None
        return replayer.replay(
            side.name,
            side.rules,
            [rule for rule in rule_set if rule.records],
            expectations_of(run.scorer, side.name, side.rules, old_name),
            side.in_range.judgement.alerts if side.in_range else None,
            request.changed_recordings,
            before,
            explain=request.explain,
        )

    def replayed_baseline(side: Side) -> Side:
        try:
            return replace(side, on_snapshots=replayed(side, request.baseline or []))
        except MissingProgramError:
            raise
        except (InputError, SourceError) as error:
            return replace(side, problem=baseline_problem(error, pair, request))

    try:
        baseline = replayed_baseline(replay.baseline) if replay.baseline else None
        before = baseline.on_snapshots if baseline else None
        after = replayed(replay.candidate, request.rules, before)
    except (InputError, SourceError) as error:
        return _failed(replay, error)
    candidate = replace(replay.candidate, on_snapshots=after)
    replay = replace(replay, candidate=candidate, baseline=baseline)

    if replay.status == "snapshots_only" and after.absent:
        dead = Unjudged(
            f"nothing in any snapshot matches {some(after.absent, 2)}",
            "no_metrics",
            remedy="if that is newer than they are, take one of a recent day",
        )
        return replace(replay, candidate=replace(candidate, dead=dead))
    if replay.status == "snapshots_only" and not pair.new:
        return replace(replay, status="removed", message=REMOVED)
    if replay.status == "no_metrics" and not after.absent:  # the server has lost them since
        return replace(replay, candidate=replace(candidate, dead=None))
    return replay


def _failed(replay: RuleReplay, error: Exception) -> RuleReplay:
    """Record an error on the snapshots: as a note beside a range, or else as the rule's result."""
    if replay.status != "snapshots_only":
        problem = Unjudged(f"was not replayed on the snapshots: {error}")
        candidate = replace(replay.candidate, problem=problem)
        return replace(replay, candidate=candidate, notes=[*replay.notes, problem.reason])
    if isinstance(error, UnreachableError | MissingProgramError):
        raise error
    return replay.failing(unjudged_by(error))

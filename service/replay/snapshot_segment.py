"""The second segment of a replay: the incidents that only snapshots still hold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.gate.outcome import Unjudged
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.wording import some
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.replay import coverage
from alertscore.service.replay.range_firing import baseline_problem, unjudged_by
from alertscore.service.replay.range_segment import REMOVED
from alertscore.service.replay.request import Pair, ReplayRequest
from alertscore.service.replay.result import RuleReplay, Side
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run

if TYPE_CHECKING:
    from alertscore.service.replay.snapshot_replay import SnapshotReplay, SnapshotReplayer


class SnapshotSegment:
    def __init__(self, request: ReplayRequest, run: Run) -> None:
        self._request = request
        self._run = run

    def window(self) -> Window:
        """The time that the snapshots span, for a run that has no other history."""
        if replayer := self._run.snapshot_replayer(None):
            return replayer.window
        raise InputError("no snapshot lies between --start and --end")

    def notes(self) -> list[str]:
        """What a reader should know of how the snapshots were evaluated."""
        return self._run.snapshots.version_notes() if self._run.snapshots else []

    def add_to(self, replay: RuleReplay, pair: Pair) -> RuleReplay:
        """The same replay, with both sides run on the snapshots that lie beyond its range."""
        replayer = self._replayer(replay)
        if replayer is None or replay.status == "error":
            return replay
        try:
            baseline = self._baseline(replayer, replay.baseline, pair)
            before = baseline.on_snapshots if baseline else None
            after = self._replay(replayer, replay.candidate, self._request.rules, pair, before)
        except (InputError, SourceError) as error:
            return _failed(replay, error)
        candidate = replace(replay.candidate, on_snapshots=after)
        replay = replace(replay, candidate=candidate, baseline=baseline)

        if replay.status == "snapshots_only" and after.absent:
            dead = (
                f"nothing in any snapshot matches {some(after.absent, 2)}; if that is newer than "
                "they are, take one of a recent day"
            )
            return replace(replay, candidate=replace(candidate, dead=dead))
        if replay.status == "snapshots_only" and not pair.new:
            return replace(replay, status="removed", message=REMOVED)
        if replay.status == "no_metrics" and not after.absent:  # the server has lost them since
            return replace(replay, candidate=replace(candidate, dead=None))
        return replay

    def _replayer(self, replay: RuleReplay) -> "SnapshotReplayer | None":
        run = self._run
        if run.snapshots is None:
            return None
        if replay.candidate.in_range:
            return run.snapshot_replayer(replay.candidate.in_range.window)
        return run.snapshot_replayer(coverage.covered(run.engine) if run.engine else None)

    def _baseline(self, replayer: "SnapshotReplayer", side: Side | None, pair: Pair) -> Side | None:
        if side is None:
            return None
        try:
            replayed = self._replay(replayer, side, self._request.baseline or [], pair)
        except (InputError, SourceError) as error:
            if isinstance(error, MissingProgramError):
                raise
            return replace(side, problem=baseline_problem(error, pair, self._request))
        return replace(side, on_snapshots=replayed)

    def _replay(
        self,
        replayer: "SnapshotReplayer",
        side: Side,
        file: Sequence[Rule],
        pair: Pair,
        before: "SnapshotReplay | None" = None,
    ) -> "SnapshotReplay":
        old_name = pair.old[0].name if pair.old else None
        return replayer.replay(
            side.name,
            side.rules,
            [rule for rule in file if rule.records],
            expectations_of(self._run.scorer, side.name, side.rules, old_name),
            side.in_range.judgement.alerts if side.in_range else None,
            self._request.changed_recordings,
            before,
            explain=self._request.explain,
        )


def _failed(replay: RuleReplay, error: Exception) -> RuleReplay:
    """Record an error on the snapshots: as a note beside a range, or else as the rule's result."""
    if replay.status != "snapshots_only":
        problem = Unjudged(f"was not replayed on the snapshots: {error}")
        candidate = replace(replay.candidate, problem=problem)
        return replace(replay, candidate=candidate, notes=[*replay.notes, problem.reason])
    if isinstance(error, UnreachableError | MissingProgramError):
        raise error
    return replay.failing(unjudged_by(error))

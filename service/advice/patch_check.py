"""Putting a patch through the gate, and dropping the changes that fail it."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.overlap import meets
from alertscore.core.gate.check import Policy, Violation
from alertscore.core.gate.compare import RuleChange
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.chart_values import ChartValues
from alertscore.service.advice.file_patch import RuleFiles
from alertscore.service.advice.read_ahead import reading_new_rules
from alertscore.service.advice.result import Caveat, Proposal
from alertscore.service.advice.routes import RouteEdits
from alertscore.service.progress import Progress
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.search.protection import protected_alerts

_POLICY = Policy(no_regressions=True, needs_incident=False)


class PatchChecker(Struct, frozen=True):
    baseline: Baseline
    files: RuleFiles | ChartValues
    routes: RouteEdits
    is_wanted: Callable[[Proposal], bool]
    is_forced: Callable[[Proposal], bool]  # the user asked for it, whatever it costs

    def checked(
        self, proposals: Sequence[Proposal], progress: Progress
    ) -> tuple[list[Proposal], Replay]:
        """Replay the patch, dropping or replacing changes until the rest pass together.

        Returns the updated proposals and the final replay.
        """
        with reading_new_rules(list(filter(self.is_wanted, proposals)), self.baseline):
            proposals = self._all_writable(proposals)
        while True:
            patch = list(filter(self.is_wanted, proposals))
            replay = self._replay(patch, progress)
            failed = self._failing_alone(patch, replay) or self._failing_together(patch, replay)
            if not failed:
                return proposals, replay
            proposals = [
                self._if_writable(each.fallback or replace(each, caveat=failed[each.rule]))
                if each.rule in failed
                else each
                for each in proposals
            ]

    def _replay(self, patch: Sequence[Proposal], progress: Progress = lambda _: None) -> Replay:
        baseline = self.baseline
        if not patch:
            unchanged = replace(ReplayRequest.unchanged(baseline.rules), drills=True)
            return run_replay(unchanged, baseline.run, progress)
        changed = [
            p.rule
            for p in patch
            if p.old and not p.disables_chart_component and p.rule in baseline.protections
        ]
        # A revert brings the old noise back, but like any change it must lose nothing.
        restored = frozenset(proposal.rule for proposal in patch if proposal.finding == "regressed")
        request = ReplayRequest(
            rules=self.files.rules_with(patch),
            routing=self.routes.routing_with(patch),
            baseline=baseline.rules,
            policy=replace(_POLICY, may_be_noisier=restored),
            protected={name: protected_alerts(baseline.protections[name]) for name in changed},
            only_loosened={proposal.rule for proposal in patch if proposal.only_loosens},
            drills=True,
            explain=False,
        )
        return run_replay(request, baseline.run, progress)

    def _failing_alone(self, patch: Sequence[Proposal], replay: Replay) -> dict[str, Caveat]:
        """The changes that fail by themselves, with the reasons."""
        failed = {}
        for proposal in (each for each in patch if not self.is_forced(each)):
            name = proposal.rule
            if violation := next((v for v in replay.check.violations if name in v.rules), None):
                failed[name] = _caveat(name, violation, replay)
            elif proposal.only_loosens and not _only_removes(replay.change.rules[name]):
                failed[name] = Caveat(
                    "other", "in the replay it raised alerts that the rule does not"
                )
        return failed

    def _failing_together(self, patch: Sequence[Proposal], replay: Replay) -> dict[str, Caveat]:
        """Find the changes that fail only in combination, by adding them one at a time."""
        passing = list(filter(self.is_forced, patch))
        forced = {proposal.rule for proposal in passing}

        def faults(replay: Replay) -> set[tuple[str, str]]:
            unexcused = (v for v in replay.check.violations if v.rules.isdisjoint(forced))
            return {(v.kind, v.incident.id if v.incident else "") for v in unexcused}

        if not faults(replay) or faults(replay) <= (asked_for := faults(self._replay(passing))):
            return {}
        failed = {}
        for proposal in (each for each in patch if not self.is_forced(each)):
            tried = self._replay([*passing, proposal])
            if faults(tried) <= asked_for:
                passing.append(proposal)
            else:
                failed[proposal.rule] = _caveat(proposal.rule, tried.check.violations[-1], tried)
        return failed

    def _all_writable(self, proposals: Sequence[Proposal]) -> list[Proposal]:
        """Apply `_if_writable` to each. The patch is first tried whole, as it will be written."""
        try:
            self.files.edits(list(filter(self.is_wanted, proposals)))
        except InputError:
            return list(map(self._if_writable, proposals))
        return [each if self.is_wanted(each) else self._if_writable(each) for each in proposals]

    def _if_writable(self, proposal: Proposal) -> Proposal:
        """Return the proposal or its first fallback that can be written to the files.

        If none can, the result changes nothing and gives the reason.
        """
        try:
            self.files.edits([proposal])
        except InputError as error:
            if proposal.fallback:
                return self._if_writable(proposal.fallback)
            caveat = Caveat("other", str(error))
            return Proposal(rule=proposal.rule, finding=proposal.finding, caveat=caveat)
        return proposal


def _only_removes(change: RuleChange) -> bool:
    """Whether the replay confirms that a change removes alerts and adds none."""
    if not (change.before and change.before.in_range and change.after.in_range):
        return False
    old, new = change.before.in_range.judgement.alerts, change.after.in_range.judgement.alerts
    return len(new) < len(old) and bool(meets(new, old).all())


def _caveat(name: str, violation: Violation, replay: Replay) -> Caveat:
    if problem := replay.change.unjudged.get(name):
        return Caveat("other", f"it could not be judged: {problem.text}")
    if violation.kind == "drill":
        worse = replay.change.worse_drills(_POLICY.max_delay)
        lost = next((each for each in worse if name in each.before.rules), worse[0])
        return Caveat("loses_drill", lost.before.drill.title)
    if violation.kind == "unexercised":
        return Caveat("unexercised")
    if violation.kind in ("noisier", "louder"):
        return Caveat(
            "other", "with this change, your rules would send more false messages in total"
        )
    return Caveat("failed_check", violation.incident.name if violation.incident else "")

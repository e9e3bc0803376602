"""Turns proposals into edits of the rule files, and drops those that fail the gate."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.overlap import meets
from alertscore.core.gate.check import Policy, Violation
from alertscore.core.gate.compare import RuleChange
from alertscore.core.rules.rule import Rule
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.chart_values import ChartValues
from alertscore.service.advice.comments import comments_for
from alertscore.service.advice.result import Caveat, Proposal
from alertscore.service.advice.routes import Routes
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.formats.text import Document
from alertscore.service.progress import Progress
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay
from alertscore.service.tuning.protection import protected_alerts

_POLICY = Policy(no_regressions=True, needs_incident=False)


class RuleFiles(Struct, frozen=True):
    baseline: Baseline
    entries: Sequence[RuleEntry]  # one for each of the baseline's rules, in their order
    is_real: bool  # not if they only stand for the rules that a server has loaded

    @classmethod
    def of(cls, baseline: Baseline, entries: Sequence[RuleEntry]) -> "RuleFiles":
        if entries:
            return cls(baseline, entries, True)
        return cls(baseline, read_rules(Document("loaded rules", rule_file(baseline.rules))), False)

    def edits(self, patch: Sequence[Proposal]) -> list[tuple[Document, str]]:
        """Each file that the patch changes, with its new text."""
        pairs = zip(self.baseline.rules, self.entries, strict=True)
        entry_of = {id(rule): entry for rule, entry in pairs}
        changes: dict[Document, list[Rewrite]] = {}
        added: list[tuple[Rule, str]] = []
        for replacement in (each for proposal in patch for each in proposal.replacements):
            comments = comments_for(
                replacement, self.baseline.run.scorer.config.day_of(self.baseline.run.scorer.at)
            )
            if replacement.old is None:
                added += zip(replacement.new, comments, strict=True)
                continue
            entry = entry_of[id(replacement.old)]
            change = Rewrite(entry, replacement.new, comments, replacement.is_afresh)
            changes.setdefault(entry.document, []).append(change)
        neighbour = self._neighbour() if added else None
        if neighbour:
            changes.setdefault(neighbour.document, [])
        return [
            (document, rewrite(document, own, neighbour, added))
            if neighbour and document == neighbour.document
            else (document, rewrite(document, own))
            for document, own in changes.items()
        ]

    def rules_with(self, patch: Sequence[Proposal]) -> list[Rule]:
        """The rules after the patch. Files are read back, since a new rule joins a group there."""
        if not self.is_real:
            replaced = {id(rule) for proposal in patch for rule in proposal.old}
            unchanged = [rule for rule in self.baseline.rules if id(rule) not in replaced]
            return unchanged + [rule for proposal in patch for rule in proposal.new]
        texts = dict(self.edits(patch))
        rules: list[Rule] = []
        for document in dict.fromkeys(entry.document for entry in self.entries):
            if document in texts:
                rules += [
                    entry.rule for entry in read_rules(replace(document, text=texts[document]))
                ]
            else:
                rules += [entry.rule for entry in self.entries if entry.document == document]
        return rules

    def _neighbour(self) -> RuleEntry:
        """Return the rule after which to add new ones: this server's last in the largest file.

        A file may also hold groups for Loki or for another server.
        """
        replayed = self.baseline.protections.keys()
        entries = [e for e in self.entries if e.rule.name in replayed and not e.rule.grafana]
        if not entries:
            raise InputError(
                "no file has a rule for this server to put the new rule after; add it by hand"
            )
        ((largest, _),) = Counter(entry.document for entry in entries).most_common(1)
        return [entry for entry in entries if entry.document == largest][-1]


class PatchChecker(Struct, frozen=True):
    baseline: Baseline
    files: RuleFiles | ChartValues
    routes: Routes
    is_wanted: Callable[[Proposal], bool]
    is_forced: Callable[[Proposal], bool]  # the user asked for it, whatever it costs

    def checked(
        self, proposals: Sequence[Proposal], progress: Progress
    ) -> tuple[list[Proposal], Replay]:
        """Replay the patch, dropping or replacing changes until the rest pass together.

        Returns the updated proposals and the final replay.
        """
        proposals = list(map(self._if_writable, proposals))
        while True:
            patch = list(filter(self.is_wanted, proposals))
            replay = self._replay(patch, progress)
            failed = self._blamed(patch, replay) or self._failing_together(patch, replay)
            if not failed:
                return proposals, replay
            proposals = [
                self._if_writable(each.otherwise or replace(each, caveat=failed[each.rule]))
                if each.rule in failed
                else each
                for each in proposals
            ]

    def _replay(self, patch: Sequence[Proposal], progress: Progress = lambda _: None) -> Replay:
        baseline = self.baseline
        if not patch:
            return baseline.replay
        changed = [
            p.rule for p in patch if p.old and not p.is_switch and p.rule in baseline.protections
        ]
        # Taking a change back brings its noise back too, which is the price of the catch.
        restored = frozenset(proposal.rule for proposal in patch if proposal.finding == "regressed")
        request = ReplayRequest(
            rules=self.files.rules_with(patch),
            routing=self.routes.routing_with(patch),
            baseline=baseline.rules,
            policy=replace(_POLICY, accepted=restored),
            protected={name: protected_alerts(baseline.protections[name]) for name in changed},
            only_loosened={proposal.rule for proposal in patch if proposal.only_loosens},
            drills=True,
            explain=False,
        )
        return run_replay(request, baseline.run, progress)

    def _blamed(self, patch: Sequence[Proposal], replay: Replay) -> dict[str, Caveat]:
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
        kept = list(filter(self.is_forced, patch))
        forced = {proposal.rule for proposal in kept}

        def faults(replay: Replay) -> set[tuple[str, str]]:
            unexcused = (v for v in replay.check.violations if v.rules.isdisjoint(forced))
            return {(v.kind, v.incident.id if v.incident else "") for v in unexcused}

        if not faults(replay) or faults(replay) <= (asked_for := faults(self._replay(kept))):
            return {}
        failed = {}
        for proposal in (each for each in patch if not self.is_forced(each)):
            tried = self._replay([*kept, proposal])
            if faults(tried) <= asked_for:
                kept.append(proposal)
            else:
                failed[proposal.rule] = _caveat(proposal.rule, tried.check.violations[-1], tried)
        return failed

    def _if_writable(self, proposal: Proposal) -> Proposal:
        """Return the proposal or its first fallback that can be written to the files.

        If none can, the result changes nothing and gives the reason.
        """
        try:
            self.files.edits([proposal])
        except InputError as error:
            if proposal.otherwise:
                return self._if_writable(proposal.otherwise)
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
        return Caveat("other", f"it could not be judged: {problem}")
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

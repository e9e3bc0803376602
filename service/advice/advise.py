"""One patch for a whole rule set."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.record.answers import rejected_holes
from alertscore.core.replay.catches import first_catches
from alertscore.core.replay.check import Policy
from alertscore.core.rules.rule import Rule
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.chart_values import ChartValues
from alertscore.service.advice.gaps import draft_for_gaps
from alertscore.service.advice.holes import draft_for_holes
from alertscore.service.advice.patching import RuleFiles
from alertscore.service.advice.remedies import FOR_BROKEN_RULES, FOR_NOISE, propose
from alertscore.service.advice.results import Advice, Caveat, Effect, Proposal
from alertscore.service.advice.routes import Routes
from alertscore.service.advice.watch import restorations
from alertscore.service.charts.installed import Installed
from alertscore.service.formats.rule_files import RuleEntry, read_rule_paths
from alertscore.service.formats.text import Document
from alertscore.service.formats.values_files import read_values_file
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.opening import loaded_rules
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import Replay, RuleReplay, Side
from alertscore.service.replay.run import Run
from alertscore.service.tuning.protection import protected_alerts

_POLICY = Policy(no_regressions=True, needs_incident=False)


@dataclass(frozen=True, kw_only=True)
class AdviceRequest:
    rules: Sequence[Rule]
    entries: Sequence[RuleEntry] = ()  # where they are written, if in files
    values: ChartValues | None = None  # or how they are changed, if they come from a chart
    also: Collection[str] = ()  # rules whose proposal is wanted, though it is not recommended
    skip: Collection[str] = ()

    @classmethod
    def of(cls, paths: Sequence[Path], run: Run, warn: Callable[[str, str], None]) -> Self:
        """For these rule files, or a chart's values. With none, for the loaded rules."""
        document = read_values_file(paths) if paths else Document("values.yaml", "")
        if document and (installed := Installed.on(run.history)):
            return cls(rules=installed.rules(document), values=ChartValues(installed, document))
        entries = read_rule_paths(paths, warn)
        return cls(rules=[e.rule for e in entries] or loaded_rules(run, warn), entries=entries)

    def forces(self, proposal: Proposal) -> bool:
        return proposal.rule in self.also or "all" in self.also

    def wants(self, proposal: Proposal) -> bool:
        if proposal.rule in self.skip or ("all" in self.skip and proposal.rule not in self.also):
            return False
        return proposal.is_change and (not proposal.caveat or self.forces(proposal))


def run_advice(request: AdviceRequest, run: Run, progress: Progress = lambda _: None) -> Advice:
    """Replay today's rules, propose a change for each fault, and keep those that pass the check."""
    baseline = Baseline.of(request.rules, run, share_of(progress, 0, 5))
    failed = [rule for rule in baseline.replay.rules if rule.status == "error"]
    notes = [f"{rule.name} could not be replayed: {rule.message}" for rule in failed]
    restoring = restorations(request.rules, run)
    proposals = propose(FOR_BROKEN_RULES, baseline, restoring, notes, share_of(progress, 1, 5))
    if request.values:
        proposals = request.values.for_stock_rules(proposals)
    proposals += draft_for_gaps(
        baseline.given(restoring), proposals, notes, share_of(progress, 2, 5)
    )
    proposals += draft_for_holes(baseline, proposals, notes)
    # Noise comes last, since an incident that the patch catches no longer protects what is near it.
    baseline = baseline.given(list(filter(request.wants, proposals)))
    proposals = propose(FOR_NOISE, baseline, proposals, notes, share_of(progress, 3, 5))
    routes = Routes(baseline, _routes_file(request, run))
    proposals = routes.preferred(proposals)
    _require_proposed([*request.also, *request.skip], proposals)
    files = request.values or RuleFiles.of(baseline, request.entries)
    proposals = [_if_writable(proposal, files) for proposal in proposals]
    proposals, replay = _checked(proposals, request, routes, files, share_of(progress, 4, 5))

    drilled = replay.drills.after
    if replay.drills.problem:
        notes.append(f"no drill was run, since {replay.drills.problem}")
    has_record = bool(len(run.scorer.inputs.record.incidents))
    effects = {rule.name: _effect([rule], has_record) for rule in replay.rules}
    patch = sorted(
        filter(request.wants, proposals),
        key=lambda p: (p.finding != "regressed", not p.is_switch, _usefulness(effects[p.rule])),
    )
    return Advice(
        patch=patch,
        others=[proposal for proposal in proposals if not request.wants(proposal)],
        effects=effects,
        total=replace(_effect(replay.rules, has_record), caught=replay.change.caught),
        replay=replay,
        other_firings=baseline.count_other_firings({p.rule for p in patch if p.is_switch}),
        possible_outages=baseline.possible_outages(),
        unseen=baseline.unseen,
        holes=drilled.holes(rejected_holes(run.scorer.inputs.answers)) if drilled else [],
        edits=[*files.edits(_on_rules(patch)), *routes.edits(patch)],
        notes=notes,
        chart=request.values.installed.chart.name if request.values else None,
    )


def _on_rules(patch: Sequence[Proposal]) -> list[Proposal]:
    return [proposal for proposal in patch if proposal.changes_rules]


def _routes_file(request: AdviceRequest, run: Run) -> Document | None:
    """Alertmanager's file, unless the rules are in it too: one file takes one edit."""
    path = run.scorer.config.alertmanager.file
    documents = [entry.document for entry in request.entries]
    documents += [request.values.document] if request.values else []
    if path is None or path.resolve() in {Path(each.name).resolve() for each in documents}:
        return None
    return Document.read(path)


def _if_writable(proposal: Proposal, files: RuleFiles | ChartValues) -> Proposal:
    """The proposal, or if the files cannot take it, only the reason for that."""
    try:
        files.edits(_on_rules([proposal]))
    except InputError as error:
        return replace(proposal, old=(), new=(), caveat=Caveat("other", str(error)))
    return proposal


def _require_proposed(names: Sequence[str], proposals: Sequence[Proposal]) -> None:
    proposed = {"all", *(proposal.rule for proposal in proposals if proposal.is_change)}
    for name in names:
        if name not in proposed:
            raise InputError(f"no change is proposed for {quoted(name)}; {suggest(name, proposed)}")


def _checked(
    proposals: list[Proposal],
    request: AdviceRequest,
    routes: Routes,
    files: RuleFiles | ChartValues,
    progress: Progress,
) -> tuple[list[Proposal], Replay]:
    """Replay the whole patch, and take out the changes that the check blames, until none is."""
    baseline = routes.baseline
    while True:
        patch = list(filter(request.wants, proposals))
        if not patch:
            return proposals, baseline.replay
        changed = (
            baseline.protections.get(proposal.rule)
            for proposal in patch
            if proposal.old and not proposal.is_switch
        )
        asked = ReplayRequest(
            rules=files.rules_with(_on_rules(patch)),
            routing=routes.routing_with(patch),
            baseline=baseline.rules,
            # Taking a change back brings its noise back too, which is the price of the catch.
            policy=replace(
                _POLICY, accepted=frozenset(p.rule for p in patch if p.finding == "regressed")
            ),
            protected={each[0].rule.name: protected_alerts(each) for each in changed if each},
            only_excluding={proposal.rule for proposal in patch if proposal.only_excludes},
            drills=True,
            explain=False,
        )
        replay = run_replay(asked, baseline.run, progress)
        failed = {p.rule for p in patch if not request.forces(p)} & replay.check.blamed
        if not failed:
            return proposals, replay
        proposals = [
            _if_writable(
                proposal.otherwise or replace(proposal, caveat=_failure(proposal.rule, replay)),
                files,
            )
            if proposal.rule in failed
            else proposal
            for proposal in proposals
        ]


def _failure(name: str, replay: Replay) -> Caveat:
    violation = next(each for each in replay.check.violations if name in each.rules)
    if problem := replay.change.unjudged.get(name):
        return Caveat("other", f"it could not be judged: {problem}")
    if violation.kind == "drill":
        worse = replay.change.worse_drills(_POLICY.max_delay)
        lost = next(each for each in worse if name in each.before.rules)
        return Caveat("loses_drill", lost.before.drill.title)
    return Caveat("failed_check", violation.incident.name if violation.incident else "")


def _effect(rules: Sequence[RuleReplay], has_record: bool) -> Effect:
    def sums(sides: Sequence[Side]) -> tuple[int, int, int]:
        scores = [side.in_range.result.score for side in sides if side.in_range]
        caught = sum(len(first_catches(side.outcome.catches)) for side in sides)
        return sum(s.alerts for s in scores), sum(s.events.fp for s in scores), caught

    before = sums([rule.baseline for rule in rules if rule.baseline])
    after = sums([rule.candidate for rule in rules])
    firings, false_alarms, caught = zip(before, after, strict=True)
    return Effect(firings, false_alarms if has_record else None, caught)


def _usefulness(effect: Effect) -> tuple[int, int]:
    """A key that sorts first what catches more, and then what removes the most."""
    return effect.caught[0] - effect.caught[1], effect.firings[1] - effect.firings[0]

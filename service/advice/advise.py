"""One patch for a whole rule set."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills.alerting_faults import AlertingFault
from alertscore.core.drills.holes import id_of_fault, open_holes
from alertscore.core.drills.results import DrillResults, Proof
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.gate.catches import first_catches
from alertscore.core.record.answers import rejected_holes
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.figures import Figure
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.chart_values import ChartValues
from alertscore.service.advice.earlier_edits import loosenings
from alertscore.service.advice.file_patch import RuleFiles
from alertscore.service.advice.new_rules import draft_for_gaps, draft_for_holes
from alertscore.service.advice.patch_check import PatchChecker
from alertscore.service.advice.pictures import pictures_of
from alertscore.service.advice.read_ahead import reading_new_rules, reading_signals
from alertscore.service.advice.remedies import FOR_BROKEN_RULES, FOR_NOISE, propose
from alertscore.service.advice.remedies.reverts import restorations
from alertscore.service.advice.result import Advice, EarlierEdit, Proposal, Totals
from alertscore.service.advice.routes import RouteEdits
from alertscore.service.advice.watch import WatchResult, watch
from alertscore.service.charts.installed import Installed
from alertscore.service.drills.drill import Prover, alerting_faults, with_breaches
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rule_paths
from alertscore.service.formats.rules.values_files import read_values_file
from alertscore.service.formats.text import Document
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.open_run import RunOptions
from alertscore.service.replay.result import RuleReplay, Side
from alertscore.service.replay.rule_sources import read_rule_set
from alertscore.service.replay.run import Run
from alertscore.service.sources.routing import routes_file


class AdviceRequest(Struct, frozen=True, kw_only=True):
    rules: Sequence[Rule]
    entries: Sequence[RuleEntry] = ()  # where they are written, if in files
    values: ChartValues | None = None  # in place of `entries`, if they come from a Helm chart
    also: Collection[str] = ()  # rules whose bolder or unrecommended change is wanted
    skip: Collection[str] = ()
    pictures: bool = False  # each takes a query for all of a rule's values

    @classmethod
    def of(cls, paths: Sequence[Path], run: Run) -> Self:
        """Build a request from rule files or a chart's values, or else from the loaded rules."""
        document = read_values_file(paths) if paths else Document("values.yaml", "")
        if document and (installed := Installed.on(run.history)):
            values = ChartValues(installed, document, run.today)
            return cls(rules=installed.rules(document), values=values)
        rule_set = read_rule_set(paths, run)
        entries = rule_set.entries or _files_of(rule_set.rules, run)
        return cls(rules=[entry.rule for entry in entries] or rule_set.rules, entries=entries)

    def forces(self, proposal: Proposal) -> bool:
        """Whether the user asked for this change with `--also`."""
        return proposal.rule in self.also or "all" in self.also

    def wants(self, proposal: Proposal) -> bool:
        """Whether a proposal belongs in the patch: recommended or forced, and not skipped."""
        if proposal.rule in self.skip or ("all" in self.skip and proposal.rule not in self.also):
            return False
        return proposal.is_change and (not proposal.caveat or self.forces(proposal))


def advice_options(options: RunOptions) -> RunOptions:
    """The options of a run for advice, which infers unless told not to, and reuses results."""
    return replace(options, infers_by_default=True, reuses_results=True)


def run_advice(request: AdviceRequest, run: Run, progress: Progress = lambda _: None) -> Advice:
    """Replay today's rules, propose a change for each fault, and keep those that pass the check."""
    if by_name(request.rules).keys() <= set(run.scorer.config.exclude_rules):
        raise InputError("there are no alerting rules to advise on")
    with reading_signals(request.rules, run, share_of(progress, 0, 10)) as signals:
        baseline = Baseline.of(request.rules, run, share_of(progress, 1, 10))
        failed = [rule for rule in baseline.replay.rules if rule.status == "error"]
        notes = [f"{rule.name} could not be replayed: {rule.message}" for rule in failed]
        watched = watch(request.rules, run)
        baseline = replace(baseline, loosenings=_loosenings(request, watched, run))
        restoring = restorations(request.rules, watched)
        proposals = propose(FOR_BROKEN_RULES, baseline, restoring, notes, share_of(progress, 1, 5))
        if request.values:
            proposals = request.values.for_stock_rules(proposals)
        proposals += draft_for_gaps(baseline, proposals, notes, share_of(progress, 2, 5))
        proposals += draft_for_holes(baseline, proposals, notes)
    # Noise comes last, since an incident that the patch catches no longer protects what is near it.
    repairs = list(filter(request.wants, proposals))
    baseline = replace(baseline, uncaught=baseline.uncaught_after(repairs), signals=signals)
    with reading_new_rules(repairs, baseline):
        proposals = propose(FOR_NOISE, baseline, proposals, notes, share_of(progress, 3, 5))
    routes = RouteEdits(baseline, _editable_routes(request, run))
    proposals = routes.preferred(proposals)
    _require_proposed([*request.also, *request.skip], proposals)
    files = request.values or RuleFiles.of(baseline, request.entries)
    proposals = [(request.forces(p) and p.bolder) or p for p in proposals]
    checker = PatchChecker(baseline, files, routes, request.wants, request.forces)
    proposals, replay = checker.checked(proposals, share_of(progress, 4, 5))

    drilled = replay.drills.after
    notes += replay.drills.notes
    rejected = rejected_holes(run.scorer.inputs.answers)
    has_record = bool(len(run.scorer.inputs.record.incidents))
    effects = {rule.name: _effect([rule], has_record) for rule in replay.rules}
    patch = sorted(
        filter(request.wants, proposals),
        key=lambda p: (
            p.finding != "regressed",
            not p.disables_chart_component,
            _usefulness(effects[p.rule]),
        ),
    )
    patched = files.rules_with(patch) if patch else baseline.rules
    proofs, faults = _proofs_and_faults(patched, drilled, run)
    return Advice(
        patch=patch,
        others=[proposal for proposal in proposals if not request.wants(proposal)],
        effects=effects,
        total=replace(_effect(replay.rules, has_record), caught=replay.change.caught),
        replay=replay,
        other_firings=baseline.count_other_firings(
            {p.rule for p in patch if p.disables_chart_component}
        ),
        possible_outages=baseline.possible_outages(),
        expired=baseline.expired,
        holes=open_holes(drilled, rejected) if drilled else [],
        alerting=[fault for fault in faults if id_of_fault(fault) not in rejected],
        proofs=proofs,
        edits=[*files.edits(patch), *routes.edits(patch)],
        pictures=pictures_of(proposals, baseline, notes) if request.pictures else {},
        notes=notes,
        chart=request.values.installed.chart.name if request.values else None,
        files=list(dict.fromkeys(entry.document.name for entry in request.entries)),
        today=run.today,
    )


def save_snapshots(options: RunOptions, run: Run, progress: Progress) -> int:
    """After advice on the store, save the snapshots that its incidents lack. Returns how many."""
    if not options.is_on_store:
        return 0
    from alertscore.service.snapshots.take import keep_incidents  # only now is the store needed

    return len(keep_incidents(run.scorer, progress).snapshots)


def _proofs_and_faults(
    rules: Sequence[Rule], drilled: DrillResults | None, run: Run
) -> tuple[list[Proof], list[AlertingFault]]:
    """Which of the patched rules can fire, and what is wrong with the alerting itself."""
    paging, proofs = run.paging, list[Proof]()
    if drilled:
        proofs, breaches = Prover(run.driller(), rules).proofs(drilled.all_noticed)
        drilled = with_breaches(drilled, breaches, rules, run.driller(), paging)
    return proofs, alerting_faults(rules, drilled, paging, run.engine)


def _files_of(loaded: Sequence[Rule], run: Run) -> list[RuleEntry]:
    """Read the server's rule files, if they are readable here and match the loaded rules."""
    if not isinstance(run.history, PrometheusHistory):
        return []
    paths = run.history.rule_files()
    with suppress(InputError, OSError):
        entries = read_rule_paths(paths) if all(path.is_file() for path in paths) else []
        written = by_name([replace(entry.rule, records=False) for entry in entries])
        if len(entries) == len(loaded) and all(
            any(own.is_like(replace(rule, records=False)) for own in written.get(rule.name, ()))
            for rule in loaded
        ):
            return entries
    return []


def _loosenings(
    request: AdviceRequest, watched: Sequence[WatchResult], run: Run
) -> list[EarlierEdit]:
    """Find the rules loosened earlier, from the files, a chart's values and the store."""
    entries, dated = request.entries, dict[str, str | None]()
    if values := request.values:
        entries = values.installed.own_entries(values.document)
        dated |= dict.fromkeys(values.overridden)
    for change in (each for each in watched if each.is_loosened):
        dated[change.rule] = run.scorer.config.day_of(change.at).isoformat()
    return loosenings(request.rules, entries, dated)


def _editable_routes(request: AdviceRequest, run: Run) -> Document | None:
    """Read Alertmanager's file, or return None if there is none to edit.

    A file that also holds the rules is not returned, because a file can take only one edit.
    """
    path = routes_file(run.scorer.config)
    documents = [entry.document for entry in request.entries]
    documents += [request.values.document] if request.values else []
    if path is None or path.resolve() in {Path(document.name).resolve() for document in documents}:
        return None
    return Document.read(path)


def _require_proposed(names: Sequence[str], proposals: Sequence[Proposal]) -> None:
    proposed = {"all", *(proposal.rule for proposal in proposals if proposal.is_change)}
    for name in names:
        if name not in proposed:
            raise InputError(f"no change is proposed for {quoted(name)}; {suggest(name, proposed)}")


def _effect(rules: Sequence[RuleReplay], has_record: bool) -> Totals:
    """Sum up the firings, false alarms and catches of these rules, before and after."""

    def sums(sides: Sequence[Side]) -> tuple[int, int, int]:
        scores = [side.in_range.result.score for side in sides if side.in_range]
        caught = sum(len(first_catches(side.outcome.catches)) for side in sides)
        return sum(s.alerts for s in scores), sum(s.events.fp for s in scores), caught

    baselines = [rule.baseline for rule in rules if rule.baseline]
    after = sums([rule.candidate for rule in rules])
    firings, false_alarms, caught = zip(sums(baselines), after, strict=True)
    counted = [side.in_range.result.score.figures.fp for side in baselines if side.in_range]
    is_known = has_record and Figure.total(counted).value is not None
    return Totals(firings, false_alarms if is_known else None, caught)


def _usefulness(effect: Totals) -> tuple[int, int]:
    """A sort key: the most new catches first, and then the most firings removed."""
    return effect.caught[0] - effect.caught[1], effect.firings[1] - effect.firings[0]

"""One patch for a whole rule set: find the faults, cure each, and replay the result as a whole."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.replay.check import Policy
from alertscore.core.replay.outcome import first_catches
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.matching import IncidentOutcome
from alertscore.core.scoring.windows import Window, count
from alertscore.core.times import describe_duration
from alertscore.core.wording import counted
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.explain import explain
from alertscore.service.advice.remedies import Remedies
from alertscore.service.advice.results import Advice, Effect, Proposal
from alertscore.service.errors import noting
from alertscore.service.formats.rule_edits import rewrite
from alertscore.service.formats.rule_files import RuleEntry, read_rules
from alertscore.service.formats.rule_text import rule_file
from alertscore.service.formats.text import Document
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import Replay, RuleReplay
from alertscore.service.replay.run import Run
from alertscore.service.replay.snapshots import SnapshotReplayer

_MOST_GAPS = 5
_NO_INCIDENT = "no incident is on record, so nothing shows what it would lose"


@dataclass(frozen=True, kw_only=True)
class AdviceRequest:
    rules: Sequence[Rule]
    entries: Sequence[RuleEntry] = ()  # where they are written, if in files
    also: Collection[str] = ()  # rules whose proposal is wanted, though it is not recommended
    skip: Collection[str] = ()


def run_advice(request: AdviceRequest, run: Run, progress: Progress = lambda _: None) -> Advice:
    scorer = run.scorer
    if not len(scorer.inputs.record.incidents) and scorer.config.scoring.unmatched == "auto":
        scoring = scorer.config.scoring.model_copy(update={"unmatched": "false_alarm"})
        scorer = replace(scorer, config=scorer.config.model_copy(update={"scoring": scoring}))
        run = replace(run, scorer=scorer)
    run.require_engine("advice")
    recordings = [rule for rule in request.rules if rule.records]
    today = Baseline(run, _replay(request, [], run, share_of(progress, 0, 1, 0.3)), recordings)
    kept = run.snapshot_replayer(today.window)
    failed = [rule for rule in today.replay.rules if rule.status == "error"]
    notes = [f"{rule.name} could not be replayed: {rule.message}" for rule in failed]
    proposals = list(_remedies(today, kept or None, notes, share_of(progress, 0.3, 1, 0.3)))
    proposals += _new_rules(today, proposals, request, notes, share_of(progress, 0.6, 1, 0.2))
    for name in (*request.also, *request.skip):
        if name not in (known := {"all", *(each.rule for each in proposals if each.is_change)}):
            raise InputError(f"no change is proposed for {quoted(name)}; {suggest(name, known)}")
    if not (today.replay.uncaught or any(today.catches.values()) or (kept and kept.cases)):
        proposals = [replace(p, caveat=p.caveat or _NO_INCIDENT) for p in proposals]
        notes.append("record an incident, or answer `alertscore incident suggest`, and ask again")
    proposals = [_editable(proposal, request.entries) for proposal in proposals]

    def is_wanted(proposal: Proposal) -> bool:
        is_asked = not proposal.caveat or not {proposal.rule, "all"}.isdisjoint(request.also)
        is_skipped = proposal.rule in request.skip or (
            "all" in request.skip and proposal.rule not in request.also
        )
        return proposal.is_change and is_asked and not is_skipped

    patch = list(filter(is_wanted, proposals))
    others = [proposal for proposal in proposals if not is_wanted(proposal)]
    while True:
        replay = _replay(request, patch, run, share_of(progress, 0.8, 1, 0.2))
        if (
            not (blamed := {p.rule for p in patch} & replay.check.blamed - {*request.also})
            or "all" in request.also
        ):
            break
        reason = "replayed with the other changes, it lost or delayed an incident, or added noise"
        others += [replace(each, caveat=reason) for each in patch if each.rule in blamed]
        patch = [each for each in patch if each.rule not in blamed]

    effects = {each.name: _effect([each], today.later) for each in replay.rules}
    patch.sort(key=lambda each: _usefulness(effects[each.rule]))
    total = replace(_effect(replay.rules, today.later), caught=replay.change.caught)
    return Advice(
        window=today.window,
        later=today.later,
        patch=patch,
        others=sorted(others, key=lambda each: not each.is_change),
        effects=effects,
        total=total,
        replay=replay,
        edits=_edits(
            patch,
            request.entries or read_rules(Document("loaded rules", rule_file(request.rules))),
            request.rules,
        ),
        has_files=bool(request.entries),
        notes=notes,
    )


def _remedies(
    today: Baseline, kept: SnapshotReplayer | None, notes: list[str], progress: Progress
) -> Iterator[Proposal]:
    cures = {
        "noisy": Remedies.fix_noisy,
        "routine": Remedies.fix_noisy,
        "flapping": Remedies.fix_flapping,
        "blind": Remedies.fix_blind,
        "too little evidence": Remedies.fix_blind,
        "dead": Remedies.fix_dead,
        "duplicate": Remedies.delete,
        "stuck": Remedies.delete,
    }
    faulty = {
        name: found.kind
        for name, found in today.findings.items()
        if found.kind in cures
        and (
            found.kind in FAULTS
            or IncidentOutcome.MISSED in today.in_range[name].judgement.incident_outcome
        )
    }
    for done, (name, kind) in enumerate(faulty.items(), 1):
        with noting(notes.append, f"{name} is {kind}, but no change could be tried: "):
            yield cures[kind](Remedies(today, name, kept))
        progress(done / len(faulty))


def _new_rules(
    today: Baseline,
    proposals: Sequence[Proposal],
    request: AdviceRequest,
    notes: list[str],
    progress: Progress,
) -> list[Proposal]:
    """For the incidents that nothing caught, and that no change to a rule is meant to."""
    cured = {
        j.incident(row).id
        for j in (
            today.in_range[p.rule].judgement
            for p in proposals
            if p.new and not p.caveat and p.rule in today.in_range
        )
        for row in np.flatnonzero(j.incident_outcome == IncidentOutcome.MISSED).tolist()
    }
    gaps = [
        incident for incident in today.replay.uncaught if incident.id not in cured and incident.end
    ]
    if gaps[_MOST_GAPS:]:
        notes.append(f"new rules were sought for the latest {_MOST_GAPS} of {len(gaps)} gaps")
    taken, found = set(by_name(request.rules)), []
    for done, incident in enumerate(gaps[-_MOST_GAPS:]):
        explained = None
        with noting(notes.append, f'no rule was sought for "{incident.name}": '):
            part = share_of(progress, done, min(len(gaps), _MOST_GAPS))
            explained = explain(incident, today.run, part)
        if explained is None:
            continue
        if (draft := explained.draft) is None or draft.false_alarms > 3:
            notes.append(f'nothing caught "{incident.name}", and no series tells of it reliably')
        elif draft.rule.name not in taken:
            taken.add(draft.rule.name)
            false = counted(draft.false_alarms, "false alarm")
            remark = (
                f'Fitted to one incident, "{incident.name}", with {false} in '
                f"{describe_duration(draft.observed)}."
            )
            doubt = "that may be a coincidence; see `alertscore explain`"
            found.append(
                Proposal(
                    rule=draft.rule.name,
                    finding="gap",
                    summary=f"add `{draft.rule.expr}`",
                    new=[draft.rule],
                    remarks=[remark],
                    caveat=None if draft.is_convincing else doubt,
                )
            )
    return found


def _editable(proposal: Proposal, entries: Sequence[RuleEntry]) -> Proposal:
    """What cannot be written must not be in the replay that stands for the file."""
    try:
        _edits([proposal], entries, [entry.rule for entry in entries]) if entries else None
    except InputError as error:
        return replace(proposal, old=(), new=(), caveat=str(error))
    return proposal


def _edits(
    patch: Sequence[Proposal], entries: Sequence[RuleEntry], rules: Sequence[Rule]
) -> list[tuple[Document, str]]:
    """New rules go into the file that has the most alerting ones."""
    entry_of = {id(rule): entry for rule, entry in zip(rules, entries, strict=True)}
    changes: dict[Document, list[tuple[RuleEntry, Rule | None]]] = {}
    for proposal in patch:
        for old, new in zip_longest(proposal.old, proposal.new) if proposal.old else ():
            changes.setdefault(entry_of[id(old)].document, []).append((entry_of[id(old)], new))
    added = [rule for proposal in patch if not proposal.old for rule in proposal.new]
    sizes = Counter(e.document for e in entries if not (e.rule.records or e.rule.grafana))
    largest = max(sizes, key=sizes.__getitem__, default=entries[0].document)
    changes.setdefault(largest, []) if added else None
    return [(d, rewrite(d, own, added if d == largest else ())) for d, own in changes.items()]


def _replay(
    request: AdviceRequest,
    patch: Sequence[Proposal],
    run: Run,
    progress: Progress,
) -> Replay:
    """Of the files as they would be written, since a new rule takes on its group's settings."""
    if not patch:
        rules = list(request.rules)
    elif request.entries:
        texts = dict(_edits(patch, request.entries, request.rules))
        documents = dict.fromkeys(entry.document for entry in request.entries)
        rules = [
            e.rule for d in documents for e in read_rules(replace(d, text=texts.get(d, d.text)))
        ]
    else:
        replaced = {id(rule) for proposal in patch for rule in proposal.old}
        rules = [rule for rule in request.rules if id(rule) not in replaced]
        rules += [rule for proposal in patch for rule in proposal.new]
    asked = ReplayRequest(
        rules=rules, baseline=request.rules, policy=Policy(no_regressions=True), explain=False
    )
    return run_replay(asked, run, progress)


def _effect(replays: Sequence[RuleReplay], later: Window) -> Effect:
    def false(window: Window | None, old: bool) -> int:
        sides = (replay.baseline if old else replay.candidate for replay in replays)
        ranges = [side.in_range for side in sides if side and side.in_range]
        return sum(count(each.judgement, window or each.window).events.fp for each in ranges)

    before = sum(len(first_catches(r.baseline.outcome.catches)) for r in replays if r.baseline)
    after = sum(len(first_catches(r.candidate.outcome.catches)) for r in replays)
    return Effect(
        (false(None, True), false(None, False)),
        (false(later, True), false(later, False)),
        (before, after),
    )


def _usefulness(effect: Effect) -> tuple[int, int]:
    return effect.caught[0] - effect.caught[1], effect.false_alarms[1] - effect.false_alarms[0]

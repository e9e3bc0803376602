"""A remedy is a function that proposes a change for one kind of fault, or returns None."""

from collections.abc import Callable, Sequence

from alertscore.core.record.answers import about_finding, said
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.remedies import broken, misses, noise, reverts
from alertscore.service.advice.result import Caveat, Proposal
from alertscore.service.errors import noting
from alertscore.service.progress import Progress
from alertscore.service.replay.result import RuleReplay

Remedy = Callable[[RuleReplay, Baseline], Proposal | None]

# For each rule, the first remedy of a list that returns a proposal is used.
FOR_BROKEN_RULES: Sequence[Remedy] = (
    reverts.fix_outdated,
    broken.fix_dead,
    broken.fix_stopped,
    broken.fix_empty_range,
    broken.fix_stuck,
    broken.fix_expired_countdown,
    broken.fix_duplicate,
    misses.fix_blind,
)
FOR_NOISE: Sequence[Remedy] = (noise.fix_noisy,)


def propose(
    remedies: Sequence[Remedy],
    baseline: Baseline,
    earlier: Sequence[Proposal],
    notes: list[str],
    progress: Progress,
) -> list[Proposal]:
    """Apply the remedies to each rule, and return the proposals, at most one for each rule.

    A recommended change takes the place of one that is not. What could not be tried is noted.
    """
    proposals = {proposal.rule: proposal for proposal in earlier}
    for done, rule in enumerate(baseline.replay.rules, 1):
        old = proposals.get(rule.name)
        if rule.finding and (old is None or old.caveat):
            with noting(notes.append, f"no change could be tried for {rule.name}: "):
                new = _first_remedy(remedies, rule, baseline)
                if new and (old is None or not new.caveat):
                    proposals[rule.name] = new
        progress(done / len(baseline.replay.rules))
    return list(proposals.values())


def _first_remedy(
    remedies: Sequence[Remedy], rule: RuleReplay, baseline: Baseline
) -> Proposal | None:
    is_reminder = rule.finding is not None and rule.finding.kind == "reminder"
    usable = [
        remedy for remedy in remedies if remedy is broken.fix_expired_countdown or not is_reminder
    ]
    proposal = next(filter(None, (remedy(rule, baseline) for remedy in usable)), None)
    answers = baseline.run.scorer.inputs.answers.get(rule.name, {})
    if proposal and said(answers, about_finding(proposal.finding)) is False:
        return None
    if proposal and any(old.reads_own_alerts for old in rule.candidate.rules):
        caveat = Caveat("reads_own_alerts")
        return Proposal(rule=proposal.rule, finding=proposal.finding, caveat=caveat)
    return proposal

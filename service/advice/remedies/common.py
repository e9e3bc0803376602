"""What the remedies share."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.inference.flap_groups import is_rare, occasions
from alertscore.core.promql.syntax import same_expression
from alertscore.core.rules.rule import Rule
from alertscore.core.times import DAY, Millis
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import Caveat, Proposal, Repair, Replacement, RuleFault
from alertscore.service.replay.result import RuleReplay


def mended(
    old: Rule,
    new: Rule,
    finding: str,
    fault: RuleFault,
    baseline: Baseline,
    selector: str = "",
    since: Millis | None = None,
    is_guess: bool = False,
) -> Proposal:
    """Propose a repaired rule. It is recommended unless it is a guess or fires too often."""
    window, alerts = baseline.window, baseline.alerts_of(new)
    start, end = alerts.start, alerts.end.clip(max=window.end)
    is_outside = baseline.run.scorer.inputs.record.is_outside(start)
    false_occasions = occasions(start[is_outside], end[is_outside])
    is_copy = any(
        same_expression(new.expr, rule.expr) for rule in baseline.rules if rule is not old
    )
    caveat = None
    if is_guess or is_copy:
        caveat = Caveat("guess")
    elif not is_rare(false_occasions, window.end - window.start) or (end - start > DAY).any():
        caveat = Caveat("fires_often")
    basis = Repair(fault, occasions(start, end), selector, since)
    return Proposal.of(finding, old, new, basis, caveat)


def deletion(replay: RuleReplay, caveat: Caveat | None = None) -> Proposal:
    """Offer to delete the rules of a name. That is never recommended."""
    assert replay.finding
    return Proposal(
        rule=replay.name,
        finding=replay.finding.kind,
        basis=[replay.finding],
        replacements=[Replacement(rule) for rule in replay.candidate.rules],
        caveat=caveat or Caveat("yours_to_decide"),
    )


def together(proposals: Sequence[Proposal]) -> Proposal:
    """Combine the proposals for rules that share a name into one.

    If some are recommended, only those are included, and the rest become the bolder change.
    """
    if len(proposals) == 1:
        return proposals[0]
    changes = [proposal for proposal in proposals if proposal.is_change]
    recommended = [proposal for proposal in changes if not proposal.caveat]
    if not changes:
        return proposals[0]
    boldest = [proposal.bolder or proposal for proposal in changes]
    bolder = _joined(boldest) if recommended and boldest != recommended else None
    simpler = [proposal.fallback or proposal for proposal in recommended]
    fallback = together(simpler) if simpler != recommended else None
    return replace(_joined(recommended or changes), bolder=bolder, fallback=fallback)


def _joined(proposals: Sequence[Proposal]) -> Proposal:
    return Proposal(
        rule=proposals[0].rule,
        finding=proposals[0].finding,
        basis=[basis for proposal in proposals for basis in proposal.basis],
        replacements=[each for proposal in proposals for each in proposal.replacements],
        caveat=next((proposal.caveat for proposal in proposals if proposal.caveat), None),
    )

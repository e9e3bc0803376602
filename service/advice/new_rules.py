"""New rules: for the incidents that nothing caught, and the failures that nothing would notice."""

from collections.abc import Sequence

import numpy as np

from alertscore.core.drills.failures import Drill
from alertscore.core.drills.holes import open_holes
from alertscore.core.inference.flap_groups import is_rare, occasions
from alertscore.core.record.answers import rejected_holes
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import by_name
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import Judgement
from alertscore.core.search import heuristics
from alertscore.core.wording import some
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.explain import explain
from alertscore.service.advice.result import Caveat, HoleFix, IncidentDraft, Proposal
from alertscore.service.drills.hole_rules import HoleRule, rule_for_hole, unwatched_by_rule
from alertscore.service.errors import noting
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.rule_expectations import expectations_of

# A new rule is recommended only for a dead exporter, since that disables the user's own rules.
_RECOMMENDED = "target_down"


def draft_for_gaps(
    baseline: Baseline, proposals: Sequence[Proposal], notes: list[str], progress: Progress
) -> list[Proposal]:
    """Draft a rule for each recent incident that neither a rule nor a proposal catches."""
    gaps = _gaps(baseline, proposals)
    taken = set(by_name(baseline.rules))
    drafted, unexplained = [], []
    for done, incident in enumerate(gaps):
        with noting(notes.append, f'no rule was sought for "{incident.name}": '):
            draft = explain(incident, baseline.run, share_of(progress, done, len(gaps))).draft
            if draft is None or not is_rare(draft.false_occasions, draft.observed):
                unexplained.append(f'"{incident.name}"')
            elif draft.rule.name not in taken:
                taken.add(draft.rule.name)
                caveat = None if draft.is_convincing else Caveat("coincidence")
                drafted.append(
                    Proposal.of("gap", None, draft.rule, IncidentDraft(draft, incident), caveat)
                )
    if unexplained:
        notes.append(f"nothing caught {some(unexplained, 3)}, and no series shows it reliably")
    return drafted


def _gaps(baseline: Baseline, proposals: Sequence[Proposal]) -> list[Incident]:
    uncaught = baseline.uncaught_after([proposal for proposal in proposals if not proposal.caveat])
    # Limit to the latest incidents, caught or not, or each run would draft rules for older ones.
    incidents = baseline.run.scorer.inputs.record.incidents
    in_window = incidents.events[baseline.window.rows(incidents.start)]
    latest = {incident.id for incident in in_window[-heuristics.LATEST_INCIDENTS :]}
    return [incident for incident in uncaught if incident.end and incident.id in latest]


def draft_for_holes(
    baseline: Baseline, earlier: Sequence[Proposal], notes: list[str]
) -> list[Proposal]:
    """Propose the standard rule for each unnoticed kind of failure, if it passes the drills."""
    drilled = baseline.drilled
    if drilled is None:
        return []
    listings = (rule.candidate.listing for rule in baseline.replay.rules)
    alerts = [listing.judgement.alerts for listing in listings if listing]
    driller, paging = baseline.run.driller(baseline.rules, alerts), baseline.run.paging
    holes = open_holes(drilled, rejected_holes(baseline.run.scorer.inputs.answers))
    proposals: list[Proposal] = []
    closed: set[Drill] = set()
    for unwatched in unwatched_by_rule(holes):
        results = [result for result in unwatched if result.drill not in closed]
        failure = unwatched[0].drill.failure
        blinding = [result for result in results if result.blind and failure == _RECOMMENDED]
        if not results:
            continue
        taken = [proposal.rule for proposal in (*earlier, *proposals)]
        with noting(notes.append, f"no rule was drafted for {failure}: "):
            hole_rule = rule_for_hole(blinding or results, baseline.rules, driller, paging, taken)
            if hole_rule is None:
                notes.append(f"the standard rule for {failure} did not pass the simulation here")
                continue
            proposals.append(_proposal(hole_rule, baseline, is_recommended=bool(blinding)))
            if not proposals[-1].caveat:
                open_drills = [result.drill for hole in holes for result in hole.results]
                with_it = driller.run([hole_rule.rule], list(dict.fromkeys(open_drills)), Paging())
                closed |= {result.drill for result in with_it.all_noticed}
    return proposals


def _proposal(hole_rule: HoleRule, baseline: Baseline, is_recommended: bool) -> Proposal:
    """The proposal to add a rule, with what it would have done in the history."""
    rule, window = hole_rule.rule, baseline.window
    alerts = baseline.alerts_of(rule)
    scorer = baseline.run.scorer_until(window.end)
    judgement = expectations_of(scorer, rule.name, [rule]).judge(alerts, window)
    caveat = None if is_recommended else Caveat("yours_to_decide")
    if not is_rare(_false_occasions(judgement, window), window.end - window.start):
        caveat = Caveat("fires_often")
    basis = HoleFix(
        failures=list(dict.fromkeys(result.drill.title for result in hole_rule.closed)),
        drills=len(hole_rule.closed),
        blind=list(dict.fromkeys(name for result in hole_rule.closed for name in result.blind)),
        firings=len(alerts),
        observed=window.end - window.start,
        is_muted_at_times=hole_rule.is_muted_at_times,
    )
    return Proposal.of("hole", hole_rule.old, rule, basis, caveat)


def _false_occasions(judgement: Judgement, window: Window) -> int:
    """How often a rule fired and caught nothing. Series that fire at once count once."""
    is_unmatched = judgement.is_unmatched
    ends = np.minimum(judgement.alerts.end, window.end)
    return occasions(judgement.alerts.start[is_unmatched], ends[is_unmatched])

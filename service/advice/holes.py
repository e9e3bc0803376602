"""New rules for the simulated failures that nothing would notice."""

from collections.abc import Sequence

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.drills.failures import Drill
from alertscore.core.drills.holes import open_holes
from alertscore.core.record.answers import rejected_holes
from alertscore.core.rules.routing import Paging
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.windows import Window
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Caveat, Closing, Proposal
from alertscore.service.errors import noting
from alertscore.service.replay.drills.closing import Closer, closer_for, unwatched_by_rule
from alertscore.service.replay.expectations import expectations_of
from alertscore.service.replay.notifying import paging_of

# An exporter's death is the one hole that makes rules useless which the user has chosen to have.
_RECOMMENDED = "target_down"


def draft_for_holes(
    baseline: Baseline, earlier: Sequence[Proposal], notes: list[str]
) -> list[Proposal]:
    """For each kind of failure that goes unnoticed, its usual rule, if that passes the drills."""
    drilled = baseline.replay.drills.before
    if drilled is None:
        return []
    listings = (rule.candidate.listing for rule in baseline.replay.rules)
    alerts = [listing.judgement.alerts for listing in listings if listing]
    driller, paging = baseline.run.driller(baseline.rules, alerts), paging_of(baseline.run)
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
            closer = closer_for(blinding or results, baseline.rules, driller, paging, taken)
            if closer is None:
                notes.append(f"the usual rule for {failure} does not pass its drill here")
                continue
            proposals.append(_proposal(closer, baseline, is_recommended=bool(blinding)))
            if not proposals[-1].caveat:
                open_drills = [result.drill for hole in holes for result in hole.results]
                with_it = driller.run([closer.rule], list(dict.fromkeys(open_drills)), Paging())
                closed |= {result.drill for result in with_it.all_noticed}
    return proposals


def _proposal(closer: Closer, baseline: Baseline, is_recommended: bool) -> Proposal:
    """The proposal to add a rule, with what it would have done in the history."""
    rule, window = closer.rule, baseline.window
    alerts = baseline.alerts_of(rule)
    judgement = expectations_of(baseline.run.scorer, rule.name, [rule]).judge(alerts, window)
    caveat = None if is_recommended else Caveat("yours_to_decide")
    if _idle_occasions(judgement, window) > heuristics.MOST_DRAFT_FALSE_ALARMS:
        caveat = Caveat("fires_often")
    basis = Closing(
        failures=list(dict.fromkeys(result.drill.title for result in closer.closed)),
        drills=len(closer.closed),
        blind=list(dict.fromkeys(name for result in closer.closed for name in result.blind)),
        firings=len(alerts),
        observed=window.end - window.start,
        is_muted_at_times=closer.is_muted_at_times,
    )
    return Proposal.of("hole", closer.old, rule, basis, caveat)


def _idle_occasions(judgement: Judgement, window: Window) -> int:
    """How often a rule fired outside the incidents. Series that fire at once count once."""
    is_idle = np.isin(judgement.alert_outcome, (AlertOutcome.FALSE, AlertOutcome.UNREVIEWED))
    ends = np.minimum(judgement.alerts.end, window.end)
    return len(Spans.union(judgement.alerts.start[is_idle], ends[is_idle]).start)

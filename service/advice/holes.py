"""New rules for the simulated failures that nothing would notice."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count as count_from

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.drills.drafting import drafted_expression, drafted_for
from alertscore.core.drills.failures import Failure
from alertscore.core.drills.results import UNWATCHED_CAUSES, Drilled, DrillResult
from alertscore.core.record.answers import rejected_holes
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.windows import Window
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Caveat, Closing, Proposal
from alertscore.service.errors import noting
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
    taken = {rule.name for rule in baseline.rules} | {proposal.rule for proposal in earlier}
    rejected = rejected_holes(baseline.run.scorer.inputs.answers)
    proposals: list[Proposal] = []
    closed: set[str] = set()
    for failure in baseline.run.driller.failures:
        unwatched = [r for r in _unwatched(drilled, failure, rejected) if r.drill.id not in closed]
        blinding = [result for result in unwatched if result.blind]
        is_recommended = failure.name == _RECOMMENDED and bool(blinding)
        holes = blinding if is_recommended else unwatched
        if not (holes and failure.rule):
            continue
        old, rule = _draft(failure.rule, holes, baseline.rules, taken)
        with noting(notes.append, f"no rule was drafted for {failure.name}: "):
            proposal = _proven(old, rule, holes, baseline, is_recommended)
            if proposal is None:
                notes.append(f"the usual rule for {failure.name} does not pass its drill here")
                continue
            proposals.append(proposal)
            taken.add(rule.name)
            if not proposal.caveat:
                closed |= _noticed_by(rule, drilled.results, baseline)
    return proposals


def _unwatched(drilled: Drilled, failure: Failure, rejected: Collection[str]) -> list[DrillResult]:
    return [
        result
        for result in drilled.results
        if result.drill.kind is failure
        and result.cause in UNWATCHED_CAUSES
        and result.hole_id not in rejected
    ]


def _draft(
    usual: Rule, holes: Sequence[DrillResult], rules: Sequence[Rule], taken: Collection[str]
) -> tuple[Rule | None, Rule]:
    """The rule for these holes, and the earlier draft that it extends, if there is one."""
    subjects = [result.drill.labels for result in holes]
    names = (f"{'Other' * count}{usual.name}" for count in count_from())
    while (name := next(names)) in taken:
        for old in by_name(rules).get(name, ()):
            if earlier := drafted_for(usual.expr, old.expr):
                return old, replace(old, expr=drafted_expression(usual.expr, [*earlier, *subjects]))
    return None, replace(usual, name=name, expr=drafted_expression(usual.expr, subjects))


def _noticed_by(rule: Rule, results: Sequence[DrillResult], baseline: Baseline) -> set[str]:
    drills = [result.drill for result in results]
    drilled = baseline.run.driller.run([rule], drills, paging_of(baseline.run))
    return {result.drill.id for result in drilled.results if result.is_noticed}


def _proven(
    old: Rule | None,
    rule: Rule,
    holes: Sequence[DrillResult],
    baseline: Baseline,
    is_recommended: bool,
) -> Proposal | None:
    """The proposal to add a rule, with what it would have done in the history."""
    if len(_noticed_by(rule, holes, baseline)) < len(holes):
        return None
    window, alerts = baseline.window, baseline.alerts_of(rule)
    judgement = expectations_of(baseline.run.scorer, rule.name, [rule]).judge(alerts, window)
    idle = _idle_occasions(judgement, window)
    caveat = None if is_recommended else Caveat("yours_to_decide")
    if idle > heuristics.MOST_DRAFT_FALSE_ALARMS:
        caveat = Caveat("fires_often")
    blind = list(dict.fromkeys(name for result in holes for name in result.blind))
    titles = list(dict.fromkeys(result.drill.title for result in holes))
    basis = Closing(titles, len(holes), blind, len(alerts), window.end - window.start)
    return Proposal.of("hole", old, rule, basis, caveat)


def _idle_occasions(judgement: Judgement, window: Window) -> int:
    """How often a rule fired outside the incidents. Series that fire at once count once."""
    is_idle = np.isin(judgement.alert_outcome, (AlertOutcome.FALSE, AlertOutcome.UNREVIEWED))
    ends = np.minimum(judgement.alerts.end, window.end)
    return len(Spans.union(judgement.alerts.start[is_idle], ends[is_idle]).start)

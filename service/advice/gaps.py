"""New rules for the incidents that nothing caught."""

from collections.abc import Sequence

from alertscore.core.advice import heuristics
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import by_name
from alertscore.core.wording import some
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.explain import explain
from alertscore.service.advice.results import Caveat, Drafted, Proposal
from alertscore.service.errors import noting
from alertscore.service.progress import Progress, share_of


def draft_for_gaps(
    baseline: Baseline, proposals: Sequence[Proposal], notes: list[str], progress: Progress
) -> list[Proposal]:
    """Draft a rule for each recent incident that no rule catches, or is about to."""
    gaps = _gaps(baseline, proposals)
    taken = set(by_name(baseline.rules))
    drafted, unexplained = [], []
    for done, incident in enumerate(gaps):
        with noting(notes.append, f'no rule was sought for "{incident.name}": '):
            draft = explain(incident, baseline.run, share_of(progress, done, len(gaps))).draft
            if draft is None or draft.false_alarms > heuristics.MOST_DRAFT_FALSE_ALARMS:
                unexplained.append(f'"{incident.name}"')
            elif draft.rule.name not in taken:
                taken.add(draft.rule.name)
                caveat = None if draft.is_convincing else Caveat("coincidence")
                drafted.append(
                    Proposal.of("gap", None, draft.rule, Drafted(draft, incident), caveat)
                )
    if unexplained:
        notes.append(f"nothing caught {some(unexplained, 3)}, and no series tells of it reliably")
    return drafted


def _gaps(baseline: Baseline, proposals: Sequence[Proposal]) -> list[Incident]:
    uncaught = baseline.uncaught_after([proposal for proposal in proposals if not proposal.caveat])
    # Counted among all incidents and not among the gaps, or a second run would reach further back.
    incidents = baseline.run.scorer.inputs.record.incidents
    in_window = incidents.events[baseline.window.rows(incidents.start)]
    latest = {incident.id for incident in in_window[-heuristics.LATEST_INCIDENTS :]}
    return [incident for incident in uncaught if incident.end and incident.id in latest]

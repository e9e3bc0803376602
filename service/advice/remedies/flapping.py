"""The remedy for a rule that fires again and again in one incident."""

import numpy as np
from msgspec.structs import replace

from alertscore.core.inference.heuristics import FLAPS
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.search import heuristics
from alertscore.core.search.edits import Edit
from alertscore.core.search.trial import Trial
from alertscore.service.advice.result import Basis, Loosened, Proposal, Replacement, Steadied
from alertscore.service.tuning.protection import Protection


def with_steadying(proposal: Proposal | None, protection: Protection) -> Proposal | None:
    """Add the shortest `keep_firing_for` that makes each incident one alert a series.

    It joins a recommended edit against noise, and otherwise takes that edit's place.
    """
    if len(protection.evidence) < FLAPS or protection.is_rejected("flapping"):
        return proposal
    rule = protection.rule
    safe = proposal if proposal and proposal.is_change and not proposal.caveat else None
    loosened = [basis for basis in safe.basis if isinstance(basis, Loosened)] if safe else []
    edit = loosened[0].edit if loosened else Edit.none(rule)
    before = protection.attempt(edit)
    if (edit.named and not edit.conditions) or (flaps := _most_in_one_incident(before)) < FLAPS:
        return proposal
    for keep in (keep for keep in heuristics.KEEPS if keep > rule.keep_firing_for):
        shorter = replace(edit, keep_firing_for=int(keep * heuristics.KEEP_MARGIN))
        if _most_in_one_incident(protection.attempt(shorter)) == 1:
            after = protection.attempt(replace(edit, keep_firing_for=keep))
            basis: list[Basis] = [
                *loosened,
                Steadied((len(before.alerts), len(after.alerts)), flaps),
            ]
            return Proposal(
                rule=rule.name,
                finding=safe.finding if safe else "flapping",
                basis=basis,
                replacements=[Replacement(rule, after.edit.applied_to(rule), basis)],
                otherwise=safe,
                bolder=safe.bolder
                if safe
                else proposal
                if proposal and proposal.is_change
                else None,
            )
    return proposal


def _most_in_one_incident(trial: Trial) -> int:
    judgement = trial.judgement
    is_own = judgement.alert_outcome <= AlertOutcome.REPEAT
    turns = np.stack((judgement.alert_incident[is_own], judgement.alerts.series[is_own]))
    return int(np.unique(turns, axis=1, return_counts=True)[1].max(initial=0))

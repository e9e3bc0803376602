"""Settling what a replayed rule is held to, from its live self and from its baseline."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.firing.expectations import Expectations
from alertscore.core.inference.candidate_roles import CandidateInferrer
from alertscore.core.inference.roles import Inferred
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule, annotated
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.settings import resolve


def expectations_of(
    scorer: Scorer, name: str, rules: Sequence[Rule] = (), replaces: str | None = None
) -> Expectations:
    """The incidents and settings for a candidate, as far as the config and the store decide them.

    It takes its settings from its own name if that has any, and else from the one it replaces.
    """
    inputs, live_name = scorer.inputs, replaces or name
    stored = inputs.rules.get(live_name, KnownRule(rule=live_name))
    # When the live rule appeared says nothing about when a candidate would have worked.
    known = annotated(replace(stored, since=None, absences=()), rules, scorer.warn)
    settings = resolve(scorer.config, scorer.at, [live_name, name], known)
    old_names = (live_name,) if live_name != name else ()
    implied: list[Incident] = []
    if not scorer.infers(settings):
        for source in sorted({name, live_name}):
            implied += judge(inputs.alerts_of(source), inputs.record, settings, scorer.at).implied
        return Expectations(inputs.record, settings, old_names, implied)

    knowledge = scorer.knowledge(live_name)
    knowledge = replace(knowledge, names=(live_name, name), rules=tuple(rules) or knowledge.rules)
    inferrer = CandidateInferrer(knowledge, scorer.context)
    for source in sorted({name, live_name}):
        if is_live(scorer, source):
            judgement = scorer.judge(source)
            implied += judgement.implied
            if isinstance(judgement.attribution, Inferred):
                inferrer = inferrer.settled_by(judgement.attribution)
    return Expectations(inputs.record, settings, old_names, implied, inferrer)


def is_live(scorer: Scorer, name: str) -> bool:
    """Whether the store has seen a rule of this name."""
    return name in scorer.inputs.alerts or name in scorer.inputs.rules


def settled_by(expectations: Expectations, baseline: Judgement) -> Expectations:
    """With inference, make a candidate answer for whatever its baseline caught, too."""
    inferrer, inferred = expectations.inferrer, baseline.attribution
    if not (isinstance(inferrer, CandidateInferrer) and isinstance(inferred, Inferred)):
        return expectations
    if baseline.settings.covers is None:
        caught = inferred.catches & baseline.record.unassigned
        inferred = replace(inferred, charged=inferred.charged | caught)
    return replace(expectations, inferrer=inferrer.settled_by(inferred))

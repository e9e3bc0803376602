"""Working out which incidents and settings a replayed rule is judged on."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.firing.expectations import Expectations, Linker
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule, annotated
from alertscore.core.scoring.matching import judge
from alertscore.core.scoring.settings import Settings
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.settings import resolve


def expectations_of(
    scorer: Scorer, name: str, rules: Sequence[Rule] = (), replaces: str | None = None
) -> Expectations:
    """The incidents and settings for a candidate, as far as the config and store decide them."""
    inputs, live_name = scorer.inputs, replaces or name
    settings = candidate_settings(scorer, name, rules, live_name)
    old_names = (live_name,) if live_name != name else ()
    implied: list[Incident] = []
    if not scorer.infers(settings):
        for source in sorted({name, live_name}):
            alerts = inputs.alerts_of(source)
            implied += judge(alerts, inputs.record, settings, scorer.known_until).implied
        return Expectations(inputs.record, settings, old_names, implied)

    from alertscore.core.firing.inferring_linker import InferringLinker  # only now is it needed

    rule_context = replace(scorer.rule_context(live_name), names=(live_name, name))
    if rules:
        rule_context = replace(rule_context, rules=tuple(rules), earlier_holds=())
    linker: Linker = InferringLinker(rule_context, scorer.inference.context)
    for source in sorted({name, live_name}):
        if is_live(scorer, source):
            judgement = scorer.judge(source)
            implied += judgement.implied
            linker = linker.settled_by(judgement)
    return Expectations(inputs.record, settings, old_names, implied, linker)


def candidate_settings(
    scorer: Scorer, name: str, rules: Sequence[Rule], live_name: str
) -> Settings:
    """A candidate's settings: its own where it has any, and else those of the rule it replaces."""
    stored = scorer.inputs.rules.get(live_name, KnownRule(rule=live_name))
    # When the live rule appeared says nothing about when a candidate would have worked.
    known = annotated(replace(stored, since=None, absences=()), rules, scorer.warn)
    return scorer.with_host_map(resolve(scorer.config, scorer.at, [live_name, name], known))


def is_live(scorer: Scorer, name: str) -> bool:
    """Whether the store has seen a rule of this name."""
    return name in scorer.inputs.alerts or name in scorer.inputs.rules

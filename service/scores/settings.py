"""The one place that decides which settings a rule is scored with."""

from collections.abc import Sequence
from dataclasses import replace

from alertscore.core.rules.known import KnownRule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.settings import Settings
from alertscore.core.times import Millis
from alertscore.service.config import Config, Scoring


def resolve(
    config: Config, at: Millis, names: Sequence[str] = (), known: KnownRule | None = None
) -> Settings:
    """The global values, then the rule's annotations, then the config's word on each name."""
    settings = _over(config.scoring, Settings())
    if known is not None:
        settings = replace(
            settings,
            since=max((t for t in (known.since, settings.since) if t is not None), default=None),
            lead=settings.lead if known.lead is None else known.lead,
            lead_given=settings.lead_given or known.lead is not None,
            covers=known.covers or settings.covers,
            absences=known.absences,
        )
    for name in names:
        if name in config.rules:
            settings = _over(config.rules[name], settings)
    if config.retention:  # what has been removed is unknown, not quiet
        settings = replace(settings, since=max(settings.since or 0, config.kept_since(at)))
    return settings


def of_live_rule(config: Config, inputs: ScoringInputs, rule: str, at: Millis) -> Settings:
    known, alerts = inputs.rules.get(rule), inputs.alerts_of(rule)
    settings = resolve(config, at, [rule], known)
    if known is None or known.since is None or not len(alerts) or alerts.start[0] >= known.since:
        return settings
    # An alert proves that the rule existed, and it may have caught an incident under way.
    first, incidents = alerts.start[0], inputs.record.incidents
    under_way = incidents.ends(settings.open_incident_limit) + settings.grace >= first
    since = int(incidents.start[under_way].min(initial=first))
    return resolve(config, at, [rule], replace(known, since=since))


def _over(given: Scoring, base: Settings) -> Settings:
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    if "ignore_labels" in changes:
        changes["ignore_labels"] = frozenset(given.ignore_labels)
    return replace(base, **changes, lead_given=base.lead_given or "lead" in changes)

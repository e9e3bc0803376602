"""The one place that decides which settings a rule is scored with."""

from collections.abc import Sequence

from msgspec.structs import replace

from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.settings import Settings
from alertscore.core.times import Millis
from alertscore.service.config import Config, Scoring


def resolve(
    config: Config, at: Millis, names: Sequence[str] = (), known: KnownRule | None = None
) -> Settings:
    """A rule's settings: the global ones, then its annotations, then the config for each name."""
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
    """A live rule's settings. Its record begins early enough to hold its first alert."""
    known_rule = inputs.rules.get(rule)
    alerts = inputs.alerts_of(rule)
    settings = resolve(config, at, [rule], known_rule)
    if (
        known_rule is None
        or known_rule.since is None
        or not len(alerts)
        or alerts.start[0] >= known_rule.since
    ):
        return settings
    # An alert proves that the rule existed, and it may have caught an incident under way.
    first = alerts.start[0]
    incidents = inputs.record.incidents
    under_way = incidents.ends(settings.open_incident_limit) + settings.grace >= first
    since = int(incidents.start[under_way].min(initial=first))
    return resolve(config, at, [rule], replace(known_rule, since=since))


def _over(given: Scoring, base: Settings) -> Settings:
    """The base settings, overridden by those that the config spells out."""
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    if "ignore_labels" in changes:
        changes["ignore_labels"] = frozenset(given.ignore_labels)
    return replace(base, **changes, lead_given=base.lead_given or "lead" in changes)

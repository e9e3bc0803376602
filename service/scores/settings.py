"""Which rules are scored, and the one place that decides with which settings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import quoted, suggest
from alertscore.core.inference.context import RuleContext
from alertscore.core.inference.countdowns import is_countdown
from alertscore.core.inference.heuristics import FEWEST_RULES_IN_SET
from alertscore.core.promql.syntax import metric_names
from alertscore.core.record.answers import INFERENCE, said
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.settings import Infer, Settings
from alertscore.core.scoring.unread import Unread
from alertscore.core.times import Millis
from alertscore.service.config import Config, Scoring
from alertscore.service.errors import NotFoundError


class Scope(Struct, frozen=True, dict=True):
    """The config and what is stored, at one time: which rules are scored, and how."""

    config: Config
    inputs: ScoringInputs
    at: Millis
    warn: Callable[[str], None] = lambda _: None
    infers_by_default: bool | None = None  # None: by what the store holds

    @property
    def unread(self) -> Unread:
        """The times for which alerts are not known."""
        return self.inputs.sources.unread(self.at)

    @cached_property
    def known_until(self) -> Millis:
        """The time as of which rules are judged. Later time is unread, and not quiet."""
        return self.unread.alerts_until(self.at)

    @property
    def unread_since(self) -> Millis | None:
        """When the stored alerts end, or None if they are up to date."""
        return self.known_until if self.known_until < self.at else None

    def window(self, length: Millis) -> Window:
        """The latest window of this length for which the alerts are known."""
        return Window.ending(self.known_until, length)

    def rule_names(self) -> list[str]:
        """Every rule that has fired, is loaded or is named anywhere, less the excluded ones."""
        inputs, at = self.inputs, self.at
        starts = inputs.record.incidents.start
        names = {
            rule for rule, table in inputs.alerts.items() if len(table) and table.start[0] <= at
        }
        names |= {rule for rule, rows in inputs.record.named.items() if starts[rows[0]] <= at}
        names |= {rule for rule, known in inputs.rules.items() if known.loaded}
        return sorted((names | self.config.rules.keys()) - set(self.config.exclude_rules))

    def require(self, rule: str) -> None:
        """Raise NotFoundError unless the rule is scored."""
        if rule not in (names := self.rule_names()):
            excluded = rule in self.config.exclude_rules
            advice = "it is in exclude_rules" if excluded else suggest(rule, names)
            raise NotFoundError(f"no rule {quoted(rule)} is scored; {advice}")

    def settings_of(self, rule: str) -> Settings:
        """A live rule's settings. Its record begins early enough to hold its first alert."""
        known_rule = self.inputs.rules.get(rule)
        alerts = self.inputs.alerts_of(rule)
        settings = self.resolved(rule, known_rule)
        if known_rule is None or known_rule.since is None:
            return settings
        if not len(alerts) or alerts.start[0] >= known_rule.since:
            return settings
        # An alert proves that the rule existed, and it may have caught an incident under way.
        first = alerts.start[0]
        incidents = self.inputs.record.incidents
        under_way = incidents.ends(settings.open_incident_limit) + settings.grace >= first
        since = int(incidents.start[under_way].min(initial=first))
        return self.resolved(rule, replace(known_rule, since=since))

    def resolved(self, rule: str | None = None, known: KnownRule | None = None) -> Settings:
        """The settings for judging a rule's stored alerts, or with no rule those of all rules."""
        unread = self.unread
        if rule is None:
            settings = resolve(self.config, self.at)
            settings = replace(settings, unread=unread.of_all, partly_unread=unread.of_any)
        else:
            settings = self.with_host_map(resolve(self.config, self.at, [rule], known))
            settings = replace(settings, unread=self.inputs.sources.unread_of(rule, self.at))
        return replace(settings, history_start=self._history_start(settings))

    def _history_start(self, settings: Settings) -> Millis:
        """The time before which no alert was recorded, so that no miss can be known.

        It is 0 where the user supplied the alerts, since those are taken to be the whole story.
        """
        inputs = self.inputs
        if self.infers(settings):
            has_start = bool(inputs.rules or inputs.sent_rules)
        else:
            has_start = bool(inputs.sent_rules) and not inputs.has_supplied_history
        return inputs.alerts_since if has_start else 0

    def with_host_map(self, settings: Settings) -> Settings:
        """The settings with what is known of the labels for hosts, if those are compared."""
        if not self.is_exact_by_default(settings):
            return settings
        return replace(settings, host_map=self.inputs.host_map(settings.ignore_labels))

    def infers(self, settings: Settings | None = None) -> bool:
        """Whether inference is on with these settings, or without them for any rule."""
        if settings is not None:
            return self._is_on(settings.infer)
        by_rule = (own.infer for own in self.config.rules.values())
        return self._is_on(self.config.scoring.infer) or "on" in by_rule

    def is_exact_by_default(self, settings: Settings) -> bool:
        """Whether inference is off with these settings, although they do not say `off`."""
        return settings.infer == "auto" and not self.infers(settings)

    def _is_on(self, infer: Infer) -> bool:
        """Resolve the setting `infer`. This is the one place that says what `auto` means."""
        if infer != "auto":
            return infer == "on"
        for choice in (said(self.inputs.answers.get("", {}), INFERENCE), self.infers_by_default):
            if choice is not None:
                return choice
        return bool(self.inputs.rules) or self._is_sent_a_rule_set

    @cached_property
    def _is_sent_a_rule_set(self) -> bool:
        """Whether senders report on rules without `covers` that cannot all have the same job.

        That is so if there are many, or if their alerts' links show that they watch other things.
        Events that the user posted or imported are scored as they were labelled.
        """
        sent = set(self.inputs.sent_rules) - set(self.config.exclude_rules)
        unscoped = [rule for rule in sent if resolve(self.config, self.at, [rule]).covers is None]
        if len(unscoped) >= FEWEST_RULES_IN_SET:
            return True
        if self.inputs.sources.supplied_rules:
            return False
        # Only the first alert's expression, so that the answer does not change with each alert.
        exprs = [expr for rule in unscoped for expr in self.inputs.origins[rule].exprs[:1]]
        watched = filter(_are_raw_metrics, map(metric_names, exprs))
        is_mixed = any(one.isdisjoint(other) for one, other in combinations(watched, 2))
        return is_mixed or any(map(is_countdown, exprs))

    def rule_context(self, rule: str) -> RuleContext:
        """What inference knows of a rule, besides its alerts."""
        return RuleContext.of(self.inputs, rule)


def _are_raw_metrics(names: set[str]) -> bool:
    """Whether these names show what is watched. A recording rule's has a colon, and does not."""
    return bool(names) and all(name and ":" not in name for name in names)


def resolve(
    config: Config, at: Millis, names: Sequence[str] = (), known: KnownRule | None = None
) -> Settings:
    """A rule's settings: the global ones, then its annotations, then the config for each name."""
    settings = _override(config.scoring, Settings())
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
            settings = _override(config.rules[name], settings)
    if config.retention:  # what has been removed is unknown, not quiet
        settings = replace(settings, since=max(settings.since or 0, config.kept_since(at)))
    return settings


def _override(given: Scoring, base: Settings) -> Settings:
    """The base settings, overridden by those that the config spells out."""
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    if "ignore_labels" in changes:
        changes["ignore_labels"] = frozenset(given.ignore_labels)
    return replace(base, **changes, lead_given=base.lead_given or "lead" in changes)

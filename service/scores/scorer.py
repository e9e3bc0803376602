"""Judging live rules."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.errors import quoted, suggest
from alertscore.core.inference import near_misses
from alertscore.core.inference.duplicates import Duplicate, find_duplicates
from alertscore.core.inference.knowledge import Context, Knowledge
from alertscore.core.inference.roles import Inferred, infer
from alertscore.core.inference.subjects import subjects_of
from alertscore.core.record.answers import INFERENCE, said, said_of
from alertscore.core.record.evidence import NearMiss
from alertscore.core.scoring.counts import matched_incidents
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.errors import NotFoundError
from alertscore.service.scores.settings import of_live_rule, resolve


class Scorer(Struct, frozen=True, dict=True):
    """The config and what is stored, at one time."""

    config: Config
    inputs: ScoringInputs
    at: Millis
    warn: Callable[[str], None] = lambda _: None
    infers_by_default: bool | None = None  # None: if a server's loaded rules are known
    # These spare working them out again, which takes a look at every rule.
    known_claims: Flags | None = None
    known_duplicates: dict[str, Duplicate] | None = None
    known_context: Context | None = None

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
        if rule not in (names := self.rule_names()):
            excluded = rule in self.config.exclude_rules
            advice = "it is in exclude_rules" if excluded else suggest(rule, names)
            raise NotFoundError(f"no rule {quoted(rule)} is scored; {advice}")

    def settings(self, rule: str | None = None) -> Settings:
        """A live rule's, or those that hold across rules."""
        if rule is not None:
            return of_live_rule(self.config, self.inputs, rule, self.at)
        settings = resolve(self.config, self.at)
        if self.infers(settings) and self.inputs.rules:  # a log may be older than the alerts
            return replace(settings, since=max(settings.since or 0, self._first_rule_since))
        return settings

    @cached_property
    def _first_rule_since(self) -> Millis:
        began, incidents = self.context.since, self.inputs.record.incidents
        under_way = incidents.ends(self.config.scoring.open_incident_limit) >= began
        return int(incidents.start[under_way].min(initial=began))

    def infers(self, settings: Settings | None = None) -> bool:
        """Whether inference is on. This is the one place that resolves `auto`."""
        infer = settings.infer if settings else self.config.scoring.infer
        if infer != "auto":
            return infer == "on"
        for choice in (said(self.inputs.answers.get("", {}), INFERENCE), self.infers_by_default):
            if choice is not None:
                return choice
        return bool(self.inputs.rules)

    def without_retention(self) -> "Scorer":
        """The same scorer, for events that the store's retention does not bind."""
        return replace(self, config=self.config.model_copy(update={"retention": None}))

    def judge(self, rule: str, known: Inferred | None = None) -> Judgement:
        """`known` spares inferring again what the rule's own alerts show."""
        settings = self.settings(rule)
        if inferred := known or self.infer(rule):
            inferred = inferred.missing(self.assumed_misses(rule))
        alerts = self.inputs.alerts_of(rule)
        return judge(alerts, self.inputs.record, settings, self.at, attribution=inferred)

    @cached_property
    def context(self) -> Context:
        return self.known_context or Context.of(
            self.inputs, resolve(self.config, self.at), self.config.zone, self.at
        )

    @cached_property
    def duplicates(self) -> dict[str, Duplicate]:
        if self.known_duplicates is not None:
            return self.known_duplicates
        inputs = self.inputs
        loaded = [n for n in self.rule_names() if n not in inputs.rules or inputs.rules[n].loaded]
        alerts = {name: inputs.alerts[name] for name in loaded if name in inputs.alerts}
        rules = {name: known.current for name, known in inputs.rules.items()}
        return find_duplicates(alerts, rules, frozenset(self.config.scoring.ignore_labels), self.at)

    def knowledge(self, rule: str) -> Knowledge:
        inputs = self.inputs
        rules = inputs.rules[rule].current if rule in inputs.rules else ()
        return Knowledge(
            (rule,), rules, inputs.answers.get(rule, {}), inputs.rule_evidence.get(rule)
        )

    def infer(self, rule: str) -> Inferred | None:
        """What one rule's own alerts show. Its misses depend on the other rules too."""
        if not self.infers(settings := self.settings(rule)):
            return None
        alerts, record = self.inputs.alerts_of(rule), self.inputs.record
        return infer(alerts, record, settings, self.at, self.knowledge(rule), self.context)

    def claims_of(self, rule: str, inferred: Inferred | None) -> Flags:
        """The incidents that a rule caught, or that its `covers` takes on."""
        covers, record = self.settings(rule).covers, self.inputs.record
        caught = inferred.catches if inferred else matched_incidents(self.judge(rule))
        return caught | record.responsible([], covers) if covers else caught

    def knowing(self, claims: Flags) -> "Scorer":
        """The same scorer, told which incidents the rules claim."""
        if not self.infers():
            return replace(self, known_claims=claims)
        return replace(
            self, known_claims=claims, known_context=self.context, known_duplicates=self.duplicates
        )

    @cached_property
    def claims(self) -> Flags:
        if self.known_claims is not None:
            return self.known_claims
        claims = np.zeros(len(self.inputs.record.incidents), dtype=bool)
        for rule in self.rule_names():
            claims |= self.claims_of(rule, self.infer(rule))
        return claims

    @cached_property
    def near_misses(self) -> dict[str, dict[int, NearMiss]]:
        """The rules whose signal saw an incident without firing, and those incidents' rows."""
        record, ignored = self.inputs.record, frozenset(self.config.scoring.ignore_labels)
        by_rule: dict[str, dict[int, NearMiss]] = {}
        if evidence := self.inputs.incident_evidence:
            subjects = subjects_of(record, self.context.kinds, ignored)
            for row, miss in near_misses.on_subject(evidence, record, subjects):
                by_rule.setdefault(miss.rule, {}).setdefault(row, miss)
        return by_rule

    def assumed_misses(self, rule: str) -> dict[int, str]:
        """The incidents that nothing caught and that the rule's signal saw, with the reasons."""
        if not (seen := self.near_misses.get(rule)) or self.settings(rule).covers:
            return {}
        record, answers = self.inputs.record, self.inputs.answers.get(rule, {})
        misses = {}
        for row, miss in seen.items():
            word = said_of(answers, record.incidents.events[row])
            if word or (word is None and record.unassigned[row] and not self.claims[row]):
                misses[row] = (
                    miss.reason if word else f"assumed, since nothing caught it and {miss.reason}"
                )
        return misses

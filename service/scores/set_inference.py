"""Inference across the live rules: which are duplicates, and which missed an incident."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.inference import near_misses
from alertscore.core.inference.context import Context
from alertscore.core.inference.duplicates import Duplicate, find_duplicates
from alertscore.core.inference.questions import (
    Question,
    Questions,
    RuleQuestion,
    questions_of,
    rule_questions,
)
from alertscore.core.inference.roles import Inferred, infer
from alertscore.core.inference.subjects import subjects_of
from alertscore.core.record.answers import said_of
from alertscore.core.record.evidence import NearMiss
from alertscore.core.scoring.counts import matched_incidents
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import NO_SPANS
from alertscore.core.wording import counted
from alertscore.service.scores.settings import Scope, resolve


class KnownInference(Struct, frozen=True):
    """Results of an earlier inference across rules, kept because they are costly to make."""

    context: Context | None = None
    accounted_for: Flags | None = None
    duplicates: dict[str, Duplicate] | None = None


class SetInference(Struct, frozen=True, dict=True):
    """What inference concludes about live rules, each alone and all together."""

    scope: Scope
    known: KnownInference

    @cached_property
    def context(self) -> Context:
        return self.known.context or Context.of(
            self.scope.inputs,
            [rule for rule in self.scope.rule_names() if rule in self.scope.inputs.alerts],
            resolve(self.scope.config, self.scope.at),
            self.scope.config.zone,
            self.scope.at,
        )

    @cached_property
    def duplicates(self) -> dict[str, Duplicate]:
        if self.known.duplicates is not None:
            return self.known.duplicates
        inputs = self.scope.inputs
        loaded = [
            n for n in self.scope.rule_names() if n not in inputs.rules or inputs.rules[n].loaded
        ]
        alerts = {name: inputs.alerts[name] for name in loaded if name in inputs.alerts}
        rules = {name: known.current for name, known in inputs.rules.items()}
        return find_duplicates(
            alerts, rules, frozenset(self.scope.config.scoring.ignore_labels), self.scope.at
        )

    @cached_property
    def overall_settings(self) -> Settings:
        """The settings for figures across rules, which leave out incidents older than any rule."""
        scope = self.scope
        settings = resolve(scope.config, scope.at)
        if not scope.inputs.rules:
            return settings
        began, incidents = self.context.since, scope.inputs.record.incidents
        under_way = incidents.ends(settings.open_incident_limit) >= began
        since = int(incidents.start[under_way].min(initial=began))
        return replace(settings, since=max(settings.since or 0, since))

    def known_with(self, accounted_for: Flags) -> KnownInference:
        """What to keep for later, given the incidents that some rule accounts for."""
        return KnownInference(self.context, accounted_for, self.duplicates)

    def shared_by(self, rule: str) -> tuple[object, ...]:
        """All that one rule's inference takes from the other rules."""
        # A suspected outage matters only to the rules that fired during it.
        is_suspected = self.context.suspected.holds(self.scope.inputs.alerts_of(rule).start)
        context = replace(
            self.context, suspected=NO_SPANS, witnesses=self.context.witnesses & {rule}
        )
        return context, np.flatnonzero(is_suspected).tolist(), self.duplicates.get(rule)

    def infer(self, rule: str) -> Inferred | None:
        """Infer what one rule's own alerts show, without its misses, which depend on others.

        None for a rule whose own settings turn inference off.
        """
        if not self.scope.infers(settings := self.scope.settings_of(rule)):
            return None
        alerts, record = self.scope.inputs.alerts_of(rule), self.scope.inputs.record
        return infer(
            alerts, record, settings, self.scope.at, self.scope.rule_context(rule), self.context
        )

    def accounted_for_by(self, rule: str, inferred: Inferred | None) -> Flags:
        """The incidents that a rule caught, or that its `covers` takes on."""
        scope = self.scope
        settings, record = scope.settings_of(rule), scope.inputs.record
        if inferred:
            caught = inferred.catches
        else:
            caught = matched_incidents(
                judge(scope.inputs.alerts_of(rule), record, settings, scope.at)
            )
        return caught | record.responsible([], settings.covers) if settings.covers else caught

    @cached_property
    def accounted_for(self) -> Flags:
        if self.known.accounted_for is not None:
            return self.known.accounted_for
        accounted_for = np.zeros(len(self.scope.inputs.record.incidents), dtype=bool)
        for rule in self.scope.rule_names():
            accounted_for |= self.accounted_for_by(rule, self.infer(rule))
        return accounted_for

    @cached_property
    def near_misses(self) -> dict[str, dict[int, NearMiss]]:
        """Each rule's near misses, by the incident's row."""
        record = self.scope.inputs.record
        ignored = frozenset(self.scope.config.scoring.ignore_labels)
        by_rule: dict[str, dict[int, NearMiss]] = {}
        if evidence := self.scope.inputs.incident_evidence:
            subjects = subjects_of(record, self.context.kinds, ignored)
            for row, miss in near_misses.on_subject(evidence, record, subjects):
                by_rule.setdefault(miss.rule, {}).setdefault(row, miss)
        return by_rule

    def assumed_misses(self, rule: str) -> dict[int, str]:
        """The rule's near misses that count as misses, each with its reason, by row.

        They count if the user said so, or if no other rule accounts for the incident.
        """
        if not (seen := self.near_misses.get(rule)) or self.scope.settings_of(rule).covers:
            return {}
        record, answers = self.scope.inputs.record, self.scope.inputs.answers.get(rule, {})
        misses = {}
        for row, miss in seen.items():
            answer = said_of(answers, record.incidents.events[row])
            if answer or (
                answer is None and record.unassigned[row] and not self.accounted_for[row]
            ):
                misses[row] = (
                    miss.reason if answer else f"assumed, since nothing caught it and {miss.reason}"
                )
        return misses

    def misses_by_id(self, rule: str) -> dict[str, str]:
        """The reason for each of a rule's assumed misses, by the incident's id."""
        events = self.scope.inputs.record.incidents.events
        return {events[row].id: reason for row, reason in self.assumed_misses(rule).items()}

    def may_have_missed(self, rule: str) -> bool:
        """Whether a rule may count as missing an incident that nobody assigned to it."""
        return rule in self.near_misses or not self.scope.infers(self.scope.settings_of(rule))

    def questions(self, judgements: Iterable[Judgement]) -> Questions | None:
        """All that there is to ask about these rules."""
        about_alerts: list[Question] = []
        about_rules: list[RuleQuestion] = []
        for judgement in judgements:
            about_alerts += questions_of(judgement)
            about_rules += rule_questions(judgement)
        return Questions.of(about_alerts, about_rules, self.context)

    def evidence_notes(self) -> list[str]:
        """A note about missing evidence, if a poll would still find out more."""
        scope, inputs = self.scope, self.scope.inputs
        loaded = [n for n in scope.rule_names() if n in inputs.rules and inputs.rules[n].loaded]
        rules = sum(name not in inputs.rule_evidence for name in loaded)
        ended = (i for i in inputs.record.incidents.events if i.end and i.end < scope.at)
        unsearched = sum(incident.id not in inputs.incident_evidence for incident in ended)
        if not (loaded and (rules or unsearched)):
            return []
        what = [counted(n, noun) for n, noun in ((rules, "rule"), (unsearched, "incident")) if n]
        return [
            f"the metrics have not been searched yet for {' and '.join(what)}, so dead rules and "
            "misses may not show; the service does that within a minute, or run `alertscore poll`"
        ]


class NoInference(SetInference, frozen=True, dict=True):
    """Takes the place of inference where it is off, so that only labels and `covers` count."""

    @cached_property
    def overall_settings(self) -> Settings:
        return resolve(self.scope.config, self.scope.at)

    def known_with(self, accounted_for: Flags) -> KnownInference:
        return KnownInference(accounted_for=accounted_for)

    def shared_by(self, rule: str) -> tuple[object, ...]:
        return ()

    def questions(self, judgements: Iterable[Judgement]) -> None:
        return None

    def evidence_notes(self) -> list[str]:
        return []

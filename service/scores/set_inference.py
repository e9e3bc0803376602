"""Inference across the live rules: which are duplicates, and which missed an incident."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.inference.duplicates import Duplicate, find_duplicates
from alertscore.core.inference.inferred import Inferred
from alertscore.core.inference.questions import Questions, Unanswered
from alertscore.core.inference.roles import infer
from alertscore.core.record.answers import said_of
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.overall import incidents_in
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import NO_SPANS
from alertscore.core.wording import counted
from alertscore.service.scores.inference import BaseInference, KnownInference


class SetInference(BaseInference, frozen=True, dict=True):
    """What inference concludes about live rules, each alone and all together."""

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
        ignored = frozenset(self.scope.config.scoring.ignore_labels)
        return find_duplicates(alerts, rules, ignored, self.scope.known_until)

    def known_with(self, accounted_for: Flags) -> KnownInference:
        return KnownInference(self.context, accounted_for, self.duplicates)

    def shared_by(self, rule: str) -> tuple[object, ...]:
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
        rule_context = self.scope.rule_context(rule)
        return infer(alerts, record, settings, self.scope.known_until, rule_context, self.context)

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

    def may_have_missed(self, rule: str) -> bool:
        return rule in self.near_misses or not self.scope.infers(self.scope.settings_of(rule))

    def hides_misses(self, settings: Settings, window: Window) -> bool:
        if settings.covers or not self._unsearched.any():
            return False
        # Rules that are known only by their alerts all have the same settings.
        if (settings, window) not in self._hidden_misses:
            self._hidden_misses[settings, window] = self._has_unexplained_incident(settings, window)
        return self._hidden_misses[settings, window]

    @cached_property
    def _hidden_misses(self) -> dict[tuple[Settings, Window], bool]:
        return {}

    def _has_unexplained_incident(self, settings: Settings, window: Window) -> bool:
        """Whether nothing accounts for an unsearched incident that such a rule could have seen."""
        record = self.scope.inputs.record
        start, end = record.incidents.start, record.incidents.ends(settings.open_incident_limit)
        possible = self._unsearched & incidents_in(record, window) & settings.is_seen(start, end)
        possible &= (start >= (settings.since or 0)) & (start + settings.settle <= window.end)
        return bool(possible.any() and (possible & ~self.accounted_for).any())

    @cached_property
    def _unsearched(self) -> Flags:
        """The incidents that name no rule, and whose metrics were not searched.

        Inference finds a miss only in the metrics, so for these it finds none.
        """
        inputs = self.scope.inputs
        searched = (key for key, evidence in inputs.incident_evidence.items() if evidence.searched)
        return inputs.record.unassigned & ~inputs.record.flags(searched)

    def questions(self, by_rule: Iterable[Unanswered]) -> Questions:
        return Questions.of(by_rule, self.context)

    def require(self, rule: str) -> None:
        if not self.scope.infers(self.scope.settings_of(rule)):
            super().require(rule)

    def evidence_notes(self) -> list[str]:
        scope, inputs = self.scope, self.scope.inputs
        if inputs.alerts and not inputs.rules:
            return [
                "without your rules and their metrics, alertscore cannot tell which rule missed an "
                "incident, or which is dead; pass --prometheus URL to `serve` or `poll`"
            ]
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

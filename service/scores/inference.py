"""What the scorer asks of inference, and the answers where it is off."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags
from alertscore.core.errors import InputError
from alertscore.core.inference.context import Context
from alertscore.core.inference.inferred import Inferred
from alertscore.core.record.evidence import IncidentEvidence, NearMiss
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import judge
from alertscore.core.scoring.overall import matched_incidents
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import OTHER, Subjects, subjects_of
from alertscore.core.scoring.tables import Record
from alertscore.service.scores.settings import Scope

if TYPE_CHECKING:
    from alertscore.core.inference.duplicates import Duplicate
    from alertscore.core.inference.questions import Questions, Unanswered


class KnownInference(Struct, frozen=True):
    """Results of an earlier inference across rules, kept because they are costly to make."""

    context: Context | None = None
    accounted_for: Flags | None = None
    duplicates: "dict[str, Duplicate] | None" = None


class BaseInference(Struct, frozen=True, dict=True):
    """What holds across the live rules with or without inference, which `SetInference` extends.

    By itself it infers nothing, so only labels and `covers` count. The scorer picks one of the two.
    """

    scope: Scope
    known: KnownInference

    @cached_property
    def context(self) -> Context:
        return self.known.context or Context.of(
            self.scope.inputs,
            [rule for rule in self.scope.rule_names() if rule in self.scope.inputs.alerts],
            self.scope.resolved(),
            self.scope.config.zone,
            self.scope.known_until,
        )

    @cached_property
    def duplicates(self) -> "dict[str, Duplicate]":
        """The rules that only repeat another."""
        return {}

    def known_with(self, accounted_for: Flags) -> KnownInference:
        """The results across rules to cache for the next refresh."""
        return KnownInference(accounted_for=accounted_for)

    def shared_by(self, rule: str) -> tuple[object, ...]:
        """A cache key for what this rule's inference takes from the other rules."""
        return ()

    def infer(self, rule: str) -> Inferred | None:
        """The roles of one rule's alerts, or None if they are not inferred."""
        return None

    def accounted_for_by(self, rule: str, inferred: Inferred | None) -> Flags:
        """The incidents that a rule caught, or that its `covers` takes on."""
        scope = self.scope
        settings, record = scope.settings_of(rule), scope.inputs.record
        if inferred:
            caught = inferred.catches
        else:
            caught = matched_incidents(
                judge(scope.inputs.alerts_of(rule), record, settings, scope.known_until)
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
            subjects = subjects_of(record, self.context.label_map, ignored)
            for row, miss in _on_subject(evidence, record, subjects):
                by_rule.setdefault(miss.rule, {}).setdefault(row, miss)
        return by_rule

    def assumed_misses(self, rule: str) -> dict[int, str]:
        """The incidents that a rule is assumed to have missed, by row, each with its reason."""
        return {}

    def misses_by_id(self, rule: str) -> dict[str, str]:
        """The reason for each of a rule's assumed misses, by the incident's id."""
        events = self.scope.inputs.record.incidents.events
        return {events[row].id: reason for row, reason in self.assumed_misses(rule).items()}

    def may_have_missed(self, rule: str) -> bool:
        """Whether a rule may count as missing an incident that nobody assigned to it."""
        return True

    def hides_misses(self, settings: Settings, window: Window) -> bool:
        """Whether a rule with these settings may have misses that inference cannot see yet."""
        return False

    def questions(self, by_rule: "Iterable[Unanswered]") -> "Questions | None":
        """All that there is to ask about these rules, or None if nothing is ever asked."""
        return None

    def require(self, rule: str) -> None:
        """Raise unless inference is on for this rule."""
        raise InputError("inference is off; turn it on first: alertscore confirm inference")

    def evidence_notes(self) -> list[str]:
        """A note about missing evidence, if a poll would still find out more."""
        return []


def _on_subject(
    evidence: Mapping[str, IncidentEvidence], record: Record, subjects: Subjects
) -> Iterable[tuple[int, NearMiss]]:
    """The near misses that are not about another subject, each with its incident's row."""
    for incident_id, incident_evidence in evidence.items():
        row = record.rows.get(incident_id) if incident_evidence.near_misses else None
        if row is not None and incident_evidence.fits(record.incidents.events[row]):
            for miss in incident_evidence.near_misses:
                if subjects.relations(miss.labels)[subjects.classes[row]] != OTHER:
                    yield row, miss

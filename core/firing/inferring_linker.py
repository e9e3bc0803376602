"""Links a replayed rule's alerts to incidents by inference."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from alertscore.core.firing.expectations import Linker
from alertscore.core.inference.context import Context, RuleContext
from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.inference.inferred import Inferred, inference_of
from alertscore.core.inference.roles import infer
from alertscore.core.labels import LabelKey, label_key
from alertscore.core.record.answers import Answer, about_incident
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.record.snapshots import Case
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import Judgement, Role, assumes_false
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import NO_SPANS, Spans
from alertscore.core.scoring.subjects import (
    OTHER,
    SubjectLabelMap,
    learn_label_map,
    subjects_of,
    vocabulary,
)
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.unread import stretches_around
from alertscore.core.times import Millis


class InferringLinker(Linker, frozen=True):
    """Infers roles, but does not let a candidate choose the incidents that it is judged on."""

    infers: ClassVar[bool] = True
    rule_context: RuleContext
    context: Context
    # The incidents that it is judged on, and the times at which an alert may be a question. Both
    # are taken from the live or baseline rule. `incidents` is None until there is one.
    incidents: frozenset[str] | None = None
    questions: Spans = NO_SPANS
    questioned: frozenset[LabelKey] = frozenset()  # the series of those questions
    settled: Spans = NO_SPANS  # when that rule's alerts are known. At other times this one decides
    # The incidents that it is assumed to have missed, by id, with the reasons.
    misses: Mapping[str, str] = {}

    def informed(
        self, context: Context, misses: Mapping[str, str], evidence: RuleEvidence | None
    ) -> Linker:
        rule_context = replace(self.rule_context, evidence=evidence or self.rule_context.evidence)
        return replace(self, rule_context=rule_context, context=context, misses=misses)

    def on_snapshots(
        self, record: Record, cases: Sequence[Case], label_map: SubjectLabelMap, observed: Millis
    ) -> tuple[Record, Linker]:
        names = self.rule_context.names
        incidents = {incident.id: incident for incident in record.incidents.events}
        refusals = {}
        for case in cases:
            incident = case.incident
            if any(name in case.answering for name in names):
                incidents[incident.id] = replace(incident, rules=(*incident.rules, names[-1]))
            elif any(name in case.coinciding for name in names):
                refusals[about_incident(incident.id)] = Answer(False, 0)
        answers = {**refusals, **self.rule_context.answers}
        context = replace(
            self.context,
            label_map=self.context.label_map | label_map,
            observed=max(observed, 1),
            quiet_share=1,
        )
        linker = replace(
            self, rule_context=replace(self.rule_context, answers=answers), context=context
        )
        return Record(incidents.values(), record.planned), linker

    def settled_by(self, judgement: Judgement, with_catches: bool = False) -> Linker:
        inferred = inference_of(judgement)
        if inferred is None:
            return self
        answered_for = inferred.answered_for
        if with_catches and judgement.settings.covers is None:
            answered_for = answered_for | (inferred.catches & judgement.record.unassigned)
        events = inferred.record.incidents.events
        ids = {events[row].id for row in np.flatnonzero(answered_for).tolist()}
        asked = inferred.role == Role.QUESTION
        flap_groups = inferred.flap_groups
        questions = Spans.union(
            np.append(self.questions.start, flap_groups.start[asked] - TIME_TOLERANCE),
            np.append(self.questions.end, flap_groups.end[asked] + TIME_TOLERANCE),
        )
        known = stretches_around(judgement.settings.unread, 0, judgement.at + 1)
        series = map(label_key, judgement.alerts.take(asked).firing_series())
        return replace(
            self,
            incidents=frozenset(ids).union(self.incidents or ()),
            questions=questions,
            questioned=self.questioned.union(series),
            settled=Spans.union_of([self.settled, Spans.between(known)]),
        )

    def attribute(
        self, alerts: AlertTable, record: Record, settings: Settings, at: Millis
    ) -> Inferred:
        """Infer a candidate's roles, keeping the incidents and questions fixed before."""
        inferred = infer(
            alerts,
            record,
            settings,
            at,
            self.rule_context,
            self._context(alerts.label_sets, record),
            replayed=True,
        )
        if self.incidents is not None:
            inferred = self._settled(inferred, self.incidents, settings, at)
        rows = {record.rows[key]: why for key, why in self.misses.items() if key in record.rows}
        return inferred.missing(rows)

    def _settled(
        self, inferred: Inferred, incidents: frozenset[str], settings: Settings, at: Millis
    ) -> Inferred:
        """Make the rule answer for `incidents`, and ask about just the times that were asked."""
        record = inferred.record
        # A candidate could otherwise get three false alarms for free, as questions.
        start = inferred.alerts.start
        role = inferred.role.copy()
        starts_in_question = self.questions.holds(start)
        meets_question = starts_in_question | self.questions.holds(inferred.flap_groups.end - 1)
        is_settled = self.settled.holds(start)
        role[(role == Role.QUESTION) & is_settled & ~meets_question] = Role.NOISE
        noise_is_false = assumes_false(record, settings, at, replayed=True)
        false = inferred.false | ((role == Role.NOISE) & noise_is_false)

        # Nor is it blamed for firing on the series of a possible outage, where the baseline is not.
        is_unexplained = (role == Role.NOISE) & ~inferred.stuck & ~inferred.by_user
        for row in np.flatnonzero(is_unexplained & starts_in_question).tolist():
            if label_key(inferred.alerts.labels(row)) in self.questioned:
                role[row] = Role.QUESTION
                false[row] = settings.unmatched == "false_alarm"
        answered_for = inferred.assigned | record.flags(incidents)
        answered_for |= inferred.answered_for & ~self.settled.holds(record.incidents.start)
        return replace(inferred, role=role, false=false, answered_for=answered_for)

    def concerned(self, label_sets: LabelSets, judgement: Judgement, row: int) -> list[int]:
        label_map = self._context(label_sets, judgement.record).label_map
        subjects = subjects_of(judgement.record, label_map, judgement.settings.ignore_labels)
        relations = (
            subjects.relations(labels)[subjects.classes[row]] for labels in label_sets.labels
        )
        return [series for series, relation in enumerate(relations) if relation != OTHER]

    def _context(self, label_sets: LabelSets, record: Record) -> Context:
        """The context, with the subject labels that these label sets add."""
        learned = learn_label_map(vocabulary(record.incidents.label_sets), vocabulary(label_sets))
        return replace(self.context, label_map=self.context.label_map | learned)

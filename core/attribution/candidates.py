"""Inference for a replayed rule, which must not choose the incidents that it is judged on."""

from dataclasses import dataclass, field, replace

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.attribution.inference import Inferred, infer
from alertscore.core.attribution.knowledge import Context, Knowledge
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.attribution.subjects import OTHER, learn_kinds, subjects_of, vocabulary
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import Judgement, assumes_false
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import Spans, covering
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import Millis


@dataclass(frozen=True)
class CandidateInferrer:
    knowledge: Knowledge
    context: Context
    # Both are settled once, from the live or baseline rule. None until there is one to go by.
    incidents: frozenset[str] | None = None
    questions: Spans = field(default_factory=lambda: Spans(ints(), ints()))

    def settled_by(self, inferred: Inferred) -> "CandidateInferrer":
        """Also held to what that version of the rule answers for."""
        events = inferred.record.incidents.events
        ids = {events[row].id for row in np.flatnonzero(inferred.charged).tolist()}
        asked, spells = inferred.role == Role.QUESTION, inferred.spells
        questions = Spans.union(
            np.append(self.questions.start, spells.start[asked] - TIME_TOLERANCE),
            np.append(self.questions.end, spells.end[asked] + TIME_TOLERANCE),
        )
        return replace(
            self, incidents=frozenset(ids).union(self.incidents or ()), questions=questions
        )

    def attribute(
        self, alerts: AlertTable, record: Record, settings: Settings, at: Millis
    ) -> Inferred:
        inferred = infer(
            alerts,
            record,
            settings,
            at,
            self.knowledge,
            self._context(alerts.label_sets, record),
            replayed=True,
        )
        if self.incidents is None:
            return inferred
        # A candidate could otherwise get three false alarms for free, as questions.
        start, role = inferred.alerts.start, inferred.role.copy()
        unasked = covering(inferred.spells.end, self.questions.start, self.questions.end) < 0
        unasked &= covering(start, self.questions.start, self.questions.end) < 0
        role[(role == Role.QUESTION) & unasked] = Role.NOISE
        false = inferred.false | (role == Role.NOISE) & assumes_false(record, settings, at, True)
        charged = inferred.assigned | record.flags(self.incidents)
        return replace(inferred, role=role, false=false, charged=charged)

    def concerned(self, label_sets: LabelSets, judgement: Judgement, row: int) -> list[int]:
        """The series that could catch an incident."""
        kinds = self._context(label_sets, judgement.record).kinds
        subjects = subjects_of(judgement.record, kinds, judgement.settings.ignore_labels)
        relations = (
            subjects.relations(labels)[subjects.classes[row]] for labels in label_sets.labels
        )
        return [series for series, relation in enumerate(relations) if relation != OTHER]

    def _context(self, label_sets: LabelSets, record: Record) -> Context:
        own = learn_kinds(vocabulary(record.incidents.label_sets), vocabulary(label_sets))
        return replace(self.context, kinds=self.context.kinds | own)

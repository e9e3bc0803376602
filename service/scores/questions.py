"""What the user is asked."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.attribution.heuristics import LONG_GAP, TIME_TOLERANCE
from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.knowledge import Context
from alertscore.core.attribution.suggestions import (
    Question,
    Suggestion,
    questions_of,
    suggest_incidents,
)
from alertscore.core.errors import InputError
from alertscore.core.scoring.findings import Kind
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN
from alertscore.service.scores.scorer import Scorer


@dataclass(frozen=True, slots=True)
class RuleQuestion:
    """Whether all of a rule's unexplained alerts of one kind are noise."""

    rule: str
    finding: Kind
    starts: Ints  # of those alerts
    reason: str

    @property
    def alerts(self) -> int:
        return len(self.starts)

    def is_mostly_during(self, outages: Spans) -> bool:
        """Whether most of its alerts began during some outages."""
        ends = np.append(outages.end, 0)[outages.start.searchsorted(self.starts, "right") - 1]
        return bool(np.mean(self.starts <= ends) > 1 / 2)


@dataclass(frozen=True, slots=True)
class Questions:
    suggestions: list[Suggestion]
    rules: list[RuleQuestion]

    @classmethod
    def of(
        cls, questions: Iterable[Question], rules: Iterable[RuleQuestion], context: Context
    ) -> "Questions":
        """Group questions into suggested incidents, and put the rules with most alerts first."""
        suggestions = suggest_incidents(questions, context.kinds)
        starts = ints([suggestion.start for suggestion in suggestions])
        ends = ints([min(s.end or OPEN, s.start + LONG_GAP) for s in suggestions])
        outages = Spans.union(starts - TIME_TOLERANCE, ends)
        # A rule that fires in those outages is no noise if they were real, so they come first.
        asked = [q for q in rules if q.finding != "noisy" or not q.is_mostly_during(outages)]
        return cls(suggestions, sorted(asked, key=lambda question: -question.alerts))

    def __len__(self) -> int:
        return len(self.suggestions) + len(self.rules)


def rule_questions(judgement: Judgement) -> list[RuleQuestion]:
    """The unanswered questions about a whole rule: whether it is routine, stuck or noisy."""
    inferred = judgement.attribution
    if not isinstance(inferred, Inferred):
        return []
    noise = inferred.role == Role.NOISE
    kinds: dict[Kind, Flags] = {
        "routine": inferred.role == Role.ROUTINE,
        "stuck": noise & inferred.stuck,
        "noisy": noise & ~inferred.stuck & (not inferred.rare),
    }
    questions = []
    for kind, meant in kinds.items():
        rows = np.flatnonzero(meant & ~inferred.told)
        if len(rows) and inferred.knowledge.says(kind) is None:
            reason = inferred.habit(int(rows[-1]))
            questions.append(
                RuleQuestion(judgement.alerts.rule, kind, judgement.alerts.start[rows], reason)
            )
    return questions


def open_questions(scorer: Scorer) -> Questions:
    """Judge every rule, and gather all that there is to ask."""
    if not scorer.infers():
        raise InputError(
            "inference is off; pass --infer, or turn it on: alertscore confirm inference"
        )
    questions: list[Question] = []
    rules: list[RuleQuestion] = []
    for judgement in map(scorer.judge, scorer.rule_names()):
        questions += questions_of(judgement)
        rules += rule_questions(judgement)
    return Questions.of(questions, rules, scorer.context)

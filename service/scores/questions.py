"""What the user is asked."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags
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
from alertscore.service.scores.scorer import Scorer


@dataclass(frozen=True, slots=True)
class RuleQuestion:
    """Whether all of a rule's unexplained alerts of one kind are noise."""

    rule: str
    finding: Kind
    alerts: int
    reason: str


@dataclass(frozen=True, slots=True)
class Questions:
    suggestions: list[Suggestion]
    rules: list[RuleQuestion]

    @classmethod
    def of(
        cls, questions: Iterable[Question], rules: Iterable[RuleQuestion], context: Context
    ) -> "Questions":
        """Group questions into suggested incidents, and put the rules with most alerts first."""
        ranked = sorted(rules, key=lambda question: -question.alerts)
        return cls(suggest_incidents(questions, context.kinds), ranked)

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
            questions.append(RuleQuestion(judgement.alerts.rule, kind, len(rows), reason))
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

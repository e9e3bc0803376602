"""What the user is asked, and its text and JSON."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.errors import InputError
from alertscore.core.inference.context import Context
from alertscore.core.inference.heuristics import LONG_GAP, TIME_TOLERANCE
from alertscore.core.inference.roles import inference_of
from alertscore.core.inference.suggestions import (
    Question,
    Suggestion,
    questions_of,
    suggest_incidents,
)
from alertscore.core.scoring.findings import Kind
from alertscore.core.scoring.matching import Judgement, Role
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import format_time, to_datetime
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.text import Json
from alertscore.service.scores.scorer import Scorer


class RuleQuestion(Struct, frozen=True):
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


class Questions(Struct, frozen=True):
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
        # Whether a rule that fires mostly in those outages is noisy depends on their answers.
        asked = [q for q in rules if q.finding != "noisy" or not q.is_mostly_during(outages)]
        return cls(suggestions, sorted(asked, key=lambda question: -question.alerts))

    def __len__(self) -> int:
        return len(self.suggestions) + len(self.rules)


def rule_questions(judgement: Judgement) -> list[RuleQuestion]:
    """The unanswered questions about a whole rule: whether it is routine, stuck or noisy."""
    inferred = inference_of(judgement)
    if inferred is None:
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
        if len(rows) and inferred.rule_context.says(kind) is None:
            reason = inferred.habit(int(rows[-1]))
            questions.append(
                RuleQuestion(judgement.alerts.rule, kind, judgement.alerts.start[rows], reason)
            )
    return questions


def suggested_incidents(scorer: Scorer) -> Sequence[Suggestion]:
    """The likely outages that are not on record. Without inference there are none."""
    return open_questions(scorer).suggestions if scorer.infers() else []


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
    return Questions.of(questions, rules, scorer.inference.context)


def asked(suggestion: Suggestion, zone: tzinfo) -> str:
    """The question to put about a suggested incident."""
    start = to_datetime(suggestion.start).astimezone(zone)
    end = to_datetime(suggestion.end).astimezone(zone) if suggestion.end else None
    if end is None:
        until = "now"
    elif end.date() == start.date():
        until = f"{end:%H:%M}"
    else:
        until = f"{end:%A %H:%M}"
    subject = f"{suggestion.subject}, " if suggestion.subject else ""
    return f"{subject}{start:%A %H:%M} to {until}: {suggestion.fired}. Was this real?"


def asked_of_rule(question: RuleQuestion) -> str:
    """The question to put about a whole rule."""
    alerts = f"these {question.alerts:,} alerts" if question.alerts > 1 else "this alert"
    return f"{question.reason[0].upper()}{question.reason[1:]}. Count {alerts} as noise?"


def questions_json(questions: Questions, zone: tzinfo) -> Json:
    """The suggested incidents and the questions about rules, as JSON."""
    suggestions = [
        {
            "id": suggestion.id,
            "start": format_time(suggestion.start),
            "end": format_time(suggestion.end),
            "labels": suggestion.labels,
            "rules": suggestion.rules,
            "alerts": [question.id for question in suggestion.questions],
            "question": asked(suggestion, zone),
        }
        for suggestion in questions.suggestions
    ]
    rules = [
        {
            "rule": question.rule,
            "finding": question.finding,
            "alerts": question.alerts,
            "reason": question.reason,
            "question": asked_of_rule(question),
        }
        for question in questions.rules
    ]
    return {"suggestions": suggestions, "rules": rules}


def question_blocks(questions: Questions, zone: tzinfo) -> list[Block]:
    """The open questions as tables, each with the commands that answer it."""
    blocks: list[Block] = []
    if questions.suggestions:
        rows = [
            [
                suggestion.id,
                f"{to_datetime(suggestion.start).astimezone(zone):%Y-%m-%d}",
                asked(suggestion, zone),
            ]
            for suggestion in questions.suggestions
        ]
        blocks += [
            Heading("Possible outages that are not recorded"),
            Table(["Id", f"Day ({zone})", "Question"], rows),
        ]
        blocks.append(Text("To answer, run `alertscore confirm ID` or `alertscore reject ID`."))
    if questions.rules:
        rows = [
            [question.rule, question.finding, asked_of_rule(question)]
            for question in questions.rules
        ]
        blocks += [
            Heading("Rules that look like noise"),
            Table(["Rule", "Finding", "Question"], rows),
        ]
        blocks.append(
            Text(
                "To answer, run `alertscore confirm --rule NAME` or `alertscore reject "
                "--rule NAME`."
            )
        )
    return blocks or [Text("There are no open questions.")]

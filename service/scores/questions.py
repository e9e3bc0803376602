"""What the user is asked, and its text and JSON."""

from collections.abc import Sequence
from datetime import tzinfo

from alertscore.core.errors import InputError
from alertscore.core.inference.questions import (
    Questions,
    RuleQuestion,
    Suggestion,
    Unanswered,
    likely_zone_error,
)
from alertscore.core.scoring.overall import Overall
from alertscore.core.scoring.tables import Record
from alertscore.core.times import describe_duration, format_time, to_datetime
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.text import Json
from alertscore.service.scores.scorer import Scorer


def suggested_incidents(scorer: Scorer) -> Sequence[Suggestion]:
    """The likely outages that are not on record. Without inference there are none."""
    questions = _questions(scorer)
    return questions.suggestions if questions else []


def open_questions(scorer: Scorer) -> Questions:
    """Judge every rule, and gather all that there is to ask."""
    questions = _questions(scorer)
    if questions is None and not scorer.inputs.alerts:
        raise InputError("no alerts are stored yet; run `alertscore poll --prometheus URL`")
    if questions is None:
        raise InputError(
            "inference is off; pass --infer, or turn it on: alertscore confirm inference"
        )
    return questions


def _questions(scorer: Scorer) -> Questions | None:
    judgements = map(scorer.judge, scorer.rule_names())
    return scorer.inference.questions(map(Unanswered.of, judgements))


def zone_notes(record: Record, overall: Overall | None, questions: Questions | None) -> list[str]:
    """A note if the uncaught incidents seem to have been recorded in another time zone."""
    if not (overall and questions):
        return []
    error = likely_zone_error(record.incidents.start[overall.uncaught], questions.suggestions)
    if error is None:
        return []
    shift, incidents = error
    moved = f"{describe_duration(abs(shift))} {'later' if shift > 0 else 'earlier'}"
    return [
        f"{incidents} incidents that nothing caught would match unexplained alerts if they began "
        f"{moved}, so their time zone may be wrong; undo the import, and repeat it with --timezone"
    ]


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

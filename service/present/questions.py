"""The open questions, as JSON and as text."""

from dataclasses import asdict
from datetime import tzinfo

from alertscore.core.attribution.suggestions import Suggestion
from alertscore.core.times import format_time, to_datetime
from alertscore.service.formats.text import Json
from alertscore.service.present.blocks import Block, Heading, Table, Text
from alertscore.service.scores.questions import Questions, RuleQuestion


def asked(suggestion: Suggestion, zone: tzinfo) -> str:
    start = to_datetime(suggestion.start).astimezone(zone)
    end = to_datetime(suggestion.end).astimezone(zone) if suggestion.end else None
    until = (
        "now"
        if end is None
        else f"{end:%H:%M}"
        if end.date() == start.date()
        else f"{end:%A %H:%M}"
    )
    when = f"{start:%A %H:%M} to {until}"
    return (
        f"{', '.join(filter(None, [suggestion.subject, when]))}: {suggestion.fired}. Was this real?"
    )


def asked_of_rule(question: RuleQuestion) -> str:
    alerts = f"these {question.alerts:,} alerts" if question.alerts > 1 else "this alert"
    return f"{question.reason[0].upper()}{question.reason[1:]}. Count {alerts} as noise?"


def questions_json(questions: Questions, zone: tzinfo) -> Json:
    suggestions = [
        {
            "id": each.id,
            "start": format_time(each.start),
            "end": format_time(each.end),
            "labels": each.labels,
            "rules": each.rules,
            "alerts": [question.id for question in each.questions],
            "question": asked(each, zone),
        }
        for each in questions.suggestions
    ]
    rules = [asdict(each) | {"question": asked_of_rule(each)} for each in questions.rules]
    return {"suggestions": suggestions, "rules": rules}


def question_blocks(questions: Questions, zone: tzinfo) -> list[Block]:
    blocks: list[Block] = []
    if questions.suggestions:
        rows = [
            [each.id, f"{to_datetime(each.start).astimezone(zone):%Y-%m-%d}", asked(each, zone)]
            for each in questions.suggestions
        ]
        blocks += [
            Heading("Outages that are not on record"),
            Table(["Id", f"Day ({zone})", "Question"], rows),
        ]
        blocks.append(Text("Yes: alertscore confirm ID. No: alertscore reject ID."))
    if questions.rules:
        rows = [[each.rule, each.finding, asked_of_rule(each)] for each in questions.rules]
        blocks += [
            Heading("Rules that look like noise"),
            Table(["Rule", "Finding", "Question"], rows),
        ]
        blocks.append(
            Text("Yes: alertscore confirm --rule NAME. No: alertscore reject --rule NAME.")
        )
    return blocks or [Text("There is nothing to ask.")]

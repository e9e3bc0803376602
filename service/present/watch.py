"""Whether the recent changes to rules have held."""

from collections.abc import Sequence

from alertscore.core.labels import SUBJECT_LABELS
from alertscore.core.times import format_time
from alertscore.service.advice.watch import Watched, question_id
from alertscore.service.formats.rule_text import definition
from alertscore.service.formats.text import Json
from alertscore.service.present.report_json import incident_json, span_json


def watch_json(changes: Sequence[Watched]) -> Json:
    return {"changes": list(map(_change_json, changes))}


def _change_json(change: Watched) -> Json:
    return {
        "rule": change.rule,
        "at": format_time(change.at),
        "removed": change.is_removed,
        "previous": definition(change.previous),
        "problem": change.problem,
        "lost": list(map(incident_json, change.lost)),
        "questions": [
            {
                "id": question_id(outage),
                "labels": outage.labels,
                "subject": next(
                    ({n: outage.labels[n]} for n in SUBJECT_LABELS if n in outage.labels), {}
                ),
                **span_json(outage.start, outage.end),
            }
            for outage in change.silenced
        ],
    }

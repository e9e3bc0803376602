"""The service's latest watch on changed rules, as it stands with the user's answers."""

from alertscore.core.record.answers import said
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import WATCH
from alertscore.service.runtime.service import Service


def latest_changes(service: Service) -> list[Json]:
    """A question that was answered no is set aside at once, without waiting for the next run."""
    latest = WATCH.latest(service)
    changes: list[Json] = latest["result"]["changes"] if latest and latest["result"] else []
    answers = service.scoreboard.card.inputs.answers.get("", {})
    for change in changes:
        change["questions"] = [q for q in change["questions"] if said(answers, q["id"]) is None]
    return changes

"""The service's latest drills, as they stand with the user's answers."""

from alertscore.core.record.answers import rejected_holes
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import DRILLS
from alertscore.service.runtime.service import Service


def latest_drills(service: Service) -> Json | None:
    """A rejected hole is set aside at once, without waiting for the next run."""
    latest = DRILLS.latest(service)
    if latest and (result := latest["result"]):
        rejected = rejected_holes(service.scoreboard.card.inputs.answers)
        result["rejected"] = [hole for hole in result["holes"] if hole["id"] in rejected]
        result["holes"] = [hole for hole in result["holes"] if hole["id"] not in rejected]
    return latest

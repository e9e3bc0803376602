"""The service's latest drills, as they stand with the user's answers."""

from alertscore.core.record.answers import rejected_holes
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.service.config import Config
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import DRILLS
from alertscore.service.runtime.service import Service
from alertscore.service.store.database import Database, exists


def latest_drills(service: Service) -> Json | None:
    """A rejected hole is set aside at once, without waiting for the next run."""
    latest = DRILLS.latest(service)
    if latest and (result := latest["result"]):
        rejected = rejected_holes(service.scoreboard.card.inputs.answers)
        listed = [*result["alerting"], *result["holes"], *result["rejected"]]
        still_open = [each for each in listed if each["id"] not in rejected]
        result["alerting"] = [each for each in still_open if "failure" not in each]
        result["holes"] = [each for each in still_open if "failure" in each]
        result["rejected"] = [each for each in listed if each["id"] in rejected]
    return latest


def stored_faults(config: Config, inputs: ScoringInputs) -> list[Json]:
    """What the service's drills of today's rules found wrong with the alerting itself."""
    if not exists(config.db):
        return []
    with Database.open(config.db) as db:
        latest = DRILLS.stored(db, inputs)
    return list(latest["result"]["alerting"]) if latest["current"] and latest["result"] else []

"""Why a rule could not be judged: at all, on one segment of the history, or on one incident."""

from typing import Literal

from msgspec import Struct

from alertscore.core.record.events import Incident

Obstacle = Literal[
    "error",  # it could not be run, so nothing is known
    "invalid",  # the server cannot parse it, so it can never have fired
    "no_metrics",  # it is sound, but none of its metrics exists
    "no_data",  # the history lacks the samples that one incident needs
]


class Unjudged(Struct, frozen=True):
    reason: str
    obstacle: Obstacle = "error"
    remedy: str | None = None  # for an incident, None means that it is known not to have caught it
    incident: Incident | None = None

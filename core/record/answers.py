"""The user's yes or no to an inference, where no verdict or incident can express it."""

from collections.abc import Mapping

from msgspec import Struct

from alertscore.core.record.events import Incident
from alertscore.core.times import Millis

INFERENCE = "inference"  # whether to infer at all; it belongs to no rule
HOLE = "hole-"  # how the id of a hole begins
SILENCED = "silenced-"  # and that of a firing or a catch which only a rule's old version has
SUGGESTED = "suggested-"  # and that of a suggested incident


class Answer(Struct, frozen=True):
    yes: bool
    at: Millis


Answers = Mapping[str, Answer]  # one rule's, by what they are about


def about_incident(incident_id: str) -> str:
    """The key of the answer to whether a rule is responsible for this incident."""
    return f"incident {incident_id}"


def about_finding(kind: str) -> str:
    """The key of the answer to whether this kind of finding is true of a rule."""
    return f"finding {kind}"


def said(answers: Answers, about: str) -> bool | None:
    """The user's yes or no under a key, or None if they gave none."""
    return answers[about].yes if about in answers else None


def said_of(answers: Answers, incident: Incident) -> bool | None:
    """The user's yes or no to whether a rule is responsible for an incident, or None.

    An answer about any report that was merged into the incident counts too.
    """
    replies = (said(answers, about_incident(key)) for key in (incident.id, *incident.merged_ids))
    return next((reply for reply in replies if reply is not None), None)


def rejected_holes(answers: Mapping[str, Answers]) -> frozenset[str]:
    """The ids of the holes that the user marked as intended. They are stored under no rule."""
    given = answers.get("", {})
    return frozenset(key for key in given if key.startswith(HOLE) and not given[key].yes)

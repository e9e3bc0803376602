"""Storing what outside programs say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alertscore.core.errors import InputError
from alertscore.core.labels import Labels, without
from alertscore.core.record.events import identity
from alertscore.core.record.sightings import Sighting
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats.fields import MAX_NAME
from alertscore.service.formats.reports import IncidentReport, check_span
from alertscore.service.record import outages
from alertscore.service.record.outages import Transition
from alertscore.service.store import sightings
from alertscore.service.store.database import Database


@dataclass(frozen=True, slots=True)
class Intake:
    """Empty for test messages and events that are none of our business."""

    sightings: Sequence[Sighting] = ()
    incidents: Sequence[IncidentReport] = ()
    transitions: Sequence[Transition] = ()

    def __len__(self) -> int:
        return len(self.sightings) + len(self.incidents) + len(self.transitions)


def store(db: Database, config: Config, intakes: Sequence[tuple[str, Intake]]) -> None:
    """Each with the name of its source, in one transaction."""
    if not any(intake for _, intake in intakes):
        return
    with db.write() as tx:
        sightings.observe(tx, (s for _, intake in intakes for s in intake.sightings), db.max_rules)
        for source, intake in intakes:
            outages.save(tx, intake.incidents, source, db.max_rules, polled=False)
            for transition in intake.transitions:
                outages.transition(
                    tx, transition, source, db.max_rules, config.scoring.open_incident_limit
                )


def sighting(
    config: Config, source: str, labels: Labels, start: Millis, end: Millis | None, **state: Any
) -> Sighting:
    rule = labels.get("alertname", "").strip()
    if not 0 < len(rule) <= MAX_NAME:
        raise InputError(f"labels.alertname: is required, and limited to {MAX_NAME} characters")
    check_span(start, end)
    own = {name: value for name, value in labels.items() if value and name != "alertname"}
    return Sighting(
        key=identity("alert", rule, own, start),
        series=identity("series", rule, without(own, config.replica_labels)),
        source=source,
        rule=rule,
        labels=own,
        start=start,
        end=end,
        live=end is None,
        **state,
    )

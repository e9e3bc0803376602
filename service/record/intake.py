"""Storing what outside programs say."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels, without
from alertscore.core.record.events import identity
from alertscore.core.record.sightings import Sighting
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats.events.reports import IncidentReport, check_span
from alertscore.service.formats.fields import MAX_LABELS, MAX_NAME, MAX_TEXT, cut, fitted
from alertscore.service.record import outages
from alertscore.service.record.outages import Transition
from alertscore.service.store import ingest_errors, rules, sightings
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.ingest_errors import IngestError


class Intake(Struct, frozen=True):
    """Empty for test messages and events that are none of our business."""

    sightings: Sequence[Sighting] = ()
    incidents: Sequence[IncidentReport] = ()
    transitions: Sequence[Transition] = ()
    mishaps: Sequence[IngestError] = ()

    def __len__(self) -> int:
        return len(self.sightings) + len(self.incidents) + len(self.transitions)


class Taken(Struct, frozen=True):
    count: int
    mishaps: Sequence[IngestError]


def store(
    db: Database, config: Config, intakes: Sequence[tuple[str, Intake]], now: Millis
) -> list[Taken]:
    """Store intakes, each with the name of its source, in one transaction."""
    if not any(intake or intake.mishaps for _, intake in intakes):
        return [Taken(0, ())] * len(intakes)
    with db.write() as tx:
        return put(tx, config, intakes, now)


def put(
    tx: Transaction, config: Config, intakes: Sequence[tuple[str, Intake]], now: Millis
) -> list[Taken]:
    """As `store`, within a transaction."""
    limit = config.limits.rules
    results = []
    refused = sightings.observe(tx, (s for _, intake in intakes for s in intake.sightings), limit)
    for source, intake in intakes:
        outages.save(tx, intake.incidents, source, limit, polled=False)
        for transition in intake.transitions:
            outages.transition(tx, transition, source, limit, config.scoring.open_incident_limit)
        surplus = [
            IngestError("set_aside", rules.past_the_limit(s.rule, limit))
            for s in intake.sightings
            if s.rule in refused
        ]
        results.append(Taken(len(intake) - len(surplus), [*intake.mishaps, *surplus]))
        ingest_errors.note(tx, source, results[-1].mishaps, now)
    return results


def cuts(name: str, labels: Labels) -> list[IngestError]:
    """An error to note if a name or its labels must be cut to fit; otherwise none."""
    if fitted(labels) is labels and len(name) <= MAX_NAME:
        return []
    limits = f"{MAX_LABELS} labels, names of {MAX_NAME} characters and values of {MAX_TEXT:,}"
    return [IngestError("cut", f"{quoted(name)} was cut to the limits of {limits}")]


def sighting(
    replicas: Sequence[str],
    source: str,
    labels: Labels,
    start: Millis,
    end: Millis | None,
    **state: Any,
) -> Sighting:
    """Make a sighting from a sender's labels, which include `alertname`.

    `replicas` are the labels by which replicas of one server differ.
    """
    labels = fitted(labels)
    rule = cut(labels.get("alertname", "").strip(), MAX_NAME)
    if not rule:
        raise InputError("labels.alertname: is required")
    check_span(start, end)
    alert_labels = {name: value for name, value in labels.items() if value and name != "alertname"}
    return Sighting(
        key=identity("alert", rule, alert_labels, start),
        series=identity("series", rule, without(alert_labels, replicas)),
        source=source,
        rule=rule,
        labels=alert_labels,
        start=start,
        end=end,
        live=end is None,
        **state,
    )

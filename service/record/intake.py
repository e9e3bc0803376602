"""Storing what outside programs say."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels, without
from alertscore.core.record.events import identity
from alertscore.core.record.sightings import SENDERS, Sighting
from alertscore.core.record.updates import from_source
from alertscore.core.scoring.reception import program_of
from alertscore.core.scoring.unread import Program
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats.events.reports import IncidentReport, check_span, new_event
from alertscore.service.formats.fields import MAX_LABELS, MAX_NAME, MAX_TEXT, cut, fitted
from alertscore.service.record.monitor_outages import Transition, transition
from alertscore.service.store import event_rows, listening, mishaps, rules, sightings
from alertscore.service.store.database import Database, Transaction
from alertscore.service.store.mishaps import Mishap


def save(tx: Transaction, reports: Sequence[IncidentReport], source: str, polled: bool) -> None:
    """Store incidents that another program reports.

    A `polled` report is current, so its end replaces the stored one. A webhook's report may arrive
    late, so it can only move the end later.
    """
    given = [new_event(report, source) for report in reports]
    rules.admit(tx, (name for event in given for name in event.rules))
    stored = {
        event.id: event for event in event_rows.load(tx.connection, (event.id for event in given))
    }
    changed = {}
    for event in given:
        if old := stored.get(event.id):
            names = ["start", "title", "labels", "rules", "link"]
            if polled or (event.end is not None and event.end >= (old.end or 0)):
                names.append("end")
            event = from_source(old, **{name: getattr(event, name) for name in names})
        if event != old:
            changed[event.id] = stored[event.id] = event
    event_rows.save(tx, changed.values())


class Intake(Struct, frozen=True):
    """What was read from one request. It is empty for a test message or an unrelated event."""

    sightings: Sequence[Sighting] = ()
    incidents: Sequence[IncidentReport] = ()
    transitions: Sequence[Transition] = ()
    mishaps: Sequence[Mishap] = ()
    may_be_late: bool = False  # it is from Alertmanager or Grafana, which retry failed deliveries

    def __len__(self) -> int:
        return len(self.sightings) + len(self.incidents) + len(self.transitions)


class IntakeResult(Struct, frozen=True):
    count: int
    mishaps: Sequence[Mishap]


def store(
    db: Database, config: Config, intakes: Sequence[tuple[str, Intake]], now: Millis
) -> list[IntakeResult]:
    """Store intakes, each with the name of its source, in one transaction."""
    if not any(intake or intake.mishaps for _, intake in intakes):
        return [IntakeResult(0, ())] * len(intakes)
    with db.write() as tx:
        results = put(tx, config, intakes, now)
        _note_deliveries(tx, intakes, now)
        return results


def _note_deliveries(tx: Transaction, intakes: Sequence[tuple[str, Intake]], now: Millis) -> None:
    """Store what these requests show of when alerts could reach the service."""
    by_program: dict[Program, list[Sequence[Sighting]]] = {}
    for source, intake in intakes:
        if intake.sightings:
            by_program.setdefault(program_of(source), []).append(intake.sightings)
        if intake.may_be_late:
            listening.note_late(tx, program_of(source), intake.sightings, now)
    for program, deliveries in by_program.items():
        listening.note_deliveries(tx, program, deliveries, now)


def put(
    tx: Transaction, config: Config, intakes: Sequence[tuple[str, Intake]], now: Millis
) -> list[IntakeResult]:
    """As `store`, within a transaction."""
    results = []
    if any(source in SENDERS and intake.sightings for source, intake in intakes):
        listening.note_heard(tx, now)
    refused = sightings.observe(tx, (s for _, intake in intakes for s in intake.sightings))
    for source, intake in intakes:
        save(tx, intake.incidents, source, polled=False)
        for change in intake.transitions:
            transition(tx, change, source, config.scoring.open_incident_limit)
        surplus = [
            Mishap("set_aside", rules.past_the_limit(s.rule, tx.max_rules))
            for s in intake.sightings
            if s.rule in refused
        ]
        results.append(IntakeResult(len(intake) - len(surplus), [*intake.mishaps, *surplus]))
        mishaps.note(tx, source, results[-1].mishaps, now)
    return results


def cuts(name: str, labels: Labels) -> list[Mishap]:
    """An error to note if a name or its labels must be cut to fit; otherwise none."""
    if fitted(labels) is labels and len(name) <= MAX_NAME:
        return []
    limits = f"{MAX_LABELS} labels, names of {MAX_NAME} characters and values of {MAX_TEXT:,}"
    return [Mishap("cut", f"{quoted(name)} was cut to the limits of {limits}")]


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

"""Events as users send them, and as they are stored."""

from typing import Annotated, Any, Literal, Self

from msgspec import Struct
from pydantic import BeforeValidator, Field, model_validator

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.events import EventType, Incident, Maintenance, Verdict, merged
from alertscore.core.labels import Labels
from alertscore.core.scoring.tables import Record
from alertscore.core.times import Millis, format_time
from alertscore.service.fields import FieldError, LabelMap, Name, Names, Strict, Text, Time, checked
from alertscore.service.timestamps import TimeReader


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


GivenVerdict = Annotated[Verdict | None, BeforeValidator(_lowered)]


class Event(Struct, frozen=True, gc=False):
    """A stored event of any type."""

    id: str
    key: str  # what a new report is recognised by; it follows corrections, while `id` stays
    type: EventType
    start: Millis
    end: Millis | None = None
    labels: Labels = {}
    rule: str | None = None
    verdict: Verdict | None = None
    verdict_revision: int = 0  # which of two merged alerts was labelled last
    title: str = ""
    rules: tuple[str, ...] = ()
    source: str = "api"
    link: str | None = None
    end_assumed: bool = False
    dismissed: bool = False
    merged_into: str | None = None
    corrected: tuple[str, ...] = ()  # fields that sources may no longer change
    deleted: bool = False  # the row stays, so that a source cannot bring the event back

    def as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"id": self.id, "type": self.type}
        if self.type == "alert":
            data |= {"rule": self.rule, "verdict": self.verdict}
        else:
            data["title"] = self.title
        data |= {
            "labels": self.labels,
            "start": format_time(self.start),
            "end": format_time(self.end),
        }
        if self.type == "incident":
            data["rules"] = list(self.rules)
        for name in ("source", "link", "end_assumed", "dismissed", "merged_into", "corrected"):
            if value := getattr(self, name):
                data[name] = list(value) if isinstance(value, tuple) else value
        return data


class _Report(Strict):
    id: Name | None = None
    start: Time
    end: Time | None = Field(None, description="Absent while it lasts.")
    labels: LabelMap = {}
    source: Name | None = Field(None, description="Where it came from; kept by export and import.")
    link: Text | None = None
    end_assumed: bool = False
    corrected: Names = []

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        check_span(self.start, self.end)
        return self


class AlertReport(_Report):
    """One firing of one label set. Its rule, labels and start identify it."""

    type: Literal["alert"] = "alert"
    rule: Name
    verdict: GivenVerdict = Field(None, description="Absent leaves the verdict; null clears it.")

    @model_validator(mode="after")
    def _rule_stands_for_alertname(self) -> Self:
        self.labels.pop("alertname", None)
        return self


class IncidentReport(_Report):
    """A time when something was wrong. Its id identifies it, or else title, labels and start."""

    type: Literal["incident"] = "incident"
    title: Text = ""
    rules: Names = Field([], description="The rules that should catch it.")
    dismissed: bool = False
    merged_into: Name | None = None


class MaintenanceReport(_Report):
    """Planned work. Events that start during it and carry all of its labels are left out."""

    type: Literal["maintenance"] = "maintenance"
    title: Text = ""


Report = AlertReport | IncidentReport | MaintenanceReport
REPORTS: dict[str, type[Report]] = {
    "alert": AlertReport,
    "incident": IncidentReport,
    "maintenance": MaintenanceReport,
}


class Correction(Strict):
    """The fields to change. Null clears `end`, `verdict` and `merged_into`."""

    start: Time = 0
    end: Time | None = None
    labels: LabelMap = {}
    rule: Name = ""
    verdict: GivenVerdict = None
    title: Text = ""
    rules: Names = []
    dismissed: bool = False
    merged_into: Name | None = None


def check_span(start: Millis, end: Millis | None) -> None:
    if end is not None and end < start:
        raise InputError(
            f"end {format_time(end)} is before start {format_time(start)}; "
            "swap them, or check their dates and zones"
        )


def parse_report(
    data: object, where: str, times: TimeReader | None = None, number: int | None = None
) -> Report:
    if not isinstance(data, dict):
        raise FieldError(where, "", "must be an object with a type, a start and so on", number)
    kind = str(_lowered(data.get("type")) or ("alert" if "rule" in data else "incident"))
    if kind not in REPORTS:
        raise FieldError(
            where, "type", f"{quoted(kind)} is unknown; {suggest(kind, REPORTS)}", number
        )
    if kind == "alert" and "title" in data and not data.get("type"):
        problem = "makes this an alert, which has no title; for an incident, call it rules"
        raise FieldError(where, "rule", problem, number)
    return checked(
        lambda: REPORTS[kind].model_validate({**data, "type": kind}, context=times), where, number
    )


def record_of(events: list[Event]) -> Record:
    """The incidents and maintenance that count: merged ones folded, dismissed ones gone."""
    counted = [event for event in events if not (event.deleted or event.dismissed)]
    incidents = {
        e.id: Incident(
            id=e.id, title=e.title, labels=e.labels, start=e.start, end=e.end, rules=e.rules
        )
        for e in counted
        if e.type == "incident"
    }
    standing = {
        event.id: event for event in events if event.type == "incident" and not event.deleted
    }
    folded: dict[str, list[Incident]] = {}
    for event in counted:
        if event.merged_into and (root := _root(event, standing)) != event.id:
            folded.setdefault(root, []).append(incidents.pop(event.id))
    return Record(
        (merged(i, folded[i.id]) if i.id in folded else i for i in incidents.values()),
        (
            Maintenance(start=event.start, end=event.end, labels=event.labels)
            for event in counted
            if event.type == "maintenance"
        ),
    )


def _root(event: Event, incidents: dict[str, Event]) -> str:
    """Imported merges may form chains, or even a circle, whose first id then stands for it."""
    path: dict[str, None] = {}
    while event.id not in path and event.merged_into in incidents:
        path[event.id], event = None, incidents[str(event.merged_into)]
    steps = list(path)
    return min(steps[steps.index(event.id) :]) if event.id in path else event.id

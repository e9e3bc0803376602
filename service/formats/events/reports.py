"""Events as users send them, and as they get them back."""

from typing import Annotated, Literal, Self

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.record.events import Event, Verdict
from alertscore.core.record.updates import Reported, key_of
from alertscore.core.times import Millis, format_duration, format_time
from alertscore.service.formats.fields import (
    FieldError,
    FreeText,
    LabelMap,
    Name,
    Names,
    Period,
    Strict,
    Time,
    ZoneName,
    checked,
)
from alertscore.service.formats.text import Json
from alertscore.service.formats.timestamps import TimeReader


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


GivenVerdict = Annotated[Verdict | None, BeforeValidator(_lowered)]


class _CommonFields(Strict):
    id: Name | None = None
    start: Time
    end: Time | None = Field(None, description="Absent while it lasts.")
    labels: LabelMap = {}
    source: Name | None = Field(None, description="Where it came from; kept by export and import.")
    link: FreeText | None = None
    notes: FreeText = ""
    end_assumed: bool = False
    corrected: Names = []

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        check_span(self.start, self.end)
        return self


class AlertReport(_CommonFields):
    """One firing of one label set. Its rule, labels and start identify it."""

    type: Literal["alert"] = "alert"
    rule: Name
    verdict: GivenVerdict = Field(None, description="Absent leaves the verdict; null clears it.")

    @model_validator(mode="after")
    def _rule_stands_for_alertname(self) -> Self:
        self.labels.pop("alertname", None)
        return self


class IncidentReport(_CommonFields):
    """A time when something was wrong. Its id identifies it, or else title, labels and start."""

    type: Literal["incident"] = "incident"
    title: FreeText = ""
    rules: Names = Field([], description="The rules that should catch it.")
    dismissed: bool = False
    merged_into: Name | None = None


class MaintenanceReport(_CommonFields):
    """Planned work. Events that start during it and carry all of its labels are left out."""

    type: Literal["maintenance"] = "maintenance"
    title: FreeText = ""
    every: Period | None = Field(None, description="It recurs, in the past too: 1d, 1w.")
    timezone: ZoneName | None = Field(None, description="Whose clock it recurs by.")

    @model_validator(mode="after")
    def _recurs_sensibly(self, info: ValidationInfo) -> Self:
        check_recurrence(self.start, self.end, self.every)
        if self.every and not self.timezone and isinstance(info.context, TimeReader):
            self.timezone = str(info.context.zone)
        return self


EventReport = AlertReport | IncidentReport | MaintenanceReport
REPORTS: dict[str, type[EventReport]] = {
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
    title: FreeText = ""
    notes: FreeText = ""
    rules: Names = []
    dismissed: bool = False
    merged_into: Name | None = None
    every: Period | None = None
    timezone: ZoneName | None = None


def check_recurrence(start: Millis, end: Millis | None, every: Millis | None) -> None:
    """Refuse a recurring event that does not end before its next turn."""
    if every and (end is None or end - start >= every):
        raise InputError("what recurs needs an end before its next turn, or it would never stop")


def check_span(start: Millis, end: Millis | None) -> None:
    """Refuse an end before its start."""
    if end is not None and end < start:
        raise InputError(
            f"end {format_time(end)} is before start {format_time(start)}; "
            "swap them, or check their dates and zones"
        )


def parse_report(
    data: object, where: str, times: TimeReader | None = None, number: int | None = None
) -> EventReport:
    """Check one event. Without a `type`, it is an alert if it has a `rule`, else an incident."""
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
    if times and kind == "maintenance":
        times = replace(times, looks_ahead=True)
    if times and not data.get("every"):
        times = times.in_zone_of(data.get("start"), data.get("end"))
    return checked(
        lambda: REPORTS[kind].model_validate({**data, "type": kind}, context=times), where, number
    )


def parse_correction(data: object, times: TimeReader, event: Event) -> Correction:
    """Check the fields of a change to an event."""
    moves_start = isinstance(data, dict) and "start" in data
    times = replace(times, edited_start=event.start, edited_end=None if moves_start else event.end)
    if isinstance(data, dict) and data.get("every") and "timezone" not in data:
        data = data | {"timezone": str(times.zone)}
    return checked(lambda: Correction.model_validate(data, context=times), "")


def new_event(report: EventReport, source: str) -> Event:
    """The event that a report would create, if nothing were known of it."""
    data = {name: value for name, value in report if name not in ("id", "source")}
    key = key_of(report.type, data.get("rule"), data.get("title", ""), report.labels, report.start)
    data |= {name: tuple(data[name]) for name in ("rules", "corrected") if name in data}
    event_id = key if isinstance(report, AlertReport) else report.id or key
    return Event(id=event_id, key=key, source=report.source or source, **data)


def reported(report: EventReport, source: str) -> Reported:
    """A report's event, with the names of the fields that its sender gave."""
    return new_event(report, source), report.model_fields_set


def event_json(event: Event) -> Json:
    """An event as the API and exports give it. Optional fields that are empty are left out."""
    data: Json = {"id": event.id, "type": event.type}
    if event.type == "alert":
        data |= {"rule": event.rule, "verdict": event.verdict}
    else:
        data["title"] = event.title
    data |= {
        "labels": event.labels,
        "start": format_time(event.start),
        "end": format_time(event.end),
    }
    if event.type == "incident":
        data["rules"] = list(event.rules)
    if event.every:
        data |= {"every": format_duration(event.every), "timezone": event.timezone or "UTC"}
    for name in ("notes", "source", "link", "end_assumed", "dismissed", "merged_into", "corrected"):
        if value := getattr(event, name):
            data[name] = list(value) if isinstance(value, tuple) else value
    return data

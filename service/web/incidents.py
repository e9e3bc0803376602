"""Keeping the record of incidents and maintenance."""

import shlex
from typing import Annotated, Any, Literal

from fastapi import Form, Response, UploadFile
from pydantic import BaseModel

from alertscore.core.errors import InputError
from alertscore.core.record.stored import Event
from alertscore.core.times import SECOND
from alertscore.core.wording import counted
from alertscore.service.api.common import Running
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.event_files import read_events
from alertscore.service.formats.fields import pairs
from alertscore.service.formats.reports import (
    event_json,
    parse_correction,
    parse_report,
)
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader
from alertscore.service.record import editing, importing
from alertscore.service.runtime.service import Service
from alertscore.service.store import event_rows
from alertscore.service.web.common import (
    PAGE_SIZE,
    Page,
    PageNumber,
    chosen_window,
    html,
    new_router,
    see,
)

router = new_router()

View = Literal["incident", "maintenance", "uncaught"]

_QUICK: dict[str, dict[str, Any]] = {
    "close": {"end": "now"},
    "dismiss": {"dismissed": True},
    "restore": {"dismissed": False},
    "unmerge": {"merged_into": None},
}


def _quoted(text: str) -> str:
    word = shlex.quote(text)
    return f"'{text}'" if word == text and "," in text else word


class Entry(BaseModel):
    """The form as typed, so that it can be shown again beside an error."""

    type: Literal["incident", "maintenance"] = "incident"
    title: str = ""
    start: str = ""
    end: str = ""
    labels: str = ""
    rules: str = ""
    zone: str = ""  # the browser's

    @classmethod
    def of(cls, event: Event) -> "Entry":
        data = event_json(event)
        labels = " ".join(
            f"{_quoted(name)}={_quoted(value)}" for name, value in event.labels.items()
        )
        return cls(
            **data | {"end": data["end"] or "", "labels": labels, "rules": ", ".join(event.rules)}
        )

    def times(self, service: Service) -> TimeReader:
        return service.config.times(service.clock(), self.zone)

    def fields(self) -> dict[str, Any]:
        words = shlex.shlex(self.labels, posix=True)
        words.whitespace, words.whitespace_split, words.commenters = " \t,", True, ""
        try:
            labels = pairs(words)
        except ValueError as error:
            raise InputError(f"labels: {error}; write them like instance=nas kind=disk") from None
        data = {
            "title": self.title,
            "start": self.start or "now",
            "end": self.end or None,
            "labels": labels,
        }
        return data | ({"rules": self.rules} if self.type == "incident" else {})


@router.get("/incidents")
def listing(
    service: Running, view: View = "incident", window: str | None = None, page: PageNumber = 1
) -> Response:
    return _list_page(service, view, window, page)


@router.post("/incidents")
def add(service: Running, entry: Annotated[Entry, Form()]) -> Response:
    try:
        report = parse_report({"type": entry.type, **entry.fields()}, "", entry.times(service))
        editing.add(service.db, [report], "web")
    except InputError as error:
        return _list_page(service, entry.type, entry=entry, error=str(error))
    return see("incidents", view=entry.type)


@router.post("/upload")
def upload(service: Running, file: UploadFile) -> Response:
    try:
        read = read_events(
            Document.decode(file.filename or "the file", file.file.read()), service.config.times()
        )
        asked = importing.ImportRequest.of([read])
        receipt = importing.import_files(asked, service.db, service.config, service.clock())
    except InputError as error:
        return _list_page(service, "incident", error=f"Nothing was stored. {error}")
    notice = (
        f"Read {counted(len(read.reports), 'event')} from {read.name}: "
        f"{receipt.new} new, {receipt.changed} changed."
    )
    return _list_page(service, "incident", notice=notice)


@router.post("/incident-action")
def act(
    service: Running,
    action: Annotated[str, Form()],
    selected: Annotated[list[str] | None, Form()] = None,
    view: View = "incident",
    page: PageNumber = 1,
) -> Response:
    word, _, event_id = action.partition(" ")
    try:
        if word == "merge" and len(selected or []) < 2:
            raise InputError("tick two or more incidents to merge them")
        if word == "merge" and selected:
            for other in selected[:-1]:  # the list is newest first
                _correct(service, other, {"merged_into": selected[-1]})
        elif word == "delete":
            editing.delete(service.db, event_id)
        else:
            _correct(service, event_id, _QUICK.get(word, {}))
    except InputError as error:
        return _list_page(service, view, number=page, error=str(error))
    return see("incidents", view=view, page=page)


@router.get("/incident")
def edit(service: Running, id: str) -> Response:
    event = _get(service, id)
    return _edit_page(service, event, Entry.of(event))


@router.post("/incident")
def save(service: Running, id: str, entry: Annotated[Entry, Form()]) -> Response:
    event = _get(service, id)
    try:
        changes, times = entry.fields(), entry.times(service)
        # What was not touched must not count as corrected. The form shows whole seconds only.
        for name in ("start", "end"):
            old = getattr(event, name)
            if (
                old is not None
                and changes[name]
                and times.read(changes[name]) // SECOND == old // SECOND
            ):
                del changes[name]
        _correct(service, event.id, changes, times)
    except InputError as error:
        return _edit_page(service, event, entry, str(error))
    return see("incidents", view=event.type)


def _get(service: Service, event_id: str) -> Event:
    event = editing.find(service.db, event_id)
    if event.type == "alert":
        raise NotFoundError("that id is an alert's")
    return event


def _correct(
    service: Service, event_id: str, changes: dict[str, Any], times: TimeReader | None = None
) -> None:
    times = times or service.config.times(service.clock())
    editing.correct(service.db, event_id, parse_correction(changes, times))


def _edit_page(service: Service, event: Event, entry: Entry, error: str | None = None) -> Response:
    names = list(service.scoreboard.card.rules)
    return html(
        service,
        "incident.html",
        422 if error else 200,
        event=event,
        entry=entry,
        error=error,
        names=names,
    )


def _list_page(
    service: Service,
    view: View,
    window: str | None = None,
    number: int = 1,
    entry: Entry | None = None,
    error: str | None = None,
    notice: str | None = None,
) -> Response:
    card = service.scoreboard.refresh()
    recorded = card.inputs.record.incidents.events
    if view == "uncaught":
        page = Page.of(card.overall[chosen_window(service, window)].uncaught[::-1].tolist(), number)
        with service.db.read() as connection:
            found = event_rows.load(connection, (recorded[row].id for row in page.items))
        listed = Page(sorted(found, key=lambda event: -event.start), number, page.more)
    else:
        found = editing.search(
            service.db, editing.Filter(type=view), PAGE_SIZE + 1, (number - 1) * PAGE_SIZE
        )
        listed = Page(found[:PAGE_SIZE], number, len(found) > PAGE_SIZE)
    shown = {event.id for event in listed.items}
    matched_by = {
        incident.id: [name for name, rule in card.rules.items() if rule.matches[row]]
        for row, incident in enumerate(recorded)
        if incident.id in shown
    }
    return html(
        service,
        "incidents.html",
        422 if error else 200,
        view=view,
        window=window,
        events=listed,
        matched_by=matched_by,
        entry=entry or Entry(type="maintenance" if view == "maintenance" else "incident"),
        names=list(card.rules),
        error=error,
        notice=notice,
    )

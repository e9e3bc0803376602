"""Uploading a file of events, after a look at how it is read."""

import base64
from itertools import islice
from typing import Annotated, Literal
from zoneinfo import available_timezones

from fastapi import Form, Response, UploadFile
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.times import to_datetime
from alertscore.service.api.common import Running
from alertscore.service.formats.events.event_files import EventFile, read_events
from alertscore.service.formats.events.kuma_history import SQLITE_HEADER, uploaded_as_json
from alertscore.service.formats.events.reports import EventReport
from alertscore.service.formats.text import Document
from alertscore.service.record.file_import import ImportRequest
from alertscore.service.review.entry_checks import FileDoubts, import_with_doubts
from alertscore.service.web.common import Notice, back_to, html, new_router
from alertscore.service.web.rendering import url

router = new_router()

_SHOWN = 12
_FIELD = 3 * 2**17  # a form's field holds a megabyte at most
_ONLY_THE_FILE = (
    "While Uptime Kuma runs, its latest checks are in kuma.db-wal, which an upload lacks; "
    "`alertscore import kuma.db` on its host reads those too"
)
FormText = Annotated[str, Form()]


@router.post("/upload")
def upload(
    service: Running,
    file: UploadFile | None = None,
    name: FormText = "",
    content: Annotated[list[str] | None, Form()] = None,  # the file again, from the preview
    zone: FormText = "",
    date_order: Annotated[Literal["", "dmy", "mdy"], Form()] = "",
    step: FormText = "store",
) -> Response:
    """Show how a file would be read, or with the step `store` import it."""
    name = (file.filename if file else name) or "the file"
    try:
        data = file.file.read() if file else base64.urlsafe_b64decode("".join(content or []))
    except ValueError:
        raise InputError("the form is damaged; choose the file again") from None
    zone = zone or service.config.timezone
    request = None
    problems = []
    caveats = []
    try:
        times = service.config.times(zone=zone)
        times = replace(times, date_order=date_order or times.date_order)
        if data.startswith(SQLITE_HEADER):  # the preview then carries only its outages
            data = uploaded_as_json(name, data).encode()
            caveats = [_ONLY_THE_FILE]
        read = read_events(Document.decode(name, data), times)
        request = ImportRequest.of([read], dry_run=step != "store")
        caveats += request.warnings()
    except InputError as error:
        problems = str(error).split("\n")
    result = None
    doubts = FileDoubts([], [])
    if request:
        result, doubts = import_with_doubts(
            request, service.db, service.config, service.clock(), service.scoreboard.scorer
        )
    if result and step == "store":
        still_deleted = (
            f" {result.deleted} that you deleted stay deleted." if result.deleted else ""
        )
        text = f"Stored {name}: {result.new} new, {result.changed} changed.{still_deleted}"
        back = url("incidents")
        return back_to(service, back, Notice.of_edit(text, result.undo, back, doubts.remarks))
    return html(
        service,
        "upload.html",
        422 if problems else 200,
        name=name,
        content=[
            base64.urlsafe_b64encode(data[first : first + _FIELD]).decode()
            for first in range(0, len(data), _FIELD)
        ],
        zone=zone,
        zones=sorted(available_timezones()),
        date_order=date_order or (read.date_order if request else None),
        problems=problems,
        result=result,
        remarks=[*doubts.remarks, *caveats],
        rows=_doubtful_first(read, doubts) if request else [],
        local=lambda time: f"{to_datetime(time).astimezone(times.zone):%a %d %b %Y, %H:%M}",
    )


def _doubtful_first(file: EventFile, doubts: FileDoubts) -> list[tuple[EventReport, list[str]]]:
    """The rows of the preview, each with the reasons to doubt it."""
    doubtful = doubts.rows[:_SHOWN]
    shown = [report for report, _ in doubtful]
    others = (e for e in file.entries() if isinstance(e, EventReport) and e not in shown)
    return doubtful + [(report, []) for report in islice(others, _SHOWN - len(doubtful))]

"""Routes that take, list, correct and delete events."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response

from alertscore.core.errors import InputError
from alertscore.core.record.events import EventType
from alertscore.service.api.common import (
    JsonReply,
    Offset,
    PageLimit,
    RawBody,
    Running,
    json_object,
    streamed,
    takes,
    time_parameter,
)
from alertscore.service.formats.events.event_files import json_items
from alertscore.service.formats.events.reports import (
    REPORTS,
    Correction,
    event_json,
    parse_correction,
    parse_report,
)
from alertscore.service.formats.fields import Name, pairs
from alertscore.service.formats.text import Document, Json
from alertscore.service.record import event_edits
from alertscore.service.record.undo import add_posted, take_back, undoably
from alertscore.service.review.event_list import event_page, implied_events

PATH = "/api/v1/events"
MAX_BATCH = 50_000

router = APIRouter(tags=["events"])


@router.post(PATH, openapi_extra=takes(*REPORTS.values(), many=True))
def report_events(service: Running, body: RawBody) -> JsonReply:
    """Store one event, an array, or JSON Lines: all of them or none. Replies with their ids."""
    items = list(islice(json_items(Document.decode("the body", body)), MAX_BATCH + 1))
    if not body.strip() or len(items) > MAX_BATCH:
        raise InputError(f"the body must hold between one and {MAX_BATCH:,} events, as JSON")
    times = service.config.times(service.clock())
    reports = [parse_report(data, f"event {n + 1}", times, n) for n, (_, data) in enumerate(items)]
    receipt, undo = add_posted(service.db, reports)
    service.health.took("api", len(reports), service.clock())
    reply = {"ids": receipt.ids, "new": receipt.new, "changed": receipt.changed}
    return JsonReply(reply, headers=_undo_link(undo))


@router.get(PATH)
def list_events(
    service: Running,
    type: EventType | None = None,
    rule: Name | None = None,
    verdict: Literal["real", "noise", "ignore", "none"] | None = None,
    label: Annotated[list[str] | None, Query(description="NAME=VALUE; may be repeated.")] = None,
    start: Annotated[str | None, Query(description="Events that start at or after this.")] = None,
    end: Annotated[str | None, Query(description="Events that start at or before this.")] = None,
    open: Annotated[bool | None, Query(description="Whether the event has no end yet.")] = None,
    limit: PageLimit = 100,
    offset: Offset = 0,
) -> Response:
    """Newest first. `next_offset` is null on the last page."""
    where = event_edits.Filter(
        type=type,
        rule=rule,
        verdict=verdict,
        labels=pairs(label or []),
        start=time_parameter(service, "start", start),
        end=time_parameter(service, "end", end),
        open=open,
    )
    page = event_page(where, service.db, limit, offset)
    listed = map(event_json, event_edits.each_of(service.db, page.ids))
    next_offset = offset + limit if page.has_more else None
    reply: Json = {"events": listed, "next_offset": next_offset}
    has_implied = type == "incident" and not offset
    if has_implied and (implied := implied_events(where, service.scoreboard.scorer())):
        reply["implied"] = [event_json(event) for event in implied[:limit]]
    return streamed(reply)


@router.get(PATH + "/{id:path}")
def get_event(service: Running, id: str) -> JsonReply:
    """One event."""
    return JsonReply(event_json(event_edits.find(service.db, id)))


@router.patch(PATH + "/{id:path}", openapi_extra=takes(Correction))
def correct_event(service: Running, id: str, body: RawBody) -> JsonReply:
    """Change the given fields. No source changes them back."""
    times = service.config.times(service.clock())
    old = event_edits.find(service.db, id)
    correction = parse_correction(json_object(body), times, old)
    event, undo = undoably(service.db, lambda tx: event_edits.correct(tx, id, correction))
    return JsonReply(event_json(event), headers=_undo_link(undo))


@router.delete(PATH + "/{id:path}", status_code=204)
def delete_event(service: Running, id: str) -> Response:
    """Remove an event. No source brings it back; posting it here again does."""
    _, undo = undoably(service.db, lambda tx: event_edits.delete(tx, id))
    return Response(status_code=204, headers=_undo_link(undo))


@router.post("/api/v1/undo/{number}", status_code=204)
def undo_edit(service: Running, number: Annotated[int, Path(ge=0, lt=10**18)]) -> Response:
    """Take back an edit. Its reply's `Link` header gives this address."""
    take_back(service.db, number)
    return Response(status_code=204)


def _undo_link(number: int | None) -> dict[str, str]:
    return {} if number is None else {"Link": f'</api/v1/undo/{number}>; rel="undo"'}

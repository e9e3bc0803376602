"""The pages of the record: the list of incidents and maintenance, and each one's own page."""

import re
from typing import Annotated, Any, Literal

from fastapi import Form, Response

from alertscore.core.errors import InputError, quoted
from alertscore.core.record.answers import about_incident
from alertscore.core.record.events import Event
from alertscore.core.record.snapshots import LONGEST
from alertscore.core.times import MINUTE, format_time
from alertscore.service.api.common import Running
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.events.reports import Correction, parse_correction, parse_report
from alertscore.service.formats.text import MIB
from alertscore.service.record import event_edits, incident_merges
from alertscore.service.record.undo import take_back, undoably
from alertscore.service.review.entry_checks import add_with_remarks, remarks_on, remarks_on_merge
from alertscore.service.review.event_list import event_page, implied_events
from alertscore.service.runtime.run_queue import submit
from alertscore.service.runtime.service import Service
from alertscore.service.scores.scorecards import Scorecard
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.timelines import timelines_of
from alertscore.service.store import runs
from alertscore.service.store.database import Transaction
from alertscore.service.web import charts
from alertscore.service.web.common import (
    PAGE_SIZE,
    Notice,
    Page,
    PageNumber,
    back_to,
    chosen_window,
    html,
    new_router,
    notices,
    see,
)
from alertscore.service.web.entry import EntryForm, UnknownRuleError
from alertscore.service.web.rendering import url

router = new_router()

View = Literal["incident", "maintenance", "uncaught"]


# The chart reaches beyond the incident by a part of its length, or at least by some minutes.
_MARGINS_PER_LENGTH = 6
_LEAST_MARGIN = 10 * MINUTE


@router.get("/incidents")
def listing(
    service: Running,
    view: View = "incident",
    window: str | None = None,
    page: PageNumber = 1,
    done: str = "",
) -> Response:
    """The list of incidents, of maintenance, or of the incidents that nothing caught."""
    return _list_page(service, view, window, page, done=done)


@router.post("/incidents")
def add(service: Running, entry: Annotated[EntryForm, Form()]) -> Response:
    """Store the form's event, or show the form again with the error."""
    try:
        notice = notices(service).once(entry, service.clock(), lambda: _add(service, entry))
    except InputError as error:
        return _list_page(service, entry.type, entry=entry, error=error)
    return back_to(service, entry.back or url("incidents", view=entry.type), notice)


def _add(service: Service, entry: EntryForm) -> Notice:
    if entry.type == "maintenance" and not entry.end.strip():
        raise InputError("say when it ends, such as “in 2h”; until then, alerts are left out")
    if not any(text.strip() for text in (entry.title, entry.start, entry.end, entry.labels)):
        raise InputError("the form is empty; say what happened, or when")
    scorer = service.scoreboard.scorer()
    entry.check(scorer)
    report = parse_report({"type": entry.type, **entry.fields()}, "", entry.times(service))
    added = add_with_remarks(report, "web", service.db, scorer)
    text = f"{added.repeat.capitalize()}." if added.repeat else "Added."
    return Notice.of_edit(text, added.undo, url("incidents", view=entry.type), added.remarks)


@router.post("/incident-action")
def act(
    service: Running,
    action: Annotated[str, Form()],
    selected: Annotated[list[str] | None, Form()] = None,
    back: Annotated[str, Form()] = "",
    view: View = "incident",
    page: PageNumber = 1,
) -> Response:
    """Carry out a button's action, which is a word and perhaps an incident's id."""
    word, _, event_id = action.partition(" ")
    back = back or url("incidents", view=view, page=page)
    ids = [given for given in (event_id, *(selected or [])) if given]
    try:
        if word == "undo" and re.fullmatch("[0-9]{1,18}", event_id):
            take_back(service.db, int(event_id))
            notices(service).forget()
            return back_to(service, back, Notice("Undone."))
        text, undo = undoably(
            service.db, lambda tx: _act(service, tx, word, event_id, selected or [])
        )
    except InputError as error:
        return _list_page(service, view, number=page, error=error)
    remarks = remarks_on_merge(incident_merges.parts(service.db, ids[0])) if word == "merge" else []
    return back_to(service, back, Notice.of_edit(text, undo, back, remarks))


def _act(service: Service, tx: Transaction, word: str, event_id: str, selected: list[str]) -> str:
    """Carry out an action, and return what to say."""
    match word:
        case "merge":
            incident_merges.merge(tx, selected)
            return "Merged."
        case "split":
            return f"Split into {len(incident_merges.split(tx, event_id))}."
        case "close":
            closed = incident_merges.close(tx, event_id, service.clock())
            return "Closed." if closed else "It had already ended, and that end stands."
        case "dismiss":
            event_edits.correct(tx, event_id, Correction(dismissed=True))
            return "Dismissed."
        case "restore":
            event_edits.correct(tx, event_id, Correction(dismissed=False))
            return "The incident counts again."
        case "delete":
            incident_merges.delete(tx, event_id)
            notices(service).forget()
            return "Deleted."
    raise InputError(f"{quoted(word)} is not an action")


def _list_page(
    service: Service,
    view: View,
    window: str | None = None,
    number: int = 1,
    entry: EntryForm | None = None,
    error: Exception | None = None,
    done: str = "",
) -> Response:
    """Render one page of a view, with the form for adding and any error in it."""
    card = service.scoreboard.for_page()
    record = card.inputs.record
    scorer = card.scorer(service.config, card.at)
    implied = []
    if view == "uncaught":
        page = Page.of(card.overall[chosen_window(service, window)].uncaught[::-1].tolist(), number)
        ids = [record.incidents.events[row].id for row in page.items]
        number = page.number
        more = page.more
    else:
        where = event_edits.Filter(type=view, survivors=True)
        stored = event_page(where, service.db, PAGE_SIZE, (number - 1) * PAGE_SIZE)
        if not stored.ids and number > 1:
            return _list_page(service, view, window, 1, entry, error, done)
        ids, more = list(stored.ids), stored.has_more
        if view == "incident":
            implied = implied_events(stored.where, scorer)
    rows = [
        _row(card, reports, scorer) for reports in incident_merges.parts_of_each(service.db, ids)
    ]
    rows += [{"event": event, "is_implied": True} for event in implied[:PAGE_SIZE]]
    rows.sort(key=lambda row: -row["event"].start)
    return html(
        service,
        "incidents.html",
        422 if error else 200,
        done,
        view=view,
        window=window,
        rows=Page(rows, number, more),
        entry=entry or EntryForm(type="maintenance" if view == "maintenance" else "incident"),
        names=list(card.rules),
        most_megabytes=service.config.limits.body_bytes // MIB,
        error=error,
        unknown_rule=isinstance(error, UnknownRuleError),
    )


def _row(card: Scorecard, reports: list[Event], scorer: Scorer) -> dict[str, Any]:
    event = incident_merges.as_one(reports)
    settings = scorer.settings()
    record = card.inputs.record
    row = record.rows.get(event.id)
    rules = card.rules.items()
    is_older = (event.end or event.start + settings.open_incident_limit) < settings.history_start
    return {
        "event": event,
        "is_implied": False,
        "reports": len(reports),
        "counts": row is not None
        and event.start >= (settings.since or 0)
        and not record.incidents_in_maintenance[row],
        "is_unread": is_older
        or scorer.unread.meets(event.start, event.start + settings.settle, scorer.at),
        "caught_by": [name for name, rule in rules if row is not None and rule.matches[row]],
        "missed_by": [name for name, rule in rules if row is not None and rule.missed[row]],
    }


@router.get("/incident")
def show(service: Running, id: str, done: str = "") -> Response:
    """The page of one incident or maintenance."""
    return _incident_page(service, _reports(service, id), done=done)


@router.post("/incident")
def save(service: Running, id: str, entry: Annotated[EntryForm, Form()]) -> Response:
    """Store the fields that the user changed, or show the form again with the error."""
    reports = _reports(service, id)
    event = incident_merges.as_one(reports)
    try:
        entry.check(service.scoreboard.scorer(), event.rules)
        touched = entry.touched(event)
        correction = parse_correction(entry.fields(touched), entry.times(service), event)
        _, undo = undoably(service.db, lambda tx: event_edits.correct(tx, event.id, correction))
    except InputError as error:
        return _incident_page(service, reports, entry, error)
    remarks = []
    if {"start", "end", "labels"}.intersection(touched):
        remarks = remarks_on(
            incident_merges.as_one(_reports(service, id)), service.scoreboard.scorer()
        )
    back = entry.back or url("incident", id=event.id)
    text = "Saved." if touched else "Nothing was changed."
    return back_to(service, back, Notice.of_edit(text, undo, back, remarks))


@router.post("/explain")
def start_explanation(service: Running, id: str) -> Response:
    """Queue a search for the series that tell of this incident."""
    submit(service, "explanation", {"incident": id})
    return see("incident", id=id)


def _reports(service: Service, event_id: str) -> list[Event]:
    reports = incident_merges.parts(service.db, event_id)
    if reports[0].type == "alert":
        raise NotFoundError("that id is an alert's")
    return reports


def _incident_page(
    service: Service,
    reports: list[Event],
    entry: EntryForm | None = None,
    error: Exception | None = None,
    done: str = "",
) -> Response:
    scorer = service.scoreboard.scorer_for_page()
    event = incident_merges.as_one(reports)
    timeline = timelines_of(scorer, [event.id]).get(event.id)
    limit = service.config.scoring.open_incident_limit
    assumed_end = timeline.incident.end_within(limit) if timeline else event.start + limit
    end = event.end or min(scorer.at, assumed_end)
    starts = [part.first.start for part in timeline.parts] if timeline else []
    margin = max((end - event.start) // _MARGINS_PER_LENGTH, _LEAST_MARGIN)
    abouts = [about_incident(report.id) for report in reversed(reports)]  # the survivor decides
    sent = service.scoreboard.notify()
    return html(
        service,
        "incident.html",
        422 if error else 200,
        done,
        event=event,
        reports=reports,
        timeline=timeline,
        can_explain=service.has_history and timeline is not None,
        explanation=runs.about_incident(service.db, event.id),
        searchable=(format_time(event.start), format_time(min(end, event.start + LONGEST))),
        told=next(
            (notified.told[event.id] for notified in sent.values() if event.id in notified.told),
            None,
        ),
        end=end,
        axis=charts.Axis(min([event.start, *starts]) - margin, max([end, *starts]) + margin),
        infers=scorer.infers(),
        answers={
            rule: given[about].yes
            for rule, given in scorer.inputs.answers.items()
            for about in abouts
            if about in given
        },
        entry=entry or EntryForm.of(event),
        error=error,
        unknown_rule=isinstance(error, UnknownRuleError),
        names=scorer.rule_names(),
    )

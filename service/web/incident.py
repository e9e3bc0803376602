"""One incident: what every rule did around it, and its form."""

from typing import Annotated

from fastapi import Form, Response

from alertscore.core.errors import InputError
from alertscore.core.record.answers import about_incident
from alertscore.core.record.events import Event
from alertscore.core.record.snapshots import LONGEST
from alertscore.core.times import MINUTE, format_time
from alertscore.service.api.common import Running
from alertscore.service.errors import NotFoundError
from alertscore.service.formats.events.reports import parse_correction
from alertscore.service.record import event_edits, incident_merges
from alertscore.service.record.undo import undoably
from alertscore.service.runtime.run_queue import submit
from alertscore.service.runtime.service import Service
from alertscore.service.scores.entry_checks import remarks_on
from alertscore.service.scores.timelines import timelines_of
from alertscore.service.store import runs
from alertscore.service.web import charts
from alertscore.service.web.common import Notice, back_to, html, new_router, see
from alertscore.service.web.entry import EntryForm, UnknownRuleError
from alertscore.service.web.rendering import url

router = new_router()

# The chart reaches beyond the incident by a part of its length, or at least by some minutes.
_MARGINS_PER_LENGTH = 6
_LEAST_MARGIN = 10 * MINUTE


@router.get("/incident")
def show(service: Running, id: str, done: str = "") -> Response:
    """The page of one incident or maintenance."""
    return _page(service, _reports(service, id), done=done)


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
        return _page(service, reports, entry, error)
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


def _page(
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

"""Labelling alerts. Only a POST changes anything."""

from typing import Annotated, Any, Literal, cast

from fastapi import Form, Query, Response

from alertscore.core.errors import InputError
from alertscore.core.record.events import Verdict
from alertscore.core.scoring.tables import VERDICTS
from alertscore.service.api.common import Running, time_parameter
from alertscore.service.formats.fields import pairs
from alertscore.service.record import editing
from alertscore.service.runtime.service import Service
from alertscore.service.scores.review import find_alert, judged_alert, review, waiting
from alertscore.service.web.common import PAGE_SIZE, Page, PageNumber, html, new_router

router = new_router()

MAX_BULK = 20_000


@router.get("/review")
def review_page(
    service: Running, rule: str = "", all: bool = False, page: PageNumber = 1
) -> Response:
    return _review_page(service, rule, all, page)


@router.get("/alert")
def alert(
    service: Running,
    id: str = "",
    rule: str = "",
    start: str = "",
    label: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """By id, or by what a notification template knows: the rule, the start and the labels."""
    if not id:
        alerts = service.scoreboard.inputs().alerts_of(rule)
        id = find_alert(alerts, time_parameter(service, "start", start), pairs(label or []))
    return _alert_page(service, id)


@router.post("/review")
def label_alerts(
    service: Running,
    action: Annotated[str, Form()],
    selected: Annotated[list[str] | None, Form()] = None,
    rule: str = "",
    all: bool = False,
    page: PageNumber = 1,
    id: str = "",
) -> Response:
    """`action` is a verdict and whom it is for, or `undo` and the verdicts to put back."""
    verdict, _, target = action.partition(" ")
    if target == "rule":
        card = service.scoreboard.refresh().rules.get(rule)
        target = (
            " ".join(str(card.alerts.id(row)) for row in waiting(card, all)[-MAX_BULK:])
            if card
            else ""
        )
    elif target == "selected":
        target = " ".join(selected or [])
    items = [item.partition(":") for item in target.split()]
    changes = [
        (alert_id, _verdict(old if verdict == "undo" else verdict)) for alert_id, _, old in items
    ]
    before = editing.label(service.db, changes)
    done = {
        "count": len(before),
        "verdict": verdict,
        "undo": " ".join(f"{event.id}:{event.verdict or 'none'}" for event in before),
    }
    return _alert_page(service, id, done) if id else _review_page(service, rule, all, page, done)


def _verdict(word: str) -> Verdict | None:
    if word != "none" and word not in VERDICTS:
        raise InputError("the verdict must be real, noise, ignore or none")
    return None if word == "none" else cast(Literal["real", "noise", "ignore"], word)


def _review_page(
    service: Service, rule: str, everything: bool, number: int, done: Any = None
) -> Response:
    card = service.scoreboard.refresh()
    rows = {name: waiting(each, everything) for name, each in card.rules.items()}
    chosen = {name: own for name, own in rows.items() if rule in ("", name)}
    wanted = slice((number - 1) * PAGE_SIZE, number * PAGE_SIZE + 1)
    found = review(service.config, card, chosen, wanted)
    return html(
        service,
        "review.html",
        groups=Page(found[:PAGE_SIZE], number, len(found) > PAGE_SIZE),
        rule=rule,
        everything=everything,
        counts={name: len(own) for name, own in rows.items() if len(own) or name == rule},
        most=MAX_BULK,
        done=done,
    )


def _alert_page(service: Service, alert_id: str, done: Any = None) -> Response:
    event = editing.find(service.db, alert_id)
    service.scoreboard.refresh()  # for the count in the menu
    judged = judged_alert(service.scoreboard.scorer(), event)
    return html(service, "alert.html", event=event, alert=judged, done=done)

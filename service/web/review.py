"""Labelling alerts. Only a POST changes anything."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import numpy as np
from fastapi import Form, Query, Response

from alertscore.core.errors import InputError
from alertscore.core.events import Verdict
from alertscore.core.labels import agree, comparable
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.spans import Ints, ints
from alertscore.core.scoring.tables import UNLABELLED, VERDICTS
from alertscore.core.times import MINUTE
from alertscore.service import shapes
from alertscore.service.api.common import Running, time_parameter
from alertscore.service.errors import NotFoundError
from alertscore.service.fields import pairs
from alertscore.service.report import judge_rule
from alertscore.service.scoreboard import RuleCard, Scorecard
from alertscore.service.state import Service
from alertscore.service.store import events
from alertscore.service.web.common import PAGE_SIZE, Page, PageNumber, html, new_router

router = new_router()

MAX_BULK = 20_000
_ALERTS_PER_PAGE = 80 * PAGE_SIZE  # how many are looked at to fill a page with folded ones


@dataclass(slots=True)
class Flaps:
    """Firings of one series, each within `grace` of the next, newest first."""

    rule: str
    rows: list[int]


@router.get("/review")
def review(service: Running, rule: str = "", all: bool = False, page: PageNumber = 1) -> Response:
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
    return _alert_page(service, id or _find(service, rule, start, label or []))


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
            " ".join(str(card.alerts.id(row)) for row in _waiting(card, all)[-MAX_BULK:])
            if card
            else ""
        )
    elif target == "selected":
        target = " ".join(selected or [])
    items = [item.partition(":") for item in target.split()]
    changes = [
        (alert_id, _verdict(old if verdict == "undo" else verdict)) for alert_id, _, old in items
    ]
    before = events.label(service.db, changes)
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


def _waiting(card: RuleCard, everything: bool) -> Ints:
    return np.flatnonzero(card.alerts.verdict == UNLABELLED) if everything else card.unexplained


def _review_page(
    service: Service, rule: str, everything: bool, number: int, done: Any = None
) -> Response:
    card = service.scoreboard.refresh()
    waiting = {name: _waiting(each, everything) for name, each in card.rules.items()}
    page = Page.of(
        _fold(card, {n: rows for n, rows in waiting.items() if rule in ("", n)}, number), number
    )
    reasons = {
        name: Reasons(judge_rule(card.snapshot, service.config, name, card.rules[name].at))
        for name in {flaps.rule for flaps in page.items}
    }
    groups = []
    for flaps in page.items:
        why = reasons[flaps.rule]
        first, last = (shapes.alert_json(why.judgement, flaps.rows[n], why) for n in (-1, 0))
        ids = " ".join(str(why.judgement.alerts.id(row)) for row in flaps.rows)
        groups.append(
            first | {"rule": flaps.rule, "end": last["end"], "count": len(flaps.rows), "ids": ids}
        )
    counts = {name: len(rows) for name, rows in waiting.items() if len(rows) or name == rule}
    return html(
        service,
        "review.html",
        groups=Page(groups, number, page.more),
        rule=rule,
        everything=everything,
        counts=counts,
        most=MAX_BULK,
        done=done,
    )


def _fold(card: Scorecard, waiting: dict[str, Ints], pages: int) -> list[Flaps]:
    names = list(waiting)
    most = pages * _ALERTS_PER_PAGE
    starts = [card.rules[name].alerts.start[waiting[name][-most:]] for name in names]
    owner = np.repeat(np.arange(len(names)), ints([len(times) for times in starts]))
    rows, times = (
        np.concatenate([ints(), *parts]) for parts in ([waiting[n][-most:] for n in names], starts)
    )
    recent = (
        np.flatnonzero(times >= np.partition(times, -most)[-most])
        if len(times) > most
        else np.arange(len(times))
    )
    folded: list[Flaps] = []
    latest: dict[tuple[str, int], Flaps] = {}
    for at in recent[np.argsort(-times[recent], kind="stable")].tolist():
        name, row = names[owner[at]], int(rows[at])
        alerts, grace = card.rules[name].alerts, card.rules[name].settings.grace
        flaps = latest.get(key := (name, int(alerts.series[row])))
        if flaps is None or alerts.start[flaps.rows[-1]] - alerts.end[row] > grace:
            folded.append(flaps := Flaps(name, []))
            latest[key] = flaps
        flaps.rows.append(row)
    return folded


def _find(service: Service, rule: str, start: str, labels: list[str]) -> str:
    alerts, time = (
        service.scoreboard.snapshot().alerts_of(rule),
        time_parameter(service, "start", start),
    )
    wanted = comparable(pairs(labels))
    sets = alerts.label_sets
    fits = np.array([agree(wanted, sets.comparable(n)) for n in range(len(sets))], dtype=bool)[
        alerts.series
    ]
    if time is not None:  # a replica's or a restarted server's start lies inside the merged alert
        fits &= (alerts.start <= time + MINUTE) & (alerts.end >= time)
    if not len(rows := np.flatnonzero(fits)):
        raise NotFoundError("that alert has not arrived here yet; reload in a minute")
    return str(alerts.id(rows[-1 if time is None else np.argmin(abs(alerts.start[rows] - time))]))


def _alert_page(service: Service, alert_id: str, done: Any = None) -> Response:
    with service.db.read() as connection:
        event = events.get(connection, alert_id)
    if event.rule is None:
        raise NotFoundError("that id is not an alert's")
    snapshot = service.scoreboard.refresh().snapshot
    judgement = judge_rule(snapshot, service.config, event.rule, max(service.clock(), event.start))
    rows = np.flatnonzero(judgement.alerts.ids == np.uint64(int(event.id, 16))).tolist()
    if not rows:
        raise NotFoundError("that alert has just been removed")
    judged = shapes.alert_json(judgement, rows[0], Reasons(judgement))
    return html(service, "alert.html", alert=event.as_json() | judged, done=done)

"""One rule's page."""

from typing import Literal

import numpy as np
from fastapi import Response
from msgspec.structs import replace

from alertscore.core.arrays import ints
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.scoring.counts import Window, count
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.scoring.reasons import JudgedAlert, JudgedIncident, Listing
from alertscore.service.api.common import Running
from alertscore.service.errors import SourceError
from alertscore.service.formats.rules.rule_text import definition
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import ADVICE, latest_changes, latest_drills
from alertscore.service.runtime.rule_values import rule_values
from alertscore.service.scores.live_notes import unread_notes
from alertscore.service.scores.report import live_result, with_hidden_misses
from alertscore.service.scores.rule_result import NO_COVERS
from alertscore.service.web import charts
from alertscore.service.web.common import (
    Page,
    PageNumber,
    chosen_window,
    html,
    new_router,
    night_of,
)

router = new_router()

_TREND_POINTS = 40
_ALERT_WORDS = np.array([outcome.name.lower() for outcome in AlertOutcome])
_INCIDENT_WORDS = np.array([outcome.name.lower() for outcome in IncidentOutcome])

Cell = Literal["tp", "fp", "fn", "alerts", "incidents"]


@router.get("/rule")
def rule(
    service: Running,
    name: str,
    window: str | None = None,
    cell: Cell = "alerts",
    page: PageNumber = 1,
    done: str = "",
) -> Response:
    """One rule's page: its score, its history, and the events in one cell of its matrix."""
    scorer = service.scoreboard.scorer_for_page()
    config = service.config
    scorer.require(name)
    window = chosen_window(service, window)
    span = scorer.window(config.window_lengths[window])
    judgement = scorer.judge(name)
    result = with_hidden_misses(scorer, live_result(scorer, judgement, span))
    known_rule = scorer.inputs.rules.get(name)
    if sent := service.scoreboard.notify().get(window):
        result = replace(result, notifications=sent.rules.get(name))
    axis = charts.Axis(span.start, span.end)
    alerts = judgement.alerts
    rule_context = scorer.rule_context(name)
    answers = {kind: rule_context.says(kind) for kind in (*FAULTS, "reminder")}
    changes = known_rule.changed_at if known_rule else []
    return html(
        service,
        "rule.html",
        window=window,
        windows=config.windows,
        result=result,
        proofs=_proofs_of(name, latest_drills(service)),
        advised=_advice_for(name, ADVICE.latest(service)),
        lost=[
            incident
            for change in latest_changes(service)
            if change["rule"] == name
            for incident in change["lost"]
        ],
        night=night_of(config),
        done=done,
        no_covers=NO_COVERS,
        unread=unread_notes(scorer, span),
        may_infer=config.scoring.infer == "auto",
        answers={kind: word for kind, word in answers.items() if word is not None},
        definition=definition(known_rule.current) if known_rule and known_rule.current else None,
        has_values=service.has_history
        and bool(rule_context.rules and main_threshold(rule_context.rules[0].expr)),
        expressions=[loaded.expr for loaded in rule_context.rules],
        axis=axis,
        lanes=[
            axis.lane(
                "Incidents",
                judgement.incident_start,
                judgement.incident_end,
                _INCIDENT_WORDS[judgement.incident_outcome],
            ),
            axis.lane(
                "Alerts", alerts.start, judgement.alert_end, _ALERT_WORDS[judgement.alert_outcome]
            ),
        ],
        history=_history(judgement, span),
        changes=axis.x(ints([at for at in changes if at > span.start])).tolist(),
        cell=cell,
        events=_events(judgement, span, cell, page),
    )


@router.get("/values")
def values(service: Running, name: str, window: str | None = None) -> Response:
    """The chart of a rule's values, which its page loads once the rest is shown."""
    length = service.config.window_lengths[chosen_window(service, window)]
    span = service.scoreboard.scorer_for_page().window(length)
    chart, problem = None, None
    try:
        chart = rule_values(service, name, length)
    except SourceError as error:
        problem = str(error)
    axis = charts.Axis(span.start, span.end)
    record = service.scoreboard.inputs().record.incidents
    rows = span.rows(record.start)
    ends = np.minimum(record.ends(service.config.scoring.open_incident_limit), span.end)
    during = axis.lane("", record.start[rows], ends[rows], ["left_out"] * len(ends[rows]))
    return html(service, "values.html", chart=chart, problem=problem, axis=axis, during=during)


def _advice_for(name: str, advice: Json | None) -> list[Json]:
    result = advice["result"] if advice and advice["current"] else None
    proposals = [*result["changes"], *result["not_applied"]] if result else []
    return [proposal for proposal in proposals if proposal["rule"] == name]


def _proofs_of(name: str, drills: Json | None) -> list[Json]:
    """The results of making the rules of this name fire, unless the drills are out of date."""
    if not (drills and drills["current"] and drills["result"]):
        return []
    return [proof for proof in drills["result"]["rules"] if proof["rule"] == name]


def _history(judgement: Judgement, span: Window) -> dict[str, str]:
    """Return each figure's line over time, judged with the current verdicts."""
    ends = [part.end for part in span.split(_TREND_POINTS)]
    figures = [
        count(judgement, Window.ending(end, span.end - span.start)).figures
        for end in (span.start, *ends)
    ]
    step = charts.WIDTH / _TREND_POINTS
    return {
        name: charts.path((n * step, getattr(point, name).value) for n, point in enumerate(figures))
        for name in FIGURES
    }


def _events(
    judgement: Judgement, span: Window, cell: Cell, number: int
) -> Page[JudgedAlert | JudgedIncident]:
    """One page of the events in a cell, newest first."""
    listing = Listing(judgement, span)
    of_alerts = cell in ("fp", "alerts")
    starts = judgement.alerts.start if of_alerts else judgement.incident_start
    if of_alerts:
        chosen = (judgement.alert_outcome == AlertOutcome.FALSE) | (cell == "alerts")
    elif cell == "incidents":
        chosen = judgement.incident_answered_for
    else:
        outcome = IncidentOutcome.CAUGHT if cell == "tp" else IncidentOutcome.MISSED
        chosen = judgement.incident_outcome == outcome
    rows = np.flatnonzero(chosen & (listing.counted_alerts() if of_alerts else span.holds(starts)))
    page = Page.of(rows[np.argsort(-starts[rows], kind="stable")].tolist(), number)
    items = [listing.alert(row) if of_alerts else listing.incident(row) for row in page.items]
    return Page(items, page.number, page.more)

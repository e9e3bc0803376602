"""The overview, and one rule's page."""

from typing import Literal

import numpy as np
from fastapi import Request, Response

from alertscore.core.scoring.findings import diagnose, propose_covers
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import FIGURES, badness
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.spans import ints
from alertscore.core.scoring.windows import Window, count, score
from alertscore.service import shapes
from alertscore.service.api.common import Running
from alertscore.service.files.text import to_yaml
from alertscore.service.report import judge_rule, require_live, rule_json
from alertscore.service.web import charts
from alertscore.service.web.common import Page, PageNumber, chosen_window, html, new_router

router = new_router()

_TREND_POINTS = 40
_UNCAUGHT = 8
_ALERT_WORDS = np.array([outcome.name.lower() for outcome in AlertOutcome])
_INCIDENT_WORDS = np.array([outcome.name.lower() for outcome in IncidentOutcome])

Cell = Literal["tp", "fp", "fn", "alerts", "incidents"]


@router.get("/")
def overview(
    service: Running, request: Request, window: str | None = None, page: PageNumber = 1
) -> Response:
    card, window = service.scoreboard.refresh(), chosen_window(service, window)
    ranked = sorted(
        card.rules.items(), key=lambda item: (-badness(s := item[1].scores[window]), -s.alerts)
    )
    incidents = card.snapshot.record.incidents.events
    return html(
        service,
        "overview.html",
        window=window,
        windows=service.config.windows,
        rules=Page.of(ranked, page),
        diagnose=diagnose,
        overall=card.overall[window],
        false_pages=sum(rule.scores[window].false_pages for rule in card.rules.values()),
        uncaught=[
            incidents[row] for row in card.overall[window].uncaught[::-1][:_UNCAUGHT].tolist()
        ],
        has_record=bool(incidents),
        problems=service.job_errors.copy(),
        address=str(request.base_url).rstrip("/"),
    )


@router.get("/rule")
def rule(
    service: Running,
    name: str,
    window: str | None = None,
    cell: Cell = "alerts",
    page: PageNumber = 1,
) -> Response:
    snapshot, config, now = service.scoreboard.snapshot(), service.config, service.clock()
    require_live(snapshot, config, name, now)
    window = chosen_window(service, window)
    span = Window.ending(now, config.window_lengths[window])
    judgement = judge_rule(snapshot, config, name, now)
    axis, alerts, known = charts.Axis(span.start, now), judgement.alerts, snapshot.rules.get(name)
    proposal = propose_covers(judgement) if shapes.is_unscoped(judgement, span) else None
    changes = [version.at for version in known.versions[1:]] if known else []
    return html(
        service,
        "rule.html",
        window=window,
        windows=config.windows,
        entry=rule_json(snapshot, config, judgement, span, score(judgement, span)),
        no_covers=shapes.NO_COVERS,
        sees_misses=judgement.sees_misses,
        proposal=proposal and to_yaml({"rules": {name: {"covers": proposal}}}),
        definition=known.versions[-1].definition if known and known.versions else None,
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


def _history(judgement: Judgement, span: Window) -> dict[str, str]:
    """Each figure as the window slid to now, judged with today's labels."""
    ends = [part.end for part in span.split(_TREND_POINTS)]
    matrices = [
        count(judgement, Window.ending(end, span.end - span.start)).events
        for end in (span.start, *ends)
    ]
    step = charts.WIDTH / _TREND_POINTS
    return {
        name: charts.path((n * step, getattr(m, name)) for n, m in enumerate(matrices))
        for name in FIGURES
    }


def _events(judgement: Judgement, span: Window, cell: Cell, number: int) -> Page[shapes.Json]:
    if cell in ("fp", "alerts"):
        starts, shape = judgement.alerts.start, shapes.alert_json
        chosen = (judgement.alert_outcome == AlertOutcome.FALSE) | (cell == "alerts")
    else:
        starts, shape = judgement.incident_start, shapes.judged_incident_json
        outcome = IncidentOutcome.CAUGHT if cell == "tp" else IncidentOutcome.MISSED
        chosen = (
            judgement.incident_charged
            if cell == "incidents"
            else judgement.incident_outcome == outcome
        )
    rows = np.flatnonzero(chosen & span.holds(starts))
    page, reasons = (
        Page.of(rows[np.argsort(-starts[rows], kind="stable")].tolist(), number),
        Reasons(judgement),
    )
    return Page([shape(judgement, row, reasons) for row in page.items], number, page.more)

"""The front page: every rule's scores, and what to do next."""

import math
from typing import Literal

from fastapi import Request, Response

from alertscore.core.scoring.counts import Score
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.overall import FIGURES, noise_makers
from alertscore.service.api.common import Running
from alertscore.service.runtime.recurring import ADVICE, latest_changes, latest_drills
from alertscore.service.scores.live_notes import evidence_notes
from alertscore.service.scores.questions import zone_notes
from alertscore.service.scores.rule_result import noise_of
from alertscore.service.sources.alerts_series import mixing_remark, servers_read
from alertscore.service.sources.routing import offer
from alertscore.service.store import mishaps
from alertscore.service.web.common import (
    Page,
    PageNumber,
    chosen_window,
    html,
    new_router,
    night_of,
)
from alertscore.service.web.entry import typed_labels

router = new_router()

_UNCAUGHT = 8
_FOLDED = ("reminder", "quiet")  # these have no scores to show

Order = Literal["worst", "name", "precision", "recall", "f1", "alerts"]


@router.get("/")
def overview(
    service: Running,
    request: Request,
    window: str | None = None,
    sort: Order = "worst",
    page: PageNumber = 1,
    done: str = "",
) -> Response:
    """The front page: every rule's score, worst first, and what needs attention."""
    card = service.scoreboard.for_page()
    config = service.config
    window = chosen_window(service, window)
    sent = service.scoreboard.notify().get(window)
    incidents = card.inputs.record.incidents.events
    ranked = card.ranked(window, sent)
    noise = {
        name: noise_of(rule.scores[window], sent.rules.get(name) if sent else None)
        for name, rule in ranked
    }
    folded = {
        kind: [(name, rule) for name, rule in ranked if rule.findings[window].kind == kind]
        for kind in (_FOLDED if card.questions else ())
    }
    listed = [(name, rule) for name, rule in ranked if rule.findings[window].kind not in folded]
    listed.sort(key=lambda row: _sort_key(sort, row[0], row[1].scores[window]))
    scorer = card.scorer(config, card.at)
    servers = servers_read(service.db, card.at)
    uncaught = card.overall[window].uncaught[::-1][:_UNCAUGHT].tolist()
    long_ago = card.at - config.scoring.open_incident_limit
    return html(
        service,
        "overview.html",
        done=done,
        window=window,
        windows=config.windows,
        sort=sort,
        count=len(ranked),
        faults=sum(rule.findings[window].kind in FAULTS for _, rule in ranked),
        rules=Page.of(listed, page),
        folded=folded,
        overall=card.overall[window],
        noise=noise_makers(noise, [rule.scores[window] for _, rule in ranked]),
        sent=sent,
        advice=ADVICE.latest(service),
        drills=latest_drills(service),
        typed_labels=typed_labels,
        changed={name for name, known in card.inputs.rules.items() if len(known.versions) > 1},
        watched=latest_changes(service),
        offer=offer(card.inputs.paging),
        unreviewed=sum(rule.scores[window].unreviewed for _, rule in ranked),
        uncaught=[
            (incidents[row], [name for name, rule in ranked if rule.missed[row]])
            for row in uncaught
        ],
        never_closed=[event for event in incidents if event.end is None and event.start < long_ago],
        has_record=bool(incidents),
        questions=card.questions,
        may_infer=config.scoring.infer == "auto",
        notes=zone_notes(card.inputs.record, card.overall[window], card.questions)
        + evidence_notes(scorer, scorer.window(config.window_lengths[window]))
        + ([mixing_remark(servers)] if len(servers) > 1 else []),
        night=night_of(config),
        problems=service.job_errors.copy(),
        mishaps=mishaps.recent(service.db, card.at),
        address=str(request.base_url).rstrip("/"),
        has_token=config.token is not None,
        has_server=bool(config.prometheus.url),
        has_heard=card.inputs.has_alerts,
    )


def _sort_key(order: Order, name: str, score: Score) -> tuple[float, str]:
    """Return a key that sorts the worst first and unknowns last. Ties keep their ranking."""
    if order in FIGURES:
        value = getattr(score.figures, order).value
        return math.inf if value is None else value, ""
    return -score.alerts if order == "alerts" else 0, name.lower() if order == "name" else ""

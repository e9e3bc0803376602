"""The page of simulated failures."""

from fastapi import Response

from alertscore.service.api.common import Running
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import MOST_RULES, latest_drills
from alertscore.service.web.common import html, new_router

router = new_router()

_WORST_FIRST = ("unnoticed", "untold", "unknown", "slow", "noticed", "told")


@router.get("/drills")
def drills(service: Running, done: str = "") -> Response:
    """The alerting's own faults, the holes, the rules that were made to fire, and every drill."""
    service.scoreboard.for_page()
    latest = latest_drills(service)
    by_failure: dict[str, list[Json]] = {}
    for result in latest["result"]["drills"] if latest and latest["result"] else ():
        if not result["hours"]:
            by_failure.setdefault(result["failure"], []).append(result)
    for results in by_failure.values():
        results.sort(key=lambda result: _WORST_FIRST.index(result["outcome"]))
    return html(
        service, "drills.html", done=done, drills=latest, by_failure=by_failure, most=MOST_RULES
    )

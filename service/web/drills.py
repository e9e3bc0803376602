"""The page of simulated failures."""

from dataclasses import dataclass

from fastapi import Response

from alertscore.core.labels import Labels, comparable
from alertscore.service.api.common import Running
from alertscore.service.formats.text import Json
from alertscore.service.runtime.drilling import latest_drills
from alertscore.service.runtime.recurring import MOST_RULES
from alertscore.service.web.common import html, new_router

router = new_router()

_PLACE_LABELS = ("host", "node", "instance", "namespace", "job")
_WORST_FIRST = ("unnoticed", "untold", "unknown", "slow", "noticed", "told")


@dataclass(frozen=True, slots=True)
class DrillGrid:
    failures: list[str]
    rows: dict[str, dict[str, list[Json]]]  # by place and failure, the worst drill first


@router.get("/drills")
def drills(service: Running, done: str = "") -> Response:
    """The holes, and every failure against every host."""
    service.scoreboard.refresh()
    latest = latest_drills(service)
    grid = _grid(latest["result"]["drills"]) if latest and latest["result"] else None
    return html(service, "drills.html", done=done, drills=latest, grid=grid, most=MOST_RULES)


def _grid(results: list[Json]) -> DrillGrid:
    rows: dict[str, dict[str, list[Json]]] = {}
    usual = [result for result in results if not result["hours"]]
    for result in sorted(usual, key=lambda result: _WORST_FIRST.index(result["outcome"])):
        row = rows.setdefault(_place(result["subject"]), {})
        row.setdefault(result["failure"], []).append(result)
    failures = list(dict.fromkeys(result["failure"] for result in usual))
    return DrillGrid(failures, dict(sorted(rows.items(), key=lambda row: (-len(row[1]), row[0]))))


def _place(subject: Labels) -> str:
    name = next((name for name in _PLACE_LABELS if name in subject), None)
    if name == "job":
        return f"job {subject[name]}"
    if name == "instance":
        address = subject[name].rpartition("://")[2].partition("/")[0]
        return comparable({name: address})[name]
    return subject[name] if name else " ".join(subject.values())

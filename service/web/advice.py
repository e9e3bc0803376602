"""The pages that show the latest advice and the latest drills."""

import shlex
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import Response

from alertscore.service.api.common import Running
from alertscore.service.config import Config
from alertscore.service.formats.text import Json
from alertscore.service.runtime.recurring import ADVICE, MOST_RULES, latest_drills
from alertscore.service.sources.routing import routes_file
from alertscore.service.store.database import parse_url
from alertscore.service.web.common import html, new_router

router = new_router()

_WORST_FIRST = ("unnoticed", "untold", "unknown", "slow", "noticed", "told")


@router.get("/advice")
def advice(service: Running) -> Response:
    """The latest advice on the loaded rules."""
    service.scoreboard.for_page()
    latest = ADVICE.latest(service)
    result = latest["result"] if latest else None
    command = _command(service.config, result) if result else None
    return html(service, "advice.html", advice=latest, most=MOST_RULES, command=command)


def _command(config: Config, result: Json) -> str:
    """The command that works out the same advice and writes it. It holds no secret."""
    files = result.get("files") or ["VALUES_FILE" if result.get("chart") else "RULE_FILES"]
    db = parse_url(config.db)
    flags = {
        "--config": config.file and config.file.resolve(),
        "--prometheus": _without_password(config.prometheus.url or "URL"),
        "--alertmanager": routes.resolve()
        if (routes := routes_file(config))
        else config.alertmanager.url and _without_password(config.alertmanager.url),
        "--grafana": config.grafana.url and _without_password(config.grafana.url),
        "--timezone": config.local_timezone != "UTC" and config.local_timezone,
        "--db": Path(str(db.database)).resolve() if db.drivername == "sqlite" else "DATABASE_URL",
        # The history has grown since, and another history may give another patch.
        # But a start would also leave out the older incidents that hold changes back.
        "--start": not result.get("unchecked_incidents") and result["start"],
        "--end": result["end"],
    }
    given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return shlex.join(["alertscore", "advise", *files, *given, "--write"])


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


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

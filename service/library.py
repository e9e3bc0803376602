"""The public Python API."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from alertscore.core.errors import InputError
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.service import clock
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.events.reports import parse_report, reported
from alertscore.service.formats.fields import period
from alertscore.service.formats.json_stream import json_chunks
from alertscore.service.scores.report import ReportRequest, build_report
from alertscore.service.scores.report_text import report_json
from alertscore.service.scores.scorer import Scorer

__all__ = ["InputError", "score"]


def score(
    events: Iterable[Mapping[str, Any]],
    *,
    window: str = "30d",
    at: datetime | str | None = None,
    config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The report on these events, with every alert and incident listed. No database is used.

    Events are as `POST /api/v1/events` takes them, and `config` as the config file has it.
    Raises `InputError`, a `ValueError`, for anything that cannot be read.
    """
    settings = parse_config(config or {})
    now = clock.now()
    times = settings.times(now)
    reports = [parse_report(dict(event), f"event {n}", times) for n, event in enumerate(events, 1)]
    inputs = ScoringInputs.of(reported(report, "import") for report in reports)
    scorer = Scorer(settings, inputs, now if at is None else times.read(at))
    report = report_json(build_report(ReportRequest(period("window", window), events=True), scorer))
    return dict(msgspec.json.decode(b"".join(json_chunks(report))))

"""The public Python API."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from alertscore.core.errors import InputError
from alertscore.core.scoring.windows import Window
from alertscore.service import clock
from alertscore.service.config import parse_config
from alertscore.service.events import parse_report
from alertscore.service.fields import period
from alertscore.service.report import build_report
from alertscore.service.snapshot import Snapshot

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
    settings, now = parse_config(config or {}), clock.now()
    times = settings.times(now)
    reports = [parse_report(dict(event), f"event {n}", times) for n, event in enumerate(events, 1)]
    span = Window.ending(now if at is None else times.read(at), period("window", window))
    report = build_report(Snapshot.of(reports), settings, span, details=True)
    return dict(msgspec.json.decode(msgspec.json.encode(report)))

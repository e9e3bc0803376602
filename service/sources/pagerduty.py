"""PagerDuty's v3 webhooks."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from alertscore.service.formats.fields import checked
from alertscore.service.record.intake import Intake
from alertscore.service.sources.delivery import MONITOR_AHEAD, Delivery, instant

_RESOLVED = "incident.resolved"
_RELEVANT = ("incident.triggered", "incident.reopened", _RESOLVED)


class _PagerDutyEvent(BaseModel):
    event_type: str
    occurred_at: datetime | None = None
    data: Any = None


class PagerDutyBody(BaseModel):
    event: _PagerDutyEvent


class _PagerDutyService(BaseModel):
    summary: str | None = None


class _PagerDutyIncident(BaseModel):
    id: str
    title: str = ""
    created_at: datetime
    reopened_at: datetime | None = None
    service: _PagerDutyService | None = None
    html_url: str | None = None


def receive(delivery: Delivery) -> Intake:
    """Check an event's signature, and read the incident that it opens, reopens or resolves."""
    offered = delivery.headers.get("x-pagerduty-signature", "").split(",")
    delivery.check_signature(text.strip().removeprefix("v1=") for text in offered)
    event = delivery.parse(PagerDutyBody).event
    if event.event_type not in _RELEVANT:
        return Intake()
    data = checked(lambda: _PagerDutyIncident.model_validate(event.data), "event.data")
    occurred = instant(event.occurred_at, "occurred_at") or delivery.now
    # Each reopening is an outage of its own; the time between was not one.
    reopened = instant(data.reopened_at, "reopened_at")
    start = reopened or instant(data.created_at, "created_at") or occurred
    delivery.check_times(
        data.id, start, occurred, ahead=max(0, start - delivery.now) + MONITOR_AHEAD
    )
    incident = delivery.incident(
        start,
        end=max(start, occurred) if event.event_type == _RESOLVED else None,
        id=f"pagerduty-{data.id}" + (f"-{reopened}" if reopened else ""),
        title=data.title,
        labels={"service": data.service.summary if data.service else None},
        link=data.html_url,
    )
    return Intake(incidents=[incident])

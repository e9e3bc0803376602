"""Uptime Kuma's webhook notification."""

from datetime import datetime

from pydantic import BaseModel

from alertscore.core.record.monitors import StatusChange
from alertscore.service.record.intake import Intake, cuts
from alertscore.service.record.outages import Transition
from alertscore.service.sources.delivery import Delivery, ImplausibleError, from_tags, instant

_DOWN = 0
_UP = 1


class _Heartbeat(BaseModel):
    status: int
    time: datetime  # in UTC, whatever the offset beside it says
    important: bool = True  # false on reminders
    lastDownTime: datetime | None = None


class _Tag(BaseModel):
    name: str
    value: str | None = None


class _Monitor(BaseModel):
    id: int
    name: str
    tags: list[_Tag] | None = None


class KumaBody(BaseModel):
    heartbeat: _Heartbeat | None
    monitor: _Monitor | None


def receive(delivery: Delivery) -> Intake:
    """Read one heartbeat. Anything but "down" or "up" gives nothing."""
    body = delivery.parse(KumaBody)
    beat = body.heartbeat
    monitor = body.monitor
    if beat is None or monitor is None or beat.status not in (_DOWN, _UP):
        return Intake()
    fields = from_tags(
        f"{tag.name}={tag.value}" if tag.value else tag.name for tag in monitor.tags or []
    )
    fields["labels"].setdefault("monitor_name", monitor.name)
    time = instant(beat.time, "heartbeat.time") or delivery.now
    incident = delivery.incident(time, title=f"{monitor.name} is down", **fields)
    since = instant(beat.lastDownTime, "heartbeat.lastDownTime")
    delivery.check_times(monitor.name, time)
    try:
        delivery.check_times(monitor.name, since)
    except ImplausibleError:  # the recovery itself is still good
        since = None
    return Intake(
        mishaps=cuts(monitor.name, fields["labels"]),
        transitions=[
            Transition(
                str(monitor.id),
                StatusChange(beat.status == _DOWN, time, beat.important, since),
                incident,
            )
        ],
    )

"""Uptime Kuma's webhook notification."""

from datetime import datetime

from pydantic import BaseModel

from alertscore.core.record.monitors import StatusChange
from alertscore.core.times import Millis
from alertscore.service.formats.events.kuma_history import DOWN, UP, retry_delay
from alertscore.service.formats.events.monitor_tags import kuma_fields
from alertscore.service.record.intake import Intake, cuts
from alertscore.service.record.monitor_outages import Transition
from alertscore.service.sources.delivery import Delivery, ImplausibleError, instant


class _SentHeartbeat(BaseModel):
    status: int
    time: datetime  # in UTC, whatever the offset beside it says
    important: bool = True  # false on reminders
    retries: int | None = None  # the checks that have failed in a row, with this one
    lastDownTime: datetime | None = None


class _Tag(BaseModel):
    name: str
    value: str | None = None


class _Monitor(BaseModel):
    id: int
    name: str
    tags: list[_Tag] | None = None
    childrenIDs: list[int] | None = None
    maxretries: int | None = None
    retryInterval: int | None = None  # seconds

    def delay(self, failed_checks: int | None) -> Millis:
        """The `retry_delay` of an outage. A group has none, so that it follows its members."""
        retries = 0 if self.childrenIDs else self.maxretries or 0
        if failed_checks is not None:  # some failures are not retried
            retries = min(retries, failed_checks - 1)
        return retry_delay(retries, self.retryInterval or 0)


class KumaBody(BaseModel):
    heartbeat: _SentHeartbeat | None
    monitor: _Monitor | None


def receive(delivery: Delivery) -> Intake:
    """Read one heartbeat. Anything but "down" or "up" gives nothing."""
    body = delivery.parse(KumaBody)
    beat = body.heartbeat
    monitor = body.monitor
    if beat is None or monitor is None or beat.status not in (DOWN, UP):
        return Intake()
    fields = kuma_fields(monitor.name, ((tag.name, tag.value) for tag in monitor.tags or []))
    time = instant(beat.time, "heartbeat.time") or delivery.now
    incident = delivery.incident(time, **fields)
    since = instant(beat.lastDownTime, "heartbeat.lastDownTime")
    delivery.check_times(monitor.name, time)
    try:
        delivery.check_times(monitor.name, since)
    except ImplausibleError:  # the recovery itself is still good
        since = None
    if beat.status == DOWN:
        time -= monitor.delay(beat.retries)
    elif since:
        since -= monitor.delay(None)
    return Intake(
        mishaps=cuts(monitor.name, fields["labels"]),
        transitions=[
            Transition(
                str(monitor.id),
                StatusChange(beat.status == DOWN, time, beat.important, since),
                incident,
                [str(child) for child in monitor.childrenIDs or []],
            )
        ],
    )

"""A tiny up-or-down body, for any monitor that can template a request."""

from pydantic import Field

from alertscore.core.errors import InputError, quoted
from alertscore.core.record.monitors import StatusChange
from alertscore.service.formats.events.monitor_tags import from_tags
from alertscore.service.formats.fields import FreeText, LabelMap, Name, Names, Strict, Time
from alertscore.service.record.intake import Intake
from alertscore.service.record.monitor_outages import Transition
from alertscore.service.sources.delivery import Delivery

_IS_DOWN = {"down": True, "triggered": True, "up": False, "resolved": False, "test": None}


class MonitorBody(Strict):
    name: Name
    status: Name = Field(description="down or triggered, up or resolved, or test.")
    group: FreeText = Field("", description="Tells apart monitors of the same name.")
    time: Time | None = Field(None, description="When it changed; by default, now.")
    tags: FreeText = Field("", description="Separated by spaces; each NAME=VALUE becomes a label.")
    labels: LabelMap = {}
    rules: Names = []


def receive(delivery: Delivery) -> Intake:
    """Read one "down" or "up". A test gives nothing."""
    body = delivery.parse(MonitorBody)
    if body.status.lower() not in _IS_DOWN:
        raise InputError(f"status: {quoted(body.status)} is unknown; send down or up")
    # Healthchecks' Test button reports a check of this name as down, and never as up.
    is_test = body.name == "TEST" and not (body.tags or body.group or body.labels or body.rules)
    down = _IS_DOWN[body.status.lower()]
    if down is None or is_test:
        return Intake()
    tagged = from_tags(body.tags.split())
    time = delivery.now if body.time is None else body.time
    delivery.check_times(body.name, time)
    # Not plain `monitor`: stock Prometheus configs put that label on every alert.
    incident = delivery.incident(
        time,
        title=f"{body.name} is down",
        labels={"monitor_name": body.name, "monitor_group": body.group}
        | tagged["labels"]
        | body.labels,
        rules=tagged["rules"] + body.rules,
    )
    return Intake(
        transitions=[Transition(f"{body.group}/{body.name}", StatusChange(down, time), incident)]
    )

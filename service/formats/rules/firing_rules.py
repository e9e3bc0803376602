"""The rules that a server lists as firing, to compare with its `ALERTS` series."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from alertscore.core.times import Millis, from_datetime
from alertscore.service.formats.samples import query_reply

# What Prometheus gives as a rule's error if it ran the rule, but would not store its samples.
_REFUSALS = ("out of bounds", "too old sample")

_Time = Annotated[datetime, Meta(tz=True)] | None


class _ApiAlert(Struct, rename="camel", gc=False):
    state: str = ""
    active_at: _Time = None


class _ApiRule(Struct, rename="camel"):
    name: str
    alerts: list[_ApiAlert] | None = None
    last_evaluation: _Time = None
    last_error: str | None = None


class _ApiGroup(Struct):
    rules: list[_ApiRule] | None = None


class _Groups(Struct):
    groups: list[_ApiGroup] | None = None


class FiringRule(Struct, frozen=True):
    name: str
    active_at: Millis  # of its oldest firing alert
    evaluated_at: Millis
    is_refused: bool = False  # the server says that it did not store the samples


def decode_firing_rules(body: bytes) -> list[FiringRule]:
    """Read the reply of `/api/v1/rules`.

    A rule whose query fails is left out, since it is listed with its last alerts and fires none.
    """
    firing = []
    for group in query_reply.decode(body, _Groups).groups or []:
        for rule in group.rules or []:
            times = [a.active_at for a in rule.alerts or [] if a.state == "firing" and a.active_at]
            is_refused = rule.last_error in _REFUSALS
            if times and rule.last_evaluation and (is_refused or not rule.last_error):
                active_at, evaluated_at = map(from_datetime, (min(times), rule.last_evaluation))
                firing.append(FiringRule(rule.name, active_at, evaluated_at, is_refused))
    return firing

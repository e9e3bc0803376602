"""What is wrong with the alerting itself, and what to do about it."""

import json
from collections.abc import Iterator, Sequence

from alertscore.core.drills.alerting_faults import (
    AlertingFault,
    BroadInhibition,
    NoHeartbeat,
    UnreachableRoute,
    UnusedReceiver,
)
from alertscore.core.drills.holes import id_of_fault
from alertscore.core.promql.selector import format_matchers
from alertscore.core.wording import some
from alertscore.service.formats.blocks import Block, Code, Heading, Text
from alertscore.service.formats.text import Json

_HEARTBEAT = """\
# Among your rules:
- alert: Watchdog
  expr: vector(1)
  labels:
    severity: none
"""
_HEARTBEAT_ROUTE = """\
# In Alertmanager, first under `routes:`
- matchers: ['alertname="{name}"']
  receiver: heartbeat
  group_interval: 1m
  repeat_interval: 1m
# and under `receivers:`
- name: heartbeat
  webhook_configs:
    - url: https://example.com/ping  # a service that tells you when the calls stop
      send_resolved: false
"""


def fault_json(fault: AlertingFault) -> Json:
    summary, remedy = words_for(fault)
    return {"id": id_of_fault(fault), "summary": summary, "remedy": remedy, "yaml": _yaml(fault)}


def fault_blocks(faults: Sequence[AlertingFault]) -> Iterator[Block]:
    """One line for each fault."""
    if faults:
        yield Heading("Alerting itself")
    for fault in faults:
        yield Text(f"{' '.join(words_for(fault))} [{id_of_fault(fault)}]", marked=True)


def heartbeat_blocks(faults: Sequence[AlertingFault]) -> Iterator[Block]:
    """What to paste for a heartbeat. It is in no patch, since only the user has an address."""
    for text in filter(None, map(_yaml, faults)):
        yield Heading("A heartbeat, to paste with your own address")
        yield Code(text, "yaml")


def words_for(fault: AlertingFault) -> tuple[str, str]:
    """What is wrong, and what to do."""
    match fault:
        case NoHeartbeat(unrouted=None):
            return (
                "If Prometheus, Alertmanager or their host dies, nobody is told, since there is "
                "no heartbeat.",
                "Add a rule that always fires, and route it to a service that reports its silence.",
            )
        case NoHeartbeat(unrouted=name):
            return (
                "If Prometheus, Alertmanager or their host dies, nobody is told, since the "
                f"heartbeat {name} is routed to nobody.",
                "Route it to a service that reports its silence.",
            )
        case UnreachableRoute():
            route = f"`{{{format_matchers(fault.matchers)}}}`"
            return (
                f"No rule's alerts can take the route {route} to {some(fault.receivers, 3)}.",
                "An earlier route takes them all; move it up, or give that one `continue: true`."
                if fault.is_shadowed
                else "Check its spelling against your rules' labels.",
            )
        case UnusedReceiver():
            return f"No route leads to the receiver {fault.name}.", "Add one, or remove it."
        case BroadInhibition():
            return (
                f"For {fault.share:.0%} of the history, {fault.source} would have inhibited "
                f"{some(fault.hidden, 3)}, so nobody would have been told if {fault.failure}.",
                "Narrow that inhibit rule to the alerts that it is meant for.",
            )
    return (
        "Nobody receives anything: every alert is routed to a receiver that sends nowhere.",
        "Give Alertmanager a receiver, and make it the one of the top route.",
    )


def _yaml(fault: AlertingFault) -> str | None:
    if not isinstance(fault, NoHeartbeat):
        return None
    name = json.dumps(fault.unrouted or "Watchdog")[1:-1].replace("'", "''")
    route = _HEARTBEAT_ROUTE.format(name=name)
    return route if fault.unrouted else _HEARTBEAT + route

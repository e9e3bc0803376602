"""What the rules and routes alone show of the alerting itself."""

import pytest

from alertscore.core.drills.alerting_faults import (
    NoHeartbeat,
    NoReceiver,
    UnreachableRoute,
    UnusedReceiver,
    routing_faults,
)
from alertscore.core.drills.holes import id_of_fault
from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.routing import Paging, Route, Routing
from alertscore.core.rules.rule import Rule

BEAT = Rule(name="Watchdog", expr="vector(1)")
CRITICAL = Rule(name="Down", expr="up == 0", labels={"severity": "critical"})
RECEIVERS = {"chat": (True,), "pager": (True,), "null": ()}


def faults(*children, rules=(BEAT, CRITICAL), top="chat", steps=()):
    routing = Routing(origin="", root=Route(receiver=top, routes=children), receivers=RECEIVERS)
    return routing_faults(rules, Paging(routing=routing, relabelings=steps))


def to(receiver, continues=False, **labels):
    matchers = tuple(Matcher(name, value) for name, value in labels.items())
    return Route(receiver=receiver, matchers=matchers, continues=continues)


@pytest.mark.parametrize(
    "routes",
    [
        [to("pager", severity="critical")],
        [to("pager", namespace="shop")],  # a series may bring that label
        [to("chat", continues=True, severity="critical"), to("pager", alertname="Down")],
        [to("null", severity="info"), to("pager", severity="critical")],
    ],
)
def test_routes_that_an_alert_can_take_are_no_fault(routes):
    assert faults(*routes) == []


def test_a_route_that_nothing_can_take_is_named():
    misspelt, late = to("pager", severity="crtical"), to("pager", alertname="Down")
    assert faults(misspelt) == [UnreachableRoute(misspelt.matchers, ["pager"], False)]
    assert faults(to("chat", severity="critical"), late) == [
        UnreachableRoute(late.matchers, ["pager"], True)
    ]
    assert faults() == [UnusedReceiver("pager")]


def test_no_receiver_comes_before_no_heartbeat():
    assert faults(top="null")[:2] == [NoReceiver(), NoHeartbeat("Watchdog")]
    assert faults(to("pager"), rules=[CRITICAL]) == [NoHeartbeat()]
    assert routing_faults([CRITICAL], Paging()) == [NoHeartbeat()]


def test_the_id_of_a_fault_never_changes_since_answers_are_stored_under_it():
    assert id_of_fault(NoHeartbeat()) == "hole-alerting-2IODYK"


@pytest.mark.parametrize("source", ["severity", "namespace"])
def test_a_route_that_only_relabeled_alerts_take_is_no_fault(source):
    step = Relabeling(source_labels=(source,), target_label="severity", replacement="page")
    assert faults(to("pager", severity="page"), steps=(step,)) == []


def test_a_dropped_alert_takes_no_route():
    def dropping(label, value):
        return (Relabeling(source_labels=(label,), regex=value, action="drop"),)

    route = to("pager", severity="critical")
    assert faults(route, steps=dropping("alertname", "Watchdog")) == [NoHeartbeat("Watchdog")]
    assert faults(route, steps=dropping("severity", "critical")) == [
        UnreachableRoute(route.matchers, ["pager"], False)
    ]
    assert faults(route, steps=dropping("namespace", "test")) == []

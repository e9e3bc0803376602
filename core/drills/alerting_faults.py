"""Whether alerting itself works: receivers, a heartbeat, reachable routes and inhibitions."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.alertmanager.mutes import Muting
from alertscore.core.arrays import ints
from alertscore.core.drills import heuristics
from alertscore.core.drills.results import DrillResult, DrillResults
from alertscore.core.labels import SUBJECT_LABELS, Labels
from alertscore.core.promql.syntax import metric_names
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.rules.routing import Matchers, Paging, Route, Routing
from alertscore.core.rules.rule import Rule, label_names
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable


class NoReceiver(Struct, frozen=True):
    """No rule's alerts are sent anywhere."""


class NoHeartbeat(Struct, frozen=True):
    """Nothing would tell of the death of Prometheus, Alertmanager or their host."""

    unrouted: str | None = None  # the name of a heartbeat that exists, but reaches nobody


class UnreachableRoute(Struct, frozen=True):
    matchers: Matchers
    receivers: Sequence[str]  # at it and under it
    is_shadowed: bool  # alerts would match it, but an earlier route takes them all


class UnusedReceiver(Struct, frozen=True):
    name: str


class BroadInhibition(Struct, frozen=True):
    source: str
    hidden: Sequence[str]  # the rules that it inhibits
    failure: str  # the title of a drill that would have gone untold
    share: float  # of the history


AlertingFault = NoReceiver | NoHeartbeat | UnreachableRoute | UnusedReceiver | BroadInhibition
_Certainty = Literal["no", "maybe", "yes"]
_ANY_VALUE = "{{ any }}"  # like a label from a template, whose value is not known either


def routing_faults(rules: Sequence[Rule], paging: Paging) -> list[AlertingFault]:
    """Find the faults that show in the rules and routes without any history, worst first."""
    alerting = [rule for rule in rules if not (rule.records or rule.grafana)]
    heartbeats = list(filter(is_heartbeat, alerting))
    routing = paging.routing
    if not (alerting and routing):
        return [NoHeartbeat()] if alerting and not heartbeats else []
    reach = _Reach(alerting, paging)
    taken = [route for rule in alerting for route in reach.routes(rule, routing.root)]
    faults: list[AlertingFault] = []
    if taken and not any(routing.receivers[route.receiver] for route in taken):
        faults.append(NoReceiver())
    if not any(heartbeat_receivers(rule, paging) for rule in heartbeats):
        faults.append(NoHeartbeat(heartbeats[0].name if heartbeats else None))
    faults += _unreachable(routing.root, routing, set(map(id, taken)), reach)
    routed_to = {route.receiver for route in routing.root.walk()}
    unused = (name for name, sends in routing.receivers.items() if sends and name not in routed_to)
    return [*faults, *map(UnusedReceiver, unused)]


def heartbeat_receivers(heartbeat: Rule, paging: Paging) -> list[str]:
    """The receivers that a heartbeat alert reaches, and that would notice if it stopped."""
    if paging.routing is None:
        return []
    receivers = {route.receiver for route in paging.routes_of(heartbeat.name, heartbeat.labels)}
    return sorted(name for name in receivers if paging.routing.receivers[name])


def may_inhibit(rule: Rule, paging: Paging) -> bool:
    """Whether a rule's alerts could be the source of an inhibition."""
    reach = _Reach([rule], paging)
    inhibitions = paging.routing.inhibitions if paging.routing else ()
    return any(reach.matches(rule, inhibition.source) != "no" for inhibition in inhibitions)


def broad_inhibitions(
    drilled: DrillResults,
    sources: Sequence[tuple[Rule, AlertTable]],
    paging: Paging,
    window: Window,
) -> Iterator[BroadInhibition]:
    """Find the rules whose past alerts would often have inhibited an unrelated drill's."""
    assert paging.routing is not None
    told = [result for result in drilled.all_noticed if result.receivers and result.firsts]
    for source, alerts in sources:
        if not len(alerts) or _is_about_an_outage(source) or is_heartbeat(source):
            continue
        unrelated = [r for r in told if not any(_are_related(source, rule) for rule in r.fired)]
        shares = _inhibited_shares(unrelated, alerts, paging, window)
        hidden = [
            r for r, n in zip(unrelated, shares, strict=True) if n >= heuristics.INHIBITED_SHARE
        ]
        if hidden:
            rules = sorted({name for result in hidden for name in result.rules})
            worst = unrelated[int(np.argmax(shares))]
            yield BroadInhibition(source.name, rules, worst.drill.title, max(shares))


def _is_about_an_outage(rule: Rule) -> bool:
    """Whether a rule reads `up`, `probe_success` or ALERTS, and so is meant to inhibit."""
    return bool(metric_names(rule.expr) & {"up", "probe_success", "ALERTS"})


def _are_related(one: Rule, other: Rule) -> bool:
    return one.name == other.name or not metric_names(one.expr).isdisjoint(metric_names(other.expr))


def _inhibited_shares(
    results: Sequence[DrillResult], alerts: AlertTable, paging: Paging, window: Window
) -> list[float]:
    """For each drill, the share of the window in which `alerts` inhibit all its alerts."""
    assert paging.routing is not None
    labels = [paging.as_sent(alerts.rule, source) for source in alerts.label_sets.labels]
    ends = np.minimum(alerts.end, window.end)
    firings = list(zip(alerts.series.tolist(), alerts.start.tolist(), ends.tolist(), strict=True))
    numbers = []
    for result in results:
        numbers.append(range(len(labels), len(labels) + len(result.firsts)))
        for rule, (_, target) in zip(result.fired, result.firsts, strict=True):
            labels.append(paging.as_sent(rule.name, target))
    muting = Muting(labels, firings, paging.routing.inhibitions, ())

    def inhibited(number: int) -> Spans:
        edges = ints([edge for _, edges in muting.causes.get(number, ()) for edge in edges])
        return Spans.union(edges[::2], edges[1::2])

    hidden = (reduce(Spans.intersect, map(inhibited, of_drill)) for of_drill in numbers)
    return [int((spans.end - spans.start).sum()) / (window.end - window.start) for spans in hidden]


class _Reach:
    """Which routes a rule's alerts can take, as far as its own labels tell."""

    def __init__(self, rules: Sequence[Rule], paging: Paging) -> None:
        self.rules = rules
        self._paging = paging
        # A series may bring any other label, but hardly one that the rules use for routing.
        self._set_by_rules = label_names(rules) - set(SUBJECT_LABELS)
        self._sent = {id(rule): self._as_sent(rule) for rule in rules}

    def _as_sent(self, rule: Rule) -> Labels | None:
        """What is known of the labels that a rule's alerts are sent with. None if none is sent."""
        labels: Labels = {**self._paging.external_labels, **rule.labels, "alertname": rule.name}
        for step in self._paging.steps:
            if all(self._is_known(name, labels) for name in step.read_labels):
                after = step.applied(labels)
                if after is None:
                    return None
                labels = after
            elif not step.is_filter:
                labels = {**labels, step.target_label: _ANY_VALUE}
        return labels

    def _is_known(self, name: str, labels: Labels) -> bool:
        return "{{" not in labels[name] if name in labels else name in self._set_by_rules

    def matches(self, rule: Rule, matchers: Matchers) -> _Certainty:
        """Whether a rule's alerts pass some matchers."""
        labels = self._sent[id(rule)]
        if labels is None:
            return "no"
        certainty: _Certainty = "yes"
        for matcher in matchers:
            if not self._is_known(matcher.name, labels):
                certainty = "maybe"
            elif not matcher.accepts(labels.get(matcher.name, "")):
                return "no"
        return certainty

    def routes(self, rule: Rule, route: Route) -> Iterator[Route]:
        """The routes at or under `route` at which a rule's alerts may be delivered."""
        is_taken = False
        for child in route.routes:
            certainty = self.matches(rule, child.matchers)
            if certainty != "no":
                yield from self.routes(rule, child)
            is_taken |= certainty == "yes"
            if certainty == "yes" and not child.continues:
                break
        if not is_taken and self._sent[id(rule)] is not None:
            yield route


def _unreachable(
    parent: Route, routing: Routing, taken: set[int], reach: _Reach
) -> Iterator[UnreachableRoute]:
    """The topmost routes that have a working receiver, but that no rule's alerts reach."""
    for route in parent.routes:
        if not taken.isdisjoint(map(id, route.walk())):
            yield from _unreachable(route, routing, taken, reach)
            continue
        receivers = sorted({r.receiver for r in route.walk() if routing.receivers[r.receiver]})
        if receivers:
            is_matched = any(reach.matches(rule, route.matchers) != "no" for rule in reach.rules)
            yield UnreachableRoute(route.matchers, receivers, is_matched)

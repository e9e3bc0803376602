"""Alertmanager's routes, inhibitions and silences. Of a receiver, no address or secret is held."""

from collections.abc import Iterator, Mapping
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import LabelKey, Labels, label_key, without
from alertscore.core.promql.relabeling import Relabeling, relabeled
from alertscore.core.promql.selector import Matcher, satisfies
from alertscore.core.times import HOUR, MINUTE, SECOND, Millis

Matchers = tuple[Matcher, ...]
Ranges = tuple[tuple[int, int], ...]

# Why an alert has not been told yet, as opposed to the reasons why it never will be.
WAITING = "waiting for its group's next message"
DROPPED = "dropped by alert_relabel_configs"


class Route(Struct, frozen=True, kw_only=True):
    """A node of the routing tree, with what it inherits filled in."""

    receiver: str = ""
    matchers: Matchers = ()
    group_by: tuple[str, ...] = ()
    group_wait: Millis = 30 * SECOND
    group_interval: Millis = 5 * MINUTE
    repeat_interval: Millis = 4 * HOUR
    continues: bool = False
    muted_in: tuple[str, ...] = ()
    active_in: tuple[str, ...] = ()
    routes: tuple["Route", ...] = ()

    def waiting_only_over(self, age: Millis) -> "Route":
        """A copy of the tree in which each `group_wait` of at most `age` is zero.

        Alertmanager does not wait for an alert that is already older than that.
        """
        children = tuple(child.waiting_only_over(age) for child in self.routes)
        return replace(
            self, group_wait=self.group_wait if self.group_wait > age else 0, routes=children
        )

    def inheriting_empty_group_by(self, parents: tuple[str, ...] = ()) -> "Route":
        """A copy of the tree in which `group_by: []` stands for the parent's labels."""
        group_by = self.group_by or parents
        children = tuple(child.inheriting_empty_group_by(group_by) for child in self.routes)
        return replace(self, group_by=group_by, routes=children)

    def match(self, labels: Labels) -> list["Route"]:
        """The deepest routes, at or under this one, that take an alert with these labels."""
        if not satisfies(labels, self.matchers):
            return []
        routes: list[Route] = []
        for child in self.routes:
            matching = child.match(labels)
            routes += matching
            if matching and not child.continues:
                break
        return routes or [self]

    def walk(self) -> Iterator["Route"]:
        """This route and all those under it."""
        yield self
        for child in self.routes:
            yield from child.walk()


class TimeInterval(Struct, frozen=True, kw_only=True):
    """One of Alertmanager's time intervals.

    An empty field matches always. Ranges include their end, except those of `times`.
    """

    times: Ranges = ()  # minutes of the day
    weekdays: Ranges = ()  # 0 is Sunday
    days_of_month: Ranges = ()  # -1 is the last
    months: Ranges = ()
    years: Ranges = ()
    location: str = "UTC"


class Inhibition(Struct, frozen=True):
    source: Matchers
    target: Matchers
    equal: tuple[str, ...] = ()


class Routing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    origin: str  # the file or address that it was read from
    root: Route
    receivers: Mapping[str, tuple[bool, ...]]  # for each integration, its `send_resolved`
    inhibitions: tuple[Inhibition, ...] = ()
    intervals: Mapping[str, tuple[TimeInterval, ...]] = {}
    is_from_api: bool = False


class Silence(Struct, frozen=True):
    start: Millis
    end: Millis
    matchers: Matchers


class Stage(IntEnum):
    """How far an alert has come on its way from its rule."""

    FIRED = 0  # as it is in `ALERTS`
    SENT = 1  # with external labels and the global relabeling, as Prometheus sends it to us
    ROUTED = 2  # as Alertmanager has it


class Paging(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that decides who is notified of an alert: routes, silences and how it is sent."""

    routing: Routing | None = None
    silences: Mapping[str, Silence] = {}  # by id
    external_labels: Labels = {}  # Prometheus adds them to every alert
    relabelings: tuple[Relabeling, ...] = ()  # and then applies these
    own_relabelings: tuple[Relabeling, ...] = ()  # and then these, for our Alertmanager alone
    # For the labels of stored alerts, the earliest stage at which an alert had them.
    stages: Mapping[LabelKey, Stage] = {}
    address: str = ""  # the host:port of our Alertmanager, if it was given
    is_entry_assumed: bool = False  # several of Prometheus's `alertmanagers` could be ours
    reported: tuple[str, ...] = ()  # the Alertmanagers that Prometheus says it sends to
    is_from_vmalert: bool = False  # vmalert dates its alerts back, which can skip `group_wait`
    # Whether Alertmanager is older than 0.31, and so ignores `group_by: []`. None if unknown.
    ignores_empty_group_by: bool | None = None

    @property
    def steps(self) -> tuple[Relabeling, ...]:
        """All the relabeling between a rule and our Alertmanager."""
        return self.relabelings + self.own_relabelings

    @property
    def assumption(self) -> str | None:
        """What had to be assumed and could change the counts, and how to settle it."""
        if self.routing is None:
            return None
        if self.is_entry_assumed:
            return (
                "Prometheus relabels alerts differently for its Alertmanagers, and these counts "
                "are for the first. Give Alertmanager's URL with the address that Prometheus uses."
            )
        root = self.routing.root
        if self.ignores_empty_group_by is None and root != root.inheriting_empty_group_by():
            return (
                "`group_by: []` is read as in Alertmanager 0.31 or later. "
                "Give Alertmanager's URL too, and its own version is used."
            )
        may_inherit = any(
            route.group_by and child.group_by == route.group_by
            for route in root.walk()
            for child in route.routes
        )
        if self.routing.is_from_api and may_inherit and not self.ignores_empty_group_by:
            return (
                "Alertmanager's API omits `group_by: []`. If a route has that, give its file too."
            )
        return None

    def as_sent(self, rule: str, labels: Labels, is_stored: bool = False) -> Labels | None:
        """An alert's labels as Alertmanager receives them, or None if Prometheus drops it.

        A stored alert that a sender delivered has already been through some of the steps.
        """
        named = {**labels, "alertname": rule}
        match self.stages.get(label_key(named)) if is_stored and self.stages else None:
            case Stage.ROUTED:
                return named
            case Stage.SENT:
                return relabeled(named, self.own_relabelings)
        return relabeled({**self.external_labels, **named}, self.steps)

    def label_forms(self, rule: str, labels: Labels) -> list[Labels]:
        """An alert's labels at each stage of its way, less those that differ by replica."""
        forms = [labels]
        external = self.external_labels.keys() - labels.keys()
        sent: Labels | None = {**self.external_labels, **labels, "alertname": rule}
        for steps in filter(None, (self.relabelings, self.own_relabelings)):
            if sent := sent and relabeled(sent, steps):
                forms.append(without(sent, ["alertname", *external]))
        return forms

    def routes_of(self, rule: str, labels: Labels, is_stored: bool = False) -> list[Route]:
        """The routes that take an alert. None do if it is dropped, or the routes are unknown."""
        sent = self.as_sent(rule, labels, is_stored)
        return self.routing.root.match(sent) if self.routing and sent else []

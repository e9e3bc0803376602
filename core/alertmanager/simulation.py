"""Every message that a configuration would have sent for some alerts."""

from array import array
from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import Edges, Muting, edges_of, muted_spans, overlaps
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.rules.routing import DROPPED, WAITING, Paging, Route
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import HOUR, SECOND, Millis, ceil_div

# In the order that they apply at one instant.
ENDS, UNMUTED, MUTED, STARTS = range(4)
GroupChange = tuple[Millis, int, int, int]  # when, what, to which series and which alert

_RETENTION = 120 * HOUR
_SWEEP_DELAY = 450 * SECOND  # an expired entry of the log lasts until the next sweep, every 15m


_VMALERT_DELAY = 30 * SECOND  # its -rule.evalDelay


class _Entry(NamedTuple):
    """What an integration was last told about a group, as Alertmanager's log keeps it."""

    firing: set[int]
    resolved: set[int]
    at: Millis


class Outbox:
    """Messages as columns. A message's alerts are a slice of `rows`: the firing, then the rest."""

    def __init__(self) -> None:
        # Four numbers for each message, in the order that `send` gives them.
        self.headers = array("q")
        self.rows = array("i")

    def send(self, at: Millis, receiver: int, firing: Sequence[int], over: Sequence[int]) -> None:
        """Record one message, with the rows of its firing and its resolved alerts."""
        self.headers.extend((at, receiver, len(firing), len(over)))
        self.rows.extend(firing)
        self.rows.extend(over)


class Dispatcher:
    """Sends one route's messages to an outbox."""

    def __init__(
        self, route: Route, receiver: int, integrations: Sequence[bool], muted: Edges, out: Outbox
    ) -> None:
        self._route = route
        self._receiver = receiver
        self._integrations = integrations
        self._muted = muted
        self._out = out
        self._expiry = min(2 * route.repeat_interval, _RETENTION) + _SWEEP_DELAY
        self._repeat_after = min(route.repeat_interval, self._expiry)

    def run(self, changes: list[GroupChange], until: Millis) -> None:
        """Send the messages of one alert group, given its changes.

        The notification log outlives the group, which ends whenever it has no alerts.
        """
        wait = self._route.group_wait
        every = self._route.group_interval
        changes.sort()
        changes.append((OPEN, ENDS, -1, -1))  # never reached, so there is always a next change
        firing: dict[int, int] = {}  # by series, each one's alert
        resolved: dict[int, int] = {}
        muted: set[int] = set()
        log: list[_Entry | None] = [None] * len(self._integrations)
        position = 0
        flush = OPEN
        while True:
            at, kind, series, row = changes[position]
            if at <= flush and at <= until:
                position += 1
                if kind == STARTS:
                    firing[series] = row
                    resolved.pop(series, None)
                    if flush == OPEN:
                        flush = at + wait
                elif kind == ENDS and firing.get(series) == row:
                    resolved[series] = firing.pop(series)
                elif kind == MUTED:
                    muted.add(series)
                elif kind == UNMUTED:
                    muted.discard(series)
                continue
            if flush > until:
                return
            due = self._flush(flush, firing, resolved, muted, log)
            resolved.clear()
            if firing:
                # Skip to the first flush at which anything can be different.
                idle_intervals = ceil_div(min(due, at) - flush, every)
                flush += max(1, idle_intervals) * every
            else:
                flush = OPEN

    def _flush(
        self,
        at: Millis,
        firing: dict[int, int],
        resolved: dict[int, int],
        muted: set[int],
        log: list[_Entry | None],
    ) -> Millis:
        """Send what is due at one flush. Returns when it would next send, if no alert changed."""
        edge = bisect_right(self._muted, at)
        if edge % 2:  # inside a span in which the route is muted
            return self._muted[edge]
        if muted:
            firing = {series: row for series, row in firing.items() if series not in muted}
            resolved = {series: row for series, row in resolved.items() if series not in muted}
        due = OPEN
        if not firing and not resolved:
            return due
        for number, sends_resolved in enumerate(self._integrations):
            entry = log[number]
            if entry is None or at - entry.at > self._expiry:
                notifies = bool(firing)
            elif not firing:
                notifies = bool(entry.firing)
            else:
                notifies = (
                    at - entry.at > self._repeat_after
                    or not firing.keys() <= entry.firing
                    or (sends_resolved and not resolved.keys() <= entry.resolved)
                )
            if notifies:
                entry = _Entry(set(firing), set(resolved), at)
                log[number] = entry
                if firing or sends_resolved:
                    over = list(resolved.values()) if sends_resolved else ()
                    self._out.send(at, self._receiver, list(firing.values()), over)
            if firing and entry:
                due = min(due, entry.at + self._repeat_after + 1)
        return due


class Simulation:
    """The messages sent for some tables of alerts, as columns.

    Alerts are numbered through all of the tables, in their order.
    """

    def __init__(
        self,
        paging: Paging,
        tables: Sequence[AlertTable],
        until: Millis,
        unheard: Collection[str] = (),
    ) -> None:
        """Run the tables' alerts through the routes, up to `until`.

        Groups that hold only alerts of `unheard` rules, such as a heartbeat, are skipped.
        """
        assert paging.routing is not None
        root = paging.routing.root
        if paging.is_from_vmalert:
            root = root.waiting_only_over(_VMALERT_DELAY)
        if paging.ignores_empty_group_by:
            root = root.inheriting_empty_group_by()
        self._routing = replace(paging.routing, root=root)
        self._until = until
        self._labels: list[Labels | None] = []  # by series; None if Prometheus drops its alerts
        self._is_heard: list[bool] = []
        self._alerts: list[tuple[int, Millis, Millis]] = []
        for table in tables:
            used, series = np.unique(table.series, return_inverse=True)
            end = np.maximum(table.end, table.start + 1)
            columns = (series + len(self._labels)).tolist(), table.start.tolist(), end.tolist()
            self._alerts += zip(*columns, strict=True)
            label_sets, is_stored = table.label_sets.labels, table.is_stored
            self._labels += [
                paging.as_sent(table.rule, label_sets[n], is_stored) for n in used.tolist()
            ]
            self._is_heard += [table.rule not in unheard] * len(used)
        self._absorbed = self._join_alike_series() if paging.steps else set()
        silences = paging.silences.values()
        self._muting = Muting(self._labels, self._alerts, self._routing.inhibitions, silences)
        self._since = min((start for _, start, _ in self._alerts), default=until)
        self._muted_in = cache(self._find_muted)
        routes = list(self._routing.root.walk())
        self._routed_by = sorted({matcher.name for route in routes for matcher in route.matchers})
        self._routes: dict[tuple[str, ...], list[Route]] = {}
        self.receivers = list(self._routing.receivers)

        outbox = Outbox()
        for route, groups in self._groups():
            dispatcher = Dispatcher(
                route,
                self.receivers.index(route.receiver),
                self._routing.receivers[route.receiver],
                self._muted_in(route.muted_in, route.active_in),
                outbox,
            )
            for changes in groups:
                dispatcher.run(changes, until)
        # These have a row for each message; `firing` and `over` count its alerts.
        self.time, self.receiver, self.firing, over = np.array(outbox.headers).reshape(-1, 4).T
        # These three have a row for each alert in each message.
        self.row = np.asarray(outbox.rows)
        sizes = self.firing + over
        self.message = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.is_firing = np.repeat(
            np.tile([True, False], len(sizes)), np.stack((self.firing, over), 1).ravel()
        )

    def _join_alike_series(self) -> set[int]:
        """Make one series of those that are sent with the same labels, as Alertmanager does.

        Returns the alerts that it never notices, since they lie within another of their series.
        """
        firsts: dict[LabelKey, int] = {}
        joined = [
            firsts.setdefault(label_key(labels), series) if labels else series
            for series, labels in enumerate(self._labels)
        ]
        self._alerts = [(joined[series], start, end) for series, start, end in self._alerts]
        absorbed = set()
        firing_until: dict[int, Millis] = {}
        for row, (series, _, end) in sorted(enumerate(self._alerts), key=lambda item: item[1]):
            if end <= firing_until.get(series, 0):
                absorbed.add(row)
            else:
                firing_until[series] = end
        return absorbed

    def _heard_through(self, labels: Labels) -> list[Route]:
        """The routes that match these labels and whose receiver has an integration."""
        key = tuple([labels.get(name, "") for name in self._routed_by])
        if key not in self._routes:
            matching = self._routing.root.match(labels)
            self._routes[key] = [
                route for route in matching if self._routing.receivers[route.receiver]
            ]
        return self._routes[key]

    def _groups(self) -> list[tuple[Route, list[list[GroupChange]]]]:
        """Each route that sends anything, with the changes of each of its groups."""
        routes = {id(route): route for route in self._routing.root.walk()}
        groups: dict[tuple[int, object], list[GroupChange]] = {}
        heard: set[tuple[int, object]] = set()
        groups_by_series = []
        for series, labels in enumerate(self._labels):
            taking = self._heard_through(labels) if labels else []
            keys = [self._group_key(route, series) for route in taking]
            groups_by_series.append([groups.setdefault(key, []) for key in keys])
            if self._is_heard[series]:
                heard.update(keys)

        # A resolved alert stays in its group until the next flush, and may be muted until then.
        stays = max(max(route.group_wait, route.group_interval) for route in routes.values())
        muted: dict[int, list[tuple[Millis, Millis]]] = {}
        for row, (series, start, end) in enumerate(self._alerts):
            if row in self._absorbed:
                continue
            for changes in groups_by_series[series]:
                changes.append((start, STARTS, series, row))
                changes.append((end, ENDS, series, row))
            for _, edges in self._muting.causes.get(series, ()):
                for span in overlaps(edges, start, end + stays + 1):
                    muted.setdefault(series, []).append(span)
        for series, spans in muted.items():
            turns = [
                (at, UNMUTED if n % 2 else MUTED, series, 0) for n, at in enumerate(edges_of(spans))
            ]
            for changes in groups_by_series[series]:
                changes.extend(turns)

        by_route: dict[int, list[list[GroupChange]]] = {}
        for key, changes in groups.items():
            if key in heard:
                route_id, _ = key
                by_route.setdefault(route_id, []).append(changes)
        return [(routes[route_id], route_groups) for route_id, route_groups in by_route.items()]

    def _group_key(self, route: Route, series: int) -> tuple[int, object]:
        if "..." in route.group_by:  # Alertmanager's spelling of "by every label"
            return id(route), series
        labels = self._labels[series] or {}
        return id(route), tuple([labels.get(name) for name in route.group_by])

    def _find_muted(self, muted_in: tuple[str, ...], active_in: tuple[str, ...]) -> Edges:
        route = Route(muted_in=muted_in, active_in=active_in)
        spans = muted_spans(route, self._routing, self._since, self._until + 1)
        return edges_of(spans.stretches())

    def why_unsent(self, row: int) -> str:
        """Why no message announced this alert."""
        series, start, end = self._alerts[row]
        labels = self._labels[series]
        if not labels:
            return DROPPED
        routes = self._heard_through(labels)
        if not routes:
            return "routed to nobody"
        lasted = min(end, self._until) - start
        wait = min(route.group_wait for route in routes)
        if end <= self._until and lasted <= wait:
            return "over within group_wait"
        causes: list[tuple[str, Edges]] = [*self._muting.causes.get(series, ())]
        causes += [("muted", self._muted_in(route.muted_in, route.active_in)) for route in routes]
        covered = [
            (sum(high - low for low, high in overlaps(edges, start, start + lasted + 1)), cause)
            for cause, edges in causes
        ]
        longest, main_cause = max(covered)
        if longest:
            return main_cause
        if row in self._absorbed or lasted > max(route.group_interval for route in routes) + wait:
            return "taken for an earlier firing that had been announced"
        return WAITING if end > self._until else "over before its group's next message"

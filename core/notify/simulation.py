"""Every message that a configuration would have sent for some alerts."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from alertscore.core.labels import Labels
from alertscore.core.notify.dispatch import ENDS, MUTED, STARTS, UNMUTED, Change, Dispatcher, Outbox
from alertscore.core.notify.intervals import muted_spans
from alertscore.core.notify.muting import Edges, Muting, edges_of, overlaps
from alertscore.core.rules.routing import Paging, Route
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis


class Simulation:
    """Alerts are numbered through all of the tables, in their order."""

    def __init__(
        self,
        paging: Paging,
        tables: Sequence[AlertTable],
        until: Millis,
        unheard: Collection[str] = (),
    ) -> None:
        """Groups that hold only alerts of `unheard` rules, such as a heartbeat, are not run."""
        assert paging.routing is not None
        self._routing, self._until = paging.routing, until
        self._labels: list[Labels] = []
        self._alerts: list[tuple[int, Millis, Millis]] = []
        for table in tables:
            used, series = np.unique(table.series, return_inverse=True)
            end = np.maximum(table.end, table.start + 1)
            columns = (series + len(self._labels)).tolist(), table.start.tolist(), end.tolist()
            self._alerts += zip(*columns, strict=True)
            self._labels += [
                {**paging.external_labels, **table.label_sets.labels[n], "alertname": table.rule}
                for n in used.tolist()
            ]
        silences = paging.silences.values()
        self._muting = Muting(self._labels, self._alerts, self._routing.inhibitions, silences)
        self._since = min((start for _, start, _ in self._alerts), default=until)
        self._muted_in = cache(self._find_muted)
        routes = list(self._routing.root.walk())
        self._routed_by = sorted({matcher.name for route in routes for matcher in route.matchers})
        self._routes: dict[tuple[str, ...], list[Route]] = {}
        self.receivers = list(self._routing.receivers)

        outbox = Outbox()
        for route, groups in self._groups(unheard):
            dispatcher = Dispatcher(
                route,
                self.receivers.index(route.receiver),
                self._routing.receivers[route.receiver],
                self._muted_in(route.muted_in, route.active_in),
                outbox,
            )
            for changes in groups:
                dispatcher.run(changes, until)
        self.time, self.receiver, self.firing, over = np.array(outbox.facts).reshape(-1, 4).T
        # These three have a row for each alert in each message.
        self.row, sizes = np.asarray(outbox.rows), self.firing + over
        self.message = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.is_firing = np.repeat(
            np.tile([True, False], len(sizes)), np.stack((self.firing, over), 1).ravel()
        )

    def _heard_through(self, labels: Labels) -> list[Route]:
        """The matching routes that lead to anyone."""
        key = tuple([labels.get(name, "") for name in self._routed_by])
        if key not in self._routes:
            matching = self._routing.root.match(labels)
            self._routes[key] = [r for r in matching if self._routing.receivers[r.receiver]]
        return self._routes[key]

    def _groups(self, unheard: Collection[str]) -> list[tuple[Route, list[list[Change]]]]:
        routes = {id(route): route for route in self._routing.root.walk()}
        groups: dict[tuple[int, object], list[Change]] = {}
        heard, joins = set[tuple[int, object]](), []
        for series, labels in enumerate(self._labels):
            keys = [
                (
                    id(r),
                    series if "..." in r.group_by else tuple([labels.get(n) for n in r.group_by]),
                )
                for r in self._heard_through(labels)
            ]
            joins.append([groups.setdefault(key, []) for key in keys])
            heard.update(() if labels["alertname"] in unheard else keys)
        # A resolved alert stays in its group until the next flush, and may be muted until then.
        stays = max(max(route.group_wait, route.group_interval) for route in routes.values())
        muted: dict[int, list[tuple[Millis, Millis]]] = {}
        for row, (series, start, end) in enumerate(self._alerts):
            for changes in joins[series]:
                changes += (start, STARTS, series, row), (end, ENDS, series, row)
            for _, edges in self._muting.causes.get(series, ()):
                for span in overlaps(edges, start, end + stays + 1):
                    muted.setdefault(series, []).append(span)
        for series, spans in muted.items():
            turns = [
                (at, UNMUTED if n % 2 else MUTED, series, 0) for n, at in enumerate(edges_of(spans))
            ]
            for changes in joins[series]:
                changes += turns
        by_route: dict[int, list[list[Change]]] = {}
        for key in (key for key in groups if key in heard):
            by_route.setdefault(key[0], []).append(groups[key])
        return [(routes[key], own) for key, own in by_route.items()]

    def _find_muted(self, muted_in: tuple[str, ...], active_in: tuple[str, ...]) -> Edges:
        route = Route(muted_in=muted_in, active_in=active_in)
        spans = muted_spans(route, self._routing, self._since, self._until + 1)
        return edges_of(zip(spans.start.tolist(), spans.end.tolist(), strict=True))

    def why_unsent(self, row: int) -> str:
        """For an alert that no message announced."""
        series, start, end = self._alerts[row]
        if not (routes := self._heard_through(self._labels[series])):
            return "routed to nobody"
        lasted, wait = min(end, self._until) - start, min(route.group_wait for route in routes)
        if end <= self._until and lasted <= wait:
            return "over within group_wait"
        causes: list[tuple[str, Edges]] = [*self._muting.causes.get(series, ())]
        causes += [("muted", self._muted_in(r.muted_in, r.active_in)) for r in routes]
        covered = [
            (sum(b - a for a, b in overlaps(edges, start, start + lasted + 1)), cause)
            for cause, edges in causes
        ]
        if max(covered)[0]:
            return max(covered)[1]
        if lasted > max(route.group_interval for route in routes) + wait:
            return "taken for an earlier firing that had been announced"
        return WAITING if end > self._until else "over before its group's next message"


WAITING = "waiting for its group's next message"

"""One route's groups, flushed as Alertmanager flushes them. Idle flushes are skipped over."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from alertscore.core.notify.muting import Edges
from alertscore.core.rules.routing import Route
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import HOUR, SECOND, Millis, ceil_div

# In the order that they apply at one instant.
ENDS, UNMUTED, MUTED, STARTS = range(4)
GroupChange = tuple[Millis, int, int, int]  # when, what, to which series and which alert

_RETENTION = 120 * HOUR
_COLLECTED = 450 * SECOND  # an expired entry of the log lasts until the next sweep, every 15m


class _Entry(NamedTuple):
    """What an integration was last told about a group, as Alertmanager's log keeps it."""

    firing: set[int]
    resolved: set[int]
    at: Millis


class Outbox:
    """Messages as columns. A message's alerts are a slice of `rows`: the firing, then the rest."""

    def __init__(self) -> None:
        self.facts = array(
            "q"
        )  # four numbers for each message, in the order that `send` gives them
        self.rows = array("i")

    def send(self, at: Millis, receiver: int, firing: Sequence[int], over: Sequence[int]) -> None:
        """Record one message, with the rows of its firing and its resolved alerts."""
        self.facts.extend((at, receiver, len(firing), len(over)))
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
        self._expiry = min(2 * route.repeat_interval, _RETENTION) + _COLLECTED
        self._patience = min(route.repeat_interval, self._expiry)

    def run(self, changes: list[GroupChange], until: Millis) -> None:
        """Play through the changes of one group. The group comes and goes, and its log stays."""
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
                    at - entry.at > self._patience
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
                due = min(due, entry.at + self._patience + 1)
        return due

"""One route's groups, flushed as Alertmanager flushes them. Idle flushes are skipped over."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence

from alertscore.core.notify.muting import Edges
from alertscore.core.rules.routing import Route
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import HOUR, SECOND, Millis

# In the order that they apply at one instant.
ENDS, UNMUTED, MUTED, STARTS = range(4)
Change = tuple[Millis, int, int, int]  # when, what, to which series and which alert

_RETENTION = 120 * HOUR
_COLLECTED = 450 * SECOND  # an expired entry of the log lasts until the next sweep, every 15m


class Outbox:
    """Messages as columns. A message's alerts are a slice of `rows`: the firing, then the rest."""

    def __init__(self) -> None:
        self.facts, self.rows = array("q"), array("i")

    def send(self, at: Millis, receiver: int, firing: Sequence[int], over: Sequence[int]) -> None:
        self.facts.extend((at, receiver, len(firing), len(over)))
        self.rows.extend(firing)
        self.rows.extend(over)


class Dispatcher:
    def __init__(
        self, route: Route, receiver: int, integrations: Sequence[bool], muted: Edges, out: Outbox
    ) -> None:
        self._route, self._receiver, self._integrations = route, receiver, integrations
        self._muted, self._out = muted, out
        self._expiry = min(2 * route.repeat_interval, _RETENTION) + _COLLECTED
        self._patience = min(route.repeat_interval, self._expiry)

    def run(self, changes: list[Change], until: Millis) -> None:
        """For one set of group labels. The group comes and goes, and its log stays."""
        wait, every = self._route.group_wait, self._route.group_interval
        changes.sort()
        changes.append((OPEN, ENDS, -1, -1))
        firing: dict[int, int] = {}  # by series, each one's alert
        resolved: dict[int, int] = {}
        muted: set[int] = set()
        log: list[_Entry | None] = [None] * len(self._integrations)
        position, flush = 0, OPEN
        while True:
            at, kind, series, row = changes[position]
            if at <= flush and at <= until:
                position += 1
                if kind == STARTS:
                    firing[series] = row
                    resolved.pop(series, None)
                    flush = at + wait if flush == OPEN else flush
                elif kind == ENDS and firing.get(series) == row:
                    resolved[series] = firing.pop(series)
                elif kind != ENDS:
                    (muted.add if kind == MUTED else muted.discard)(series)
                continue
            if flush > until:
                return
            due = self._flush(flush, firing, resolved, muted, log)
            resolved.clear()
            # The first flush at which anything can be different.
            flush = flush + max(1, -((flush - min(due, at)) // every)) * every if firing else OPEN

    def _flush(
        self,
        at: Millis,
        firing: dict[int, int],
        resolved: dict[int, int],
        muted: set[int],
        log: "list[_Entry | None]",
    ) -> Millis:
        """Returns when it would next send, if no alert changed."""
        if (edge := bisect_right(self._muted, at)) % 2:
            return self._muted[edge]
        if muted:
            firing = {series: row for series, row in firing.items() if series not in muted}
            resolved = {series: row for series, row in resolved.items() if series not in muted}
        due = OPEN
        for number, sends_resolved in enumerate(self._integrations if firing or resolved else ()):
            entry = log[number]
            if entry is None or at - entry[2] > self._expiry:
                notifies = bool(firing)
            elif not firing:
                notifies = bool(entry[0])
            else:
                notifies = (
                    at - entry[2] > self._patience
                    or not firing.keys() <= entry[0]
                    or (sends_resolved and not resolved.keys() <= entry[1])
                )
            if notifies:
                entry = log[number] = set(firing), set(resolved), at
                if firing or sends_resolved:
                    over = list(resolved.values()) if sends_resolved else ()
                    self._out.send(at, self._receiver, list(firing.values()), over)
            if firing and entry:
                due = min(due, entry[2] + self._patience + 1)
        return due


_Entry = tuple[set[int], set[int], Millis]  # what was last said to fire, to be resolved, and when

"""Which receivers a drill's alerts would reach, inside and outside mute intervals."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import muted_spans
from alertscore.core.alertmanager.simulation import Simulation
from alertscore.core.drills.heuristics import UNWATCHED
from alertscore.core.drills.results import Cause, Hours
from alertscore.core.rules.routing import DROPPED, Paging
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import DAY, WEEK, Millis

_CAUSES: dict[str, Cause] = {
    "routed to nobody": "unrouted",
    DROPPED: "dropped",
    "muted": "muted",
    "inhibited": "inhibited",
}


class Recipients(Struct, frozen=True):
    receivers: Sequence[str]
    cause: Cause | None = None  # if there are none
    muted: Hours | None = None  # when there would be none, though at other times there are


def recipients_of(
    paging: Paging, alerts: Sequence[AlertTable], others: Sequence[AlertTable]
) -> Recipients:
    """Send a drill's alerts through the routes. The `others` can only inhibit them.

    Silences are left out, since they are meant to pass.
    """
    paging = replace(paging, silences={})
    first = min(int(table.start.min()) for table in alerts)
    spans = _muted_spans(paging, alerts, first)
    at_best = max(
        (_sent(paging, alerts, others, at - first) for at in (first, *(end for _, end in spans))),
        key=lambda sent: len(sent.receivers),
    )
    for start, end in spans if at_best.receivers else ():
        if end - start > UNWATCHED and not _sent(paging, alerts, others, start - first).receivers:
            period = DAY if (start + DAY, end + DAY) in spans else WEEK
            return replace(at_best, muted=Hours(start, end, period))
    return at_best


def _muted_spans(paging: Paging, alerts: Sequence[AlertTable], at: Millis) -> list[tuple[int, int]]:
    """The spans that begin in the week after a time, in which a route of these alerts is muted."""
    assert paging.routing is not None
    spans: set[tuple[int, int]] = set()
    for table in alerts:
        for route in paging.routes_of(table.rule, table.labels(0)):
            muted = muted_spans(route, paging.routing, at, at + 2 * WEEK)
            spans.update(muted.stretches())
    whole = [(start, end) for start, end in spans if at < start <= at + WEEK]
    return sorted(whole, key=lambda span: (span[0] - span[1], span[0]))


def _sent(
    paging: Paging, alerts: Sequence[AlertTable], others: Sequence[AlertTable], shift: Millis
) -> Recipients:
    """Who would be told if all the alerts came later by `shift`."""
    tables = [
        replace(t, start=t.start + shift, end=np.where(t.end == OPEN, OPEN, t.end + shift))
        for t in (*alerts, *others)
    ]
    until = max(int(table.start.max()) for table in alerts) + shift + UNWATCHED
    run = Simulation(paging, tables, until, {table.rule for table in others})
    drill_alert_count = sum(len(table) for table in alerts)
    messages = run.message[run.is_firing & (run.row < drill_alert_count)]
    receivers = sorted({run.receivers[number] for number in run.receiver[messages].tolist()})
    otherwise: Cause = "too_late" if alerts[0].end[0] == OPEN else "too_brief"
    return Recipients(receivers, None if receivers else _CAUSES.get(run.why_unsent(0), otherwise))

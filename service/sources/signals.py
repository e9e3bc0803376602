"""Incidents from PromQL conditions, such as a failing probe."""

from collections.abc import Iterator
from typing import Any

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Presence
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.syntax import selectors
from alertscore.core.record.events import identity
from alertscore.core.rules.rule import Rule
from alertscore.core.times import SECOND, Millis, ceil_div
from alertscore.service.config import Config, SignalSettings
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.formats.events.reports import IncidentReport
from alertscore.service.history.prometheus import MAX_CHUNK, PrometheusHistory
from alertscore.service.record import intake
from alertscore.service.sources.delivery import incident
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database

SOURCE = "signal"
_LAG = 30 * SECOND  # lets a slow scrape land before its time is read


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Store each signal's incidents since the last poll, yielding a count for each chunk."""
    failures = []
    with PrometheusHistory(config.prometheus) as server:
        for signal in config.signals:
            try:
                yield from _follow(db, server, signal, config.backfill_from(now), now)
            except UnreachableError:
                raise
            except (InputError, SourceError) as error:  # one bad signal does not stop the rest
                failures.append(f"signal {signal.name}: {error}")
    if failures:
        raise SourceError("; ".join(failures))


def _follow(
    db: Database, server: PrometheusHistory, signal: SignalSettings, since: Millis, now: Millis
) -> Iterator[int]:
    """Evaluate one signal from its checkpoint on.

    The checkpoint holds the series that still breach.
    """
    rule = Rule(name=signal.name, expr=signal.expr)
    step = signal.interval
    rule.check()
    grid = Grid.within(since, now - min(step, _LAG), step)
    checkpoint = f"signal {signal.name}"
    state: dict[str, Any] | None = checkpoints.get(db, checkpoint)
    if state is None:
        # `absent()` holds wherever there is no history, which is no outage.
        extent = server.extent(selectors(signal.expr), grid)
        state = {"next": (extent.first if extent else grid.last) * step, "holding": []}
    holding = {label_key(labels): (labels, start) for labels, start in state["holding"]}
    resume = ceil_div(state["next"], step)
    if resume > grid.last + 1:  # the clock was set back
        resume = grid.last
    for first in range(resume, grid.last + 1, MAX_CHUNK):
        part = Grid(first, min(first + MAX_CHUNK - 1, grid.last), step)
        presence = Presence(rule, part)
        for _, chunk in server.evaluate(signal.expr, part):
            presence.add(chunk)
        stretches = presence.stretches()
        spans = []  # labels, the time at which they began to hold, and the tick after they last did
        for series, begin, after in zip(
            stretches.series, stretches.first.tolist(), stretches.after.tolist(), strict=True
        ):
            labels = presence.labels[series]
            carried = holding.pop(label_key(labels), None) if begin == first else None
            spans.append((labels, carried[1] if carried else begin * step, after))
        spans += [(labels, start, first) for labels, start in holding.values()]
        holding = {
            label_key(labels): (labels, start)
            for labels, start, after in spans
            if after > part.last
        }
        reports = [
            _incident(signal, labels, start, after * step if after <= part.last else None)
            for labels, start, after in spans
            if (after - 1) * step - start >= signal.hold
        ]
        with db.write() as tx:
            intake.save(tx, reports, SOURCE, polled=True)
            checkpoints.put(
                tx, checkpoint, {"next": (part.last + 1) * step, "holding": list(holding.values())}
            )
        yield len(reports)


def _incident(
    signal: SignalSettings, labels: Labels, start: Millis, end: Millis | None
) -> IncidentReport:
    event_id = f"signal-{identity(SOURCE, signal.name, labels, start)}"
    if "monitor_name" in labels:  # Uptime Kuma's, where `instance` is Kuma and not what it watches
        labels = {
            name: value
            for name, value in labels.items()
            if name not in ("instance", "job") and value != "null"
        }
    subject = labels.get("monitor_name") or labels.get("instance")
    return incident(
        start,
        [signal],
        end,
        id=event_id,
        title=f"{signal.name} on {subject}" if subject else signal.name,
        labels={"signal": signal.name, **labels},
    )

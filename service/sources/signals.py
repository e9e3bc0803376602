"""Incidents from PromQL conditions, such as a failing probe."""

import logging
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Presence
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.reach import readings
from alertscore.core.promql.syntax import selectors
from alertscore.core.record.events import identity
from alertscore.core.rules.rule import Rule
from alertscore.core.times import SECOND, Millis, ceil_div
from alertscore.service.config import Config, SignalSettings
from alertscore.service.errors import EvaluationError, SourceError, UnreachableError
from alertscore.service.formats.events.reports import IncidentReport
from alertscore.service.history.prometheus import MAX_CHUNK, PrometheusHistory
from alertscore.service.record import intake
from alertscore.service.sources.delivery import incident
from alertscore.service.sources.signal_edits import Rereading
from alertscore.service.store import checkpoints, event_rows
from alertscore.service.store.database import Database, Transaction, to_json

log = logging.getLogger(__name__)

SOURCE = "signal"
_LAG = 30 * SECOND  # lets a slow scrape land before its time is read


class _Progress(Struct):
    """A signal's checkpoint."""

    next: Millis  # the first time that has not been read
    holding: list[tuple[Labels, Millis]] = []  # the series that still breach, and since when
    definition: str = ""  # that it was read with, if that is known
    rereading: Rereading = field(default_factory=Rereading)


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
    """Evaluate one signal from its checkpoint on, or from the start if it has been edited."""
    rule = Rule(name=signal.name, expr=signal.expr)
    step = signal.interval
    rule.check()
    grid = Grid.within(since, now - min(step, _LAG), step)
    checkpoint = f"signal {signal.name}"
    definition = to_json(signal.model_dump(mode="json"))
    state = msgspec.convert(checkpoints.get(db, checkpoint), _Progress | None)
    if state is None:
        # `absent()` holds wherever there is no history, which is no outage.
        extent = server.extent(selectors(signal.expr), grid)
        state = _Progress(_with_full_ranges(extent.first if extent else grid.last, rule, grid))
    elif state.definition not in ("", definition) and (first := _readable_from(server, rule, grid)):
        with db.write() as tx:
            _rewind(tx, state, signal, first)
            checkpoints.put(tx, checkpoint, replace(state, definition=definition))
    state.definition = definition
    holding = {label_key(labels): (labels, start) for labels, start in state.holding}
    resume = ceil_div(state.next, step)
    if resume > grid.last + 1:  # the clock was set back
        resume = grid.last
    for first in range(resume, grid.last + 1, MAX_CHUNK):
        part = Grid(first, min(first + MAX_CHUNK - 1, grid.last), step)
        presence = _presence(server, rule, part)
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
            intake.save(tx, state.rereading.recognise(tx, signal, reports), SOURCE, polled=True)
            state.next, state.holding = (part.last + 1) * step, list(holding.values())
            checkpoints.put(tx, checkpoint, state)
        yield len(reports)


def _presence(server: PrometheusHistory, rule: Rule, grid: Grid) -> Presence:
    presence = Presence(rule, grid)
    for _, chunk in server.evaluate(rule.expr, grid):
        presence.add(chunk)
    return presence


def _readable_from(server: PrometheusHistory, rule: Rule, grid: Grid) -> Millis | None:
    """Since when an edited signal can be read again, or None if it cannot.

    That is from when the server has all of those of its metrics that it has at all. The whole
    time is tried first, so that an edit which fails on it withdraws no incident.
    """
    extents = (server.series_extent(selector, grid) for selector in selectors(rule.expr) or ())
    first = max((extent.first for extent in extents if extent), default=None)
    if first is None:
        return None
    try:
        _presence(server, rule, grid.cut(first, grid.last)).stretches()
    except (EvaluationError, InputError) as error:
        log.warning(f"signal {rule.name}: its past incidents stay as they are, since {error}")
        return None
    return _with_full_ranges(first, rule, grid)


def _with_full_ranges(first: int, rule: Rule, grid: Grid) -> Millis:
    """The first time at which a signal's ranges lie within samples that begin at a tick.

    Before it, `increase(orders[1h]) < 300` would hold only because the hour is not full.
    """
    back = max((reading.back for reading in readings(rule.expr, 0) or ()), default=0)
    return min(first + ceil_div(back, grid.step), grid.last) * grid.step


def _rewind(tx: Transaction, state: _Progress, signal: SignalSettings, first: Millis) -> None:
    """Set an edited signal back to a time. An incident that began before then stays whole."""
    incidents = event_rows.incidents(tx.connection)
    later = []
    for event in incidents:
        if event.source != SOURCE or event.labels.get("signal") != signal.name:
            continue
        if event.start > first:
            later.append(event)
        elif event.end is not None:
            first = max(first, event.end)
    state.rereading.begin(tx, later, {event.merged_into for event in incidents}, state.next)
    state.next = min(state.next, first)
    state.holding = [(labels, start) for labels, start in state.holding if start <= first]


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

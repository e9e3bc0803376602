"""Running one rule on one snapshot, as far as the snapshot holds what the rule reads."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels
from alertscore.core.promql.reach import is_per_series, readings
from alertscore.core.promql.syntax import metric_name
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import LONGEST, RUN_UP, Snapshot
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import LATEST, Millis, describe_duration
from alertscore.core.wording import some
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.engine import Engine, FiredRule

_TAKE_AGAIN = "take the snapshots again while the server has the samples, and export them"
_EXPORT_AGAIN = "export again without --only, or with --only for the old rules and the new"


class SnapshotFiring(Struct, frozen=True, kw_only=True):
    snapshot: Snapshot
    alerts: AlertTable  # those that began inside `window`, so their start is exact
    standing: AlertTable  # already firing when the samples begin
    window: Window  # the time for which the snapshot holds all that the rule reads
    fired: FiredRule | None = None  # None if it could not be run
    problem: Unjudged | None = None
    run_up: Millis = 0  # the history that an alert depends on
    is_partial: bool = False  # exact for the snapshot's subject alone

    def why_unjudged(self, incident: Incident, lead: Millis, answers_for: bool) -> Unjudged | None:
        """Why the snapshot cannot show whether the rule missed an incident. None if it can."""
        if self.problem:
            return self.problem
        if self.is_partial and self.snapshot.subject != incident.labels:
            return _lacking("the snapshot holds some of its metrics only for another subject")
        exact_from = max(self.window.start, self.snapshot.first_sample + self.run_up)
        if exact_from > incident.start - lead:
            return _lacking(_too_short(exact_from - incident.start + lead))
        if self.window.end < min(incident.end or LATEST, incident.start + LONGEST):
            return _lacking("the snapshot ends before the incident does")
        if answers_for and (self.standing.end >= incident.start).any():
            return _lacking("it was already firing where the snapshot begins", None)
        return None

    @property
    def unending(self) -> list[Labels]:
        """The labels of the alerts that fire both where the snapshot begins and where it ends."""
        at_end = [
            table.series[table.end >= self.window.end] for table in (self.standing, self.alerts)
        ]
        rows = np.flatnonzero(np.isin(self.standing.series, np.concatenate(at_end)))
        return [self.standing.labels(row) for row in rows.tolist()]


def fire_on_snapshot(
    engine: Engine, rule: Rule, snapshot: Snapshot, history: SnapshotHistory
) -> SnapshotFiring:
    """Run a prepared rule on as much of a snapshot as it can be run on exactly."""
    metrics = history.metrics(snapshot)

    def unjudged(problem: Unjudged) -> SnapshotFiring:
        empty, never = AlertTable.of(rule.name), Window(snapshot.end, snapshot.end)
        return SnapshotFiring(
            snapshot=snapshot, alerts=empty, standing=empty, window=never, problem=problem
        )

    def is_absent(selector: str) -> bool:
        name = metric_name(selector)
        return bool(name) and name not in metrics

    read = readings(rule.expr, snapshot.lookback)
    if read is None:
        engine.fire(rule, Window(snapshot.end - rule.interval, snapshot.end))  # raises if invalid
        return unjudged(
            _lacking("how far back the expression reads cannot be told", "judge it live")
        )
    if unexported := [reading.selector for reading in read if not snapshot.was_exported(reading)]:
        return unjudged(_lacking(f"the export left out {some(unexported, 2)}", _EXPORT_AGAIN))
    cut = sorted({name for reading in read for name in snapshot.missing_from(reading)})
    has_subject = bool(snapshot.subject) and set(cut) <= set(metrics)
    if cut and not (has_subject and is_per_series(rule.expr)):
        return unjudged(_lacking(f"the snapshot left out series of {some(cut, 2)}"))
    native = [name for name in snapshot.histograms if any(reading.reads(name) for reading in read)]
    if native and not history.evaluates_histograms():
        reason = f"{some(native, 2)} holds native histograms"
        return unjudged(_lacking(reason, "put Prometheus 3 on PATH, which can read them from us"))
    if absent := dead_selectors(rule.expr, is_absent, {}):
        names = [metric_name(selector) for selector in absent]
        return unjudged(_lacking(f"the snapshot has no {some(names, 2)}", None))

    starts = [snapshot.read_from(reading.metric or "") + reading.back for reading in read]
    first = max(starts, default=snapshot.start - RUN_UP) + rule.query_offset
    last = snapshot.end - max((reading.ahead for reading in read), default=0)
    settled = first + rule.hold + rule.keep_firing_for + 2 * rule.interval
    if last <= settled:
        return unjudged(_lacking(_too_short(settled - snapshot.start)))
    exact = Window(max(settled, snapshot.first_sample), last)
    fired = engine.fire(rule, Window(max(first, snapshot.first_sample), last, closed=True))
    alerts = replace(fired.alerts, end=np.minimum(fired.alerts.end, last))
    has_known_start = alerts.start >= exact.start
    return SnapshotFiring(
        snapshot=snapshot,
        alerts=alerts.take(has_known_start),
        standing=alerts.take(~has_known_start),
        window=exact,
        fired=fired,
        run_up=max((reading.back for reading in read), default=0) + rule.hold,
        is_partial=bool(cut),
    )


def _too_short(by: Millis) -> str:
    return f"the rule needs {describe_duration(by)} more history than the snapshot holds"


def _lacking(reason: str, remedy: str | None = _TAKE_AGAIN) -> Unjudged:
    """Why a snapshot cannot judge a rule. No `remedy` means it is known to have caught nothing."""
    return Unjudged(reason, "no_data", remedy)

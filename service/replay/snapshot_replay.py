"""Judging a rule on snapshots. They say what is caught and missed, and nothing about rates."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import ints
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.states import combine
from alertscore.core.gate.catches import catches_of
from alertscore.core.gate.outcome import RuleOutcome, series_of
from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.promql.reach import readings
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import Case, Snapshot
from alertscore.core.rules.dead_selectors import dead_selectors_of_all
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.counts import Window, count
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import LATEST, Millis, describe_duration
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.engine import Engine, Range, prepare
from alertscore.service.replay.miss_reasons import explain_misses
from alertscore.service.replay.snapshot_cases import cases_in
from alertscore.service.replay.snapshot_firing import SnapshotFiring, fire_on_snapshot
from alertscore.service.scores.scorer import Scorer

_STILL_FIRING = "it fired long before, and was still firing where the snapshot ends"
CaseOutcome = Literal["caught", "missed", "not_enough_data", "not_responsible"]


class CaseResult(Struct, frozen=True):
    incident: Incident
    outcome: CaseOutcome
    reason: str
    first_alert: Millis | None = None
    unjudged: Unjudged | None = None

    @classmethod
    def lacking(cls, incident: Incident, lack: Unjudged) -> "CaseResult":
        """The result for an incident that the snapshots cannot judge."""
        unjudged = replace(lack, obstacle="no_data", incident=incident)
        return cls(incident, "not_enough_data", lack.reason, unjudged=unjudged)


class SnapshotReplay(Struct, frozen=True):
    cases: Sequence[CaseResult]
    outcome: RuleOutcome
    listing: Listing  # its alerts in the snapshots
    absent: Sequence[str] = ()  # selectors that keep it from firing, and that no snapshot matches

    def counted(self, outcome: CaseOutcome) -> int:
        return sum(case.outcome == outcome for case in self.cases)


class SnapshotReplayer:
    """Replays rules on snapshots, skipping what the `unbroken` window already covers."""

    def __init__(
        self, history: SnapshotHistory, scorer: Scorer, asked: Range, unbroken: Window | None
    ) -> None:
        self._history = history
        self._scorer = scorer
        self._unbroken = unbroken
        self._asked = Window(asked.start or 0, asked.end or LATEST, closed=True)
        self.snapshots = [snapshot for snapshot in history.snapshots if self._is_needed(snapshot)]
        self._engines = {
            snapshot.id: Engine(
                history, scorer.config.limits, Range(snapshot.start, snapshot.end, asked.step)
            )
            for snapshot in self.snapshots
        }

    def _is_needed(self, snapshot: Snapshot) -> bool:
        """Whether a snapshot overlaps the range asked for, and goes beyond the unbroken one."""
        unbroken = self._unbroken
        if unbroken and unbroken.start <= snapshot.start and snapshot.end <= unbroken.end:
            return False
        return snapshot.end >= self._asked.start and snapshot.start <= self._asked.end

    @property
    def window(self) -> Window:
        first = min(snapshot.earliest for snapshot in self.snapshots)
        return Window(first, max(snapshot.end for snapshot in self.snapshots), closed=True)

    @cached_property
    def _all_cases(self) -> Sequence[Case]:
        exported = self._history.cases
        return cases_in(self._scorer, self.snapshots) if exported is None else exported

    @cached_property
    def cases(self) -> list[Case]:
        """The cases that are judged here."""
        return [
            case
            for case in self._all_cases
            if self._asked.holds(ints(case.incident.start))
            and any(snapshot.holds(case.incident) for snapshot in self.snapshots)
            and not (self._unbroken and self._unbroken.holds(ints(case.incident.start)))
        ]

    def replay(
        self,
        name: str,
        rules: Sequence[Rule],
        recordings: Sequence[Rule],
        expected: Expectations,
        in_range: AlertTable | None = None,
        changed: Collection[str] = (),
        before: SnapshotReplay | None = None,
        explain: bool = False,
    ) -> SnapshotReplay:
        """Run and judge the rules of one name.

        `in_range` has their alerts in the unbroken window, which show how often they fire anyway.
        An incident that their baseline `before` caught counts as missed if they do not catch it.
        """
        firings = [
            self._fire(rule, recordings, changed, snapshot)
            for snapshot in self.snapshots
            for rule in rules
        ]
        alerts = combine(name, [*(firing.alerts for firing in firings), AlertTable.of(name)])
        if self._unbroken:
            alerts = alerts.take(~self._unbroken.holds(alerts.start))
        judgement, doubted = self._judge(alerts, in_range, expected, firings)

        caught_before = {catch.incident.id for catch in before.outcome.catches} if before else set()
        cases = [
            CaseResult.lacking(case.incident, Unjudged(_STILL_FIRING))
            if case in doubted
            else self._result(case.incident, judgement, firings, caught_before)
            for case in self.cases
        ]
        if explain:
            cases = [self._explained(case, judgement, firings) for case in cases]
        observed = sum(snapshot.end - snapshot.earliest for snapshot in self.snapshots)
        if self._unbroken:
            observed += self._unbroken.end - self._unbroken.start
        caught = {case.incident.id: case.incident for case in cases if case.outcome == "caught"}
        catches = [
            replace(catch, incident=caught[catch.incident.id])
            for catch in catches_of(judgement, self.window, observed)
            if catch.incident.id in caught
        ]
        apart = self._window_before_range()
        absent = self._absent(rules, recordings) if not len(alerts) else ()
        lacking = {case.incident.id: case.unjudged for case in cases if case.unjudged}
        listing = Listing(judgement, apart)
        has_run = not firings or any(firing.fired for firing in firings)
        outcome = RuleOutcome(
            name=name,
            catches=catches,
            judged=frozenset(case.incident.id for case in cases).difference(lacking),
            unjudged=lacking,
            false_pages=count(judgement, apart).false_pages,
            listing=listing if has_run else None,
            unrun=None if has_run else firings[0].problem,
            standing=series_of((each for firing in firings for each in firing.unending), rules),
        )
        return SnapshotReplay(cases, outcome, listing, absent)

    def _explained(
        self, case: CaseResult, judgement: Judgement, firings: Sequence[SnapshotFiring]
    ) -> CaseResult:
        """Give a missed case its reason, from what the rule's value did. Others stay the same."""
        if case.outcome != "missed":
            return case
        snapshot = next(snapshot for snapshot in self.snapshots if snapshot.holds(case.incident))
        fired = [firing.fired for firing in firings if firing.snapshot is snapshot and firing.fired]
        if not fired:
            return case
        row = judgement.record.rows[case.incident.id]
        reasons = explain_misses(self._engines[snapshot.id], fired, judgement, [row])
        return replace(case, reason=reasons[row])

    def _fire(
        self, rule: Rule, recordings: Sequence[Rule], changed: Collection[str], snapshot: Snapshot
    ) -> SnapshotFiring:
        engine = self._engines[snapshot.id]
        prepared = prepare(engine, rule, recordings, changed=changed)
        return fire_on_snapshot(engine, prepared, snapshot, self._history)

    def _window_before_range(self) -> Window:
        """The snapshots' time, up to where the unbroken history begins."""
        window, unbroken = self.window, self._unbroken
        if unbroken and unbroken.start > window.start:
            return Window(window.start, min(window.end, unbroken.start - 1), closed=True)
        return window

    def _judge(
        self,
        alerts: AlertTable,
        in_range: AlertTable | None,
        expected: Expectations,
        firings: Sequence[SnapshotFiring],
    ) -> tuple[Judgement, list[Case]]:
        """The judgement of all its alerts, and the cases whose catch could not be confirmed."""
        name, whole = alerts.rule, self.window
        spans = [(firing.window.start, firing.window.end) for firing in firings]
        if unbroken := self._unbroken:
            whole = Window(min(whole.start, unbroken.start), max(whole.end, unbroken.end))
            if in_range is not None:
                spans.append((unbroken.start, unbroken.end))
                alerts = combine(name, [alerts, in_range])
        observed = Spans.union(*ints(spans).reshape(-1, 2).T).within(0, LATEST)
        expected = self._with_cases(expected, observed, self._all_cases)
        judgement = expected.judge(alerts, whole)
        doubted = [case for case in self.cases if self._is_cut_off_warning(case, judgement)]
        if doubted:
            refusals = [Case(case.incident, coinciding=(name,)) for case in doubted]
            judgement = self._with_cases(expected, observed, refusals).judge(alerts, whole)
        return judgement, doubted

    def _is_cut_off_warning(self, case: Case, judgement: Judgement) -> bool:
        """Whether the catch is an early alert that is still firing where its snapshot ends.

        An early warning must end with its incident, and this one's end is unknown.
        """
        alerts, record = judgement.alerts, judgement.record
        row = record.rows[case.incident.id]
        first = int(judgement.first_alert[row])
        is_named = alerts.rule in record.incidents.events[row].rules
        if judgement.attribution is None or first < 0 or is_named:
            return False
        lead = case.incident.start - int(alerts.start[first])
        is_cut_off = any(snapshot.end == alerts.end[first] for snapshot in self.snapshots)
        return is_cut_off and lead > max(TIME_TOLERANCE, judgement.settings.lead)

    def _with_cases(
        self, expected: Expectations, observed: Millis, cases: Sequence[Case]
    ) -> Expectations:
        """Apply what the snapshots stored: the incidents that the rule caught or met by chance.

        That was inferred while the live alerts were there, and snapshots are too short to redo it.
        """
        # A snapshot counts even if it is older than the retention, or than the first stored alert.
        expected = replace(expected, settings=replace(expected.settings, since=None))
        expected = _with_implied_on_record(expected, cases)
        label_map = self._history.label_map
        record, linker = expected.linker.on_snapshots(expected.record, cases, label_map, observed)
        return replace(expected, record=record, linker=linker)

    def _result(
        self,
        incident: Incident,
        judgement: Judgement,
        firings: Sequence[SnapshotFiring],
        caught_before: Collection[str],
    ) -> CaseResult:
        row = judgement.record.rows[incident.id]
        first = int(judgement.first_alert[row])
        if first >= 0:
            at = int(judgement.alerts.start[first])
            apart = describe_duration(abs(at - incident.start))
            when = f"fired {apart} {'after' if at >= incident.start else 'before'} it began"
            return CaseResult(incident, "caught", when, at)

        answers_for = bool(judgement.incident_answered_for[row])
        lacks = []
        for snapshot in self.snapshots:
            if snapshot.holds(incident):
                here = (firing for firing in firings if firing.snapshot is snapshot)
                reasons = (
                    f.why_unjudged(incident, judgement.settings.lead, answers_for) for f in here
                )
                worst = sorted(filter(None, reasons), key=lambda lack: lack.remedy is None)
                lacks.append(worst[0] if worst else None)
        if all(lacks) and (lack := lacks[0]):
            return CaseResult.lacking(incident, lack)
        if answers_for:
            return CaseResult(incident, "missed", "no alert of it belongs to the incident")
        if incident.id in caught_before:
            return CaseResult(incident, "missed", "the baseline caught it")
        return CaseResult(incident, "not_responsible", "it does not answer for the incident")

    def _absent(self, rules: Sequence[Rule], recordings: Sequence[Rule]) -> list[str]:
        """The selectors that no snapshot matches, if that keeps all of these rules from firing."""

        def is_empty(selector: str) -> bool:
            is_unknown = any(
                snapshot.missing_from(reading) or not snapshot.was_exported(reading)
                for reading in readings(selector, 0) or ()
                for snapshot in self.snapshots
            )
            return not (is_unknown or self._history.names("__name__", selector, 0))

        return dead_selectors_of_all(rules, is_empty, by_name(recordings, records=True))


def _with_implied_on_record(expected: Expectations, cases: Sequence[Case]) -> Expectations:
    """Add the implied incidents among the cases to the record, so any rule can catch them."""
    record = expected.record
    implied = {c.incident.id: c.incident for c in cases if c.incident.id not in record.rows}
    if not implied:
        return expected
    return replace(
        expected,
        record=Record([*record.incidents.events, *implied.values()], record.planned),
        implied=[incident for incident in expected.implied if incident.id not in implied],
    )

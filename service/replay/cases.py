"""Replaying rules on snapshots. These say what is caught and missed, and nothing about rates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.attribution.candidates import CandidateInferrer
from alertscore.core.attribution.expressions import dead_selectors
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.promql.reach import is_per_series, readings
from alertscore.core.record.answers import Answer, about_incident
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import LONGEST, RUN_UP, Case, Snapshot
from alertscore.core.replay.expectations import Expectations
from alertscore.core.replay.firing import combine
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.windows import Window, count
from alertscore.core.times import LATEST, Millis, describe_duration
from alertscore.core.wording import some
from alertscore.service.config import Config
from alertscore.service.formats.snapshot_folder import SnapshotFolder
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.engine import Engine, Range
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.timelines import timelines_of

_STILL_FIRING = "it fired long before, and was still firing where the snapshot ends"
Outcome = Literal["caught", "missed", "not_enough_data", "not_responsible"]


@dataclass(frozen=True, slots=True)
class CaseResult:
    incident: Incident
    outcome: Outcome
    reason: str
    first_alert: Millis | None = None


@dataclass(frozen=True, slots=True)
class SnapshotReplay:
    cases: list[CaseResult]
    listing: Listing  # its alerts in the snapshots
    false_pages: float  # to compare two versions by, and no sample of quiet time
    absent: Sequence[str] = ()  # selectors that keep it from firing, and that no snapshot matches

    def counted(self, outcome: Outcome) -> int:
        return sum(case.outcome == outcome for case in self.cases)


@dataclass(frozen=True, slots=True)
class _Evaluated:
    """One rule on one snapshot."""

    alerts: AlertTable  # of which the start is known
    standing: AlertTable  # already firing when the samples begin
    window: Window  # in which they are exact
    problem: str | None = None
    run_up: Millis = 0  # the history that an alert depends on
    partial: bool = False  # exact for the snapshot's subject alone


def cases_in(scorer: Scorer, snapshots: Sequence[Snapshot]) -> list[Case]:
    record = scorer.inputs.record
    held = [
        incident
        for incident, planned in zip(
            record.incidents.events, record.incidents_in_maintenance, strict=True
        )
        if not planned and any(snapshot.holds(incident) for snapshot in snapshots)
    ]
    if not scorer.infers():
        return [Case(incident) for incident in held]
    timelines, cases = timelines_of(scorer, [incident.id for incident in held]), []
    settled = {case.incident.id: case for snapshot in snapshots for case in snapshot.cases}
    for incident in held:
        timeline = timelines[incident.id]
        parts = timeline.parts if timeline.status != "left_out" else []
        if incident.id in settled:
            cases.append(replace(settled[incident.id], incident=incident))
            continue
        answering = {part.rule for part in parts if part.catches}
        answering |= {silence.rule for silence in timeline.silences if silence.missed}
        coinciding = {p.rule for p in parts} - {p.rule for p in parts if p.belongs} - answering
        cases.append(Case(incident, tuple(sorted(answering)), tuple(sorted(coinciding))))
    return cases


class CaseReplayer:
    def __init__(
        self, history: SnapshotHistory, scorer: Scorer, asked: Range, unbroken: Window | None
    ) -> None:
        """What lies in the `unbroken` window is scored there, and not again here."""
        self._history, self._scorer, self._asked, self._unbroken = history, scorer, asked, unbroken
        self._from, self._until = asked.start or 0, asked.end or LATEST
        self._snapshots = [
            s
            for s in history.snapshots
            if s.end >= self._from
            and s.start <= self._until
            and not (unbroken and unbroken.start <= s.start and s.end <= unbroken.end)
        ]
        self._evaluated: dict[tuple[str, str], _Evaluated] = {}

    def __bool__(self) -> bool:
        return bool(self._snapshots)

    @property
    def window(self) -> Window:
        first, last = min(s.earliest for s in self._snapshots), max(s.end for s in self._snapshots)
        return Window(first, last, closed=True)

    @cached_property
    def _known(self) -> Sequence[Case]:
        known = self._history.cases
        return cases_in(self._scorer, self._snapshots) if known is None else known

    @cached_property
    def cases(self) -> list[Case]:
        return [
            case
            for case in self._known
            if self._from <= case.incident.start <= self._until
            and any(snapshot.holds(case.incident) for snapshot in self._snapshots)
            and not (self._unbroken and self._unbroken.holds(ints(case.incident.start)))
        ]

    def replay(
        self,
        name: str,
        rules: Sequence[Rule],
        recordings: Sequence[Rule],
        expected: Expectations,
        known: AlertTable | None = None,
        changed: Collection[str] = (),
    ) -> SnapshotReplay:
        """`known`: its alerts in the unbroken window, which show how often it fires anyway."""
        found = {
            snapshot.id: [self._evaluate(rule, recordings, changed, snapshot) for rule in rules]
            for snapshot in self._snapshots
        }
        parts = [part for own in found.values() for part in own]
        tables = [part.alerts for part in parts]
        own = combine(name, [*tables, AlertTable.of(name)])
        spans = [(part.window.start, part.window.end) for part in parts]
        if self._unbroken:
            own = own.take(~self._unbroken.holds(own.start))
            spans += [(self._unbroken.start, self._unbroken.end)] * (known is not None)
        observed = Spans.union(*ints(spans).reshape(-1, 2).T).within(0, LATEST)
        whole = self.window
        if self._unbroken:
            whole = Window(
                min(whole.start, self._unbroken.start), max(whole.end, self._unbroken.end)
            )
        expected = self._expecting(name, expected, observed, self._known)
        alerts = combine(name, [own, known]) if known else own
        judgement = expected.judge(alerts, whole)
        if doubts := self._doubts(judgement):
            refusals = [Case(case.incident, coinciding=(name,)) for case in doubts]
            judgement = self._expecting(name, expected, observed, refusals).judge(alerts, whole)
        apart = self.window
        if self._unbroken and self._unbroken.start > apart.start:
            apart = Window(apart.start, min(apart.end, self._unbroken.start - 1), closed=True)
        return SnapshotReplay(
            [
                CaseResult(case.incident, "not_enough_data", _STILL_FIRING)
                if case in doubts
                else self._result(case, judgement, found)
                for case in self.cases
            ],
            Listing(judgement, apart),
            count(judgement, apart).false_pages,
            self._absent(rules, recordings) if not len(own) else (),
        )

    def _doubts(self, judgement: Judgement) -> list[Case]:
        """A warning goes with its incident, which an alert that a snapshot cuts off cannot show."""
        alerts, record, found = judgement.alerts, judgement.record, []
        cuts = {snapshot.end for snapshot in self._snapshots}
        for case in self.cases if judgement.attribution else ():
            first = int(judgement.first_alert[row := record.rows[case.incident.id]])
            if first >= 0 and alerts.rule not in record.incidents.events[row].rules:
                lead = case.incident.start - int(alerts.start[first])
                if int(alerts.end[first]) in cuts and lead > max(
                    TIME_TOLERANCE, judgement.settings.lead
                ):
                    found.append(case)
        return found

    def _expecting(
        self, name: str, expected: Expectations, observed: Millis, cases: Sequence[Case]
    ) -> Expectations:
        """Snapshots hold too little quiet time to tell chance by, so the day's verdicts stand."""
        # Retention of events, and the day that the alerts on record begin, do not bind them.
        expected = replace(expected, settings=replace(expected.settings, since=None))
        if not isinstance(inferrer := expected.inferrer, CandidateInferrer):
            return expected
        names, answers = {name, *expected.replaces}, dict(inferrer.knowledge.answers)
        incidents = {incident.id: incident for incident in expected.record.incidents.events}
        context = replace(inferrer.context, kinds=inferrer.context.kinds | self._history.kinds)
        for case in cases:
            incident = case.incident
            if not names.isdisjoint(case.answering):
                incidents[incident.id] = replace(incident, rules=(*incident.rules, name))
            elif not names.isdisjoint(case.coinciding):
                answers.setdefault(about_incident(incident.id), Answer(False, 0))
        return replace(
            expected,
            record=Record(incidents.values(), expected.record.planned),
            inferrer=replace(
                inferrer,
                knowledge=replace(inferrer.knowledge, answers=answers),
                context=replace(context, observed=max(observed, 1), quiet_share=1),
            ),
        )

    def _evaluate(
        self, rule: Rule, recordings: Sequence[Rule], changed: Collection[str], snapshot: Snapshot
    ) -> _Evaluated:
        engine = Engine(
            self._history, self._scorer, Range(snapshot.start, snapshot.end, self._asked.step)
        )
        rule = engine.prepare(rule, recordings, [], changed)
        key = snapshot.id, repr(replace(rule, annotations={}))
        if key not in self._evaluated:
            self._evaluated[key] = self._fire(engine, rule, snapshot)
        return self._evaluated[key]

    def _fire(self, engine: Engine, rule: Rule, snapshot: Snapshot) -> _Evaluated:
        def nothing(problem: str) -> _Evaluated:
            empty = AlertTable.of(rule.name)
            return _Evaluated(empty, empty, Window(snapshot.end, snapshot.end), problem)

        if (read := readings(rule.expr, snapshot.lookback)) is None:
            return nothing("how far back the expression reads cannot be told")
        held = self._history.metrics(snapshot)
        cut = sorted({name for each in read for name in snapshot.left_out if each.reads(name)})
        if cut and not (is_per_series(rule.expr) and snapshot.subject and held >= set(cut)):
            return nothing(f"the snapshot left out series of {some(cut, 2)}")
        if absent := dead_selectors(rule.expr, lambda s: _is_absent(s, held), {}):
            return nothing(f"the snapshot has no {some([s.partition('{')[0] for s in absent], 2)}")
        starts = [snapshot.read_from(each.metric or "") + each.back for each in read]
        first = max(starts, default=snapshot.start - RUN_UP) + rule.query_offset
        last = snapshot.end - max((each.ahead for each in read), default=0)
        settling = rule.hold + rule.keep_firing_for + 2 * rule.interval
        if last <= first + settling:
            return nothing(_too_short(first + settling - snapshot.start))
        exact = Window(max(first + settling, snapshot.first_sample), last)
        window = Window(max(first, snapshot.first_sample), last, closed=True)
        alerts = engine.fire(rule, window).alerts
        alerts = replace(alerts, end=np.minimum(alerts.end, last))
        known, run_up = alerts.start >= exact.start, max((r.back for r in read), default=0)
        return _Evaluated(
            alerts.take(known), alerts.take(~known), exact, None, run_up + rule.hold, bool(cut)
        )

    def _result(
        self, case: Case, judgement: Judgement, found: dict[str, list[_Evaluated]]
    ) -> CaseResult:
        incident = case.incident
        row = judgement.record.rows[incident.id]
        if (first := int(judgement.first_alert[row])) >= 0:
            at = int(judgement.alerts.start[first])
            after = describe_duration(abs(at - incident.start))
            when = f"fired {after} {'after' if at >= incident.start else 'before'} it began"
            return CaseResult(incident, "caught", when, at)
        is_charged = bool(judgement.incident_charged[row])
        lacks = [
            self._lack(incident, snapshot, found[snapshot.id], judgement, is_charged)
            for snapshot in self._snapshots
            if snapshot.holds(incident)
        ]
        if all(lacks):
            return CaseResult(incident, "not_enough_data", str(lacks[0]))
        if is_charged:
            return CaseResult(incident, "missed", "no alert of it belongs to the incident")
        return CaseResult(incident, "not_responsible", "it does not answer for the incident")

    def _lack(
        self,
        incident: Incident,
        snapshot: Snapshot,
        parts: Sequence[_Evaluated],
        judgement: Judgement,
        is_charged: bool,
    ) -> str | None:
        """Why silence in this snapshot proves nothing."""
        needed = incident.start - judgement.settings.lead
        for part in parts:
            if part.problem:
                return part.problem
            if part.partial and snapshot.subject != incident.labels:
                return "the snapshot holds some of its metrics only for another subject"
            short = max(part.window.start, snapshot.first_sample + part.run_up) - needed
            if short > 0:
                return _too_short(short)
            if part.window.end < min(incident.end or LATEST, incident.start + LONGEST):
                return "the snapshot ends before the incident does"
            if is_charged and (part.standing.end >= incident.start).any():
                return "it was already firing where the snapshot begins"
        return None

    def _absent(self, rules: Sequence[Rule], recordings: Sequence[Rule]) -> list[str]:
        def is_empty(selector: str) -> bool:
            name = selector.partition("{")[0]
            is_unknown = any(name in snapshot.left_out for snapshot in self._snapshots)
            return not (is_unknown or self._history.names("__name__", selector, 0))

        named = by_name(recordings, records=True)
        causes = [dead_selectors(rule.expr, is_empty, named) for rule in rules]
        return causes[0] if causes and all(causes) else []


def _is_absent(selector: str, held: Collection[str]) -> bool:
    name = selector.partition("{")[0]
    return bool(name) and name not in held


def _too_short(by: Millis) -> str:
    return f"the rule needs {describe_duration(by)} more history than the snapshot holds"


def folder_scorer(folder: SnapshotFolder, config: Config, now: Millis) -> Scorer:
    if config.scoring.infer == "auto":
        config = config.inferring(folder.index.inferred)
    return Scorer(config.model_copy(update={"retention": None}), folder.inputs(), now)

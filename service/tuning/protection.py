"""Which of a rule's firings a change must keep: all but habits, and those labelled noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alertscore.core.arrays import Flags
from alertscore.core.attribution.heuristics import USUAL_LOG_ERROR
from alertscore.core.attribution.subjects import (
    OTHER,
    SubjectLabelMap,
    Subjects,
    learn_kinds,
    vocabulary,
)
from alertscore.core.promql.editing import operands
from alertscore.core.promql.syntax import try_parse
from alertscore.core.record.events import Incident
from alertscore.core.replay.firing import combine, to_alerts
from alertscore.core.replay.keeping import meets
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.tables import NOISE, REAL, AlertTable
from alertscore.core.tuning.habits import Habit, Measured, could_have_habit, find_habits, is_noise
from alertscore.core.tuning.heuristics import LATE_LOG
from alertscore.core.tuning.signal import Signal
from alertscore.core.workloads import lasting_series
from alertscore.service.replay.results import RangeReplay
from alertscore.service.replay.run import Run
from alertscore.service.tuning.signals import Signals


@dataclass(frozen=True)
class Condition:
    """One alternative of a rule's `or`, or its whole expression, with the habits that it shows."""

    signal: Signal
    firings: Measured
    habits: Sequence[Habit]

    def alerts(self, rows: Flags) -> AlertTable:
        signal = self.signal
        label_sets = LabelSets(list(signal.labels), signal.rule.name)
        return to_alerts(signal.rule.name, label_sets, signal.firing.take(rows), signal.grid)


@dataclass(frozen=True)
class Protection:
    """For one rule. Its namesakes have their own."""

    run: Run
    rule: Rule  # as it is written
    recordings: Sequence[Rule]
    replayed: RangeReplay  # together with its namesakes
    uncaught: Sequence[Incident]

    @cached_property
    def signals(self) -> Signals:
        engine = self.run.require_engine("a change")
        return Signals(engine, self.rule, self.recordings, self.replayed.window, [])

    @cached_property
    def alerts(self) -> AlertTable:
        return self.signals.alerts(self.rule)

    @cached_property
    def evidence(self) -> AlertTable:
        """The firings that belong to an incident, or may."""
        judgement = self.replayed.judgement
        belongs = judgement.alert_outcome <= AlertOutcome.COLLATERAL
        is_evidence = meets(self.alerts, judgement.alerts.take(belongs)) & ~self._said(NOISE)
        return self.alerts.take(is_evidence | self._said(REAL) | self._near_incidents())

    @cached_property
    def is_protected(self) -> Flags:
        """For each of `alerts`: whether it is evidence, or unknown."""
        alerts = self.alerts
        in_habit = np.zeros(len(alerts), dtype=bool)
        outside = np.zeros(len(alerts), dtype=bool)
        if self.may_have_habit:
            for text in alternatives(self.rule.expr):
                condition = self.condition(text)
                noise = is_noise(condition.firings, condition.habits)
                in_habit |= meets(alerts, condition.alerts(noise))
                outside |= meets(alerts, condition.alerts(~noise))
        removable = (in_habit & ~outside) | self._said(NOISE)
        return ~removable | meets(alerts, self.evidence)

    @property
    def protected(self) -> AlertTable:
        return self.alerts.take(self.is_protected)

    @property
    def may_have_habit(self) -> bool:
        series = lasting_series(self.alerts.label_sets.labels)[self.alerts.series]
        return could_have_habit(series, self.alerts.start)

    def condition(self, expr: str) -> Condition:
        """Measure the firings that this expression would give the rule, and find their habits."""
        signal = self.signals.signal(expr)
        grid, firing = signal.grid, signal.firing
        labels = LabelSets(list(signal.labels), self.rule.name)
        # In the order of `firing`, which a table of alerts would not keep.
        start, end = grid.time(firing.first), grid.time(firing.after)
        table = AlertTable.build(self.rule.name, labels, firing.series, start, end)
        in_order = replace(table, series=firing.series, start=start, end=end)
        is_evidence = meets(in_order, self.evidence)
        is_said_noise = meets(in_order, self.alerts.take(self._said(NOISE))) & ~is_evidence
        firings = signal.measure(is_evidence, is_said_noise)
        return Condition(signal, firings, find_habits(firings))

    def concerns(self, incident: Incident, label_sets: LabelSets) -> Flags:
        """Which of these series are about an incident's subject, or about no other."""
        ignored = self.replayed.judgement.settings.ignore_labels
        subjects = Subjects([incident.labels], self._kinds, ignored)
        relations = [subjects.relations(labels)[0] for labels in label_sets.labels]
        return np.array([relation != OTHER for relation in relations], dtype=bool)

    @cached_property
    def _kinds(self) -> SubjectLabelMap:
        """Which labels name subjects. Series that never fired show that too."""
        watched = list(self.alerts.label_sets.labels)
        if self.may_have_habit:
            for text in alternatives(self.rule.expr):
                watched += self.signals.signal(text).labels
        scorer = self.run.scorer
        logged = vocabulary(scorer.inputs.record.incidents.label_sets)
        return scorer.context.kinds | learn_kinds(logged, vocabulary(LabelSets(watched)))

    def _said(self, verdict: int) -> Flags:
        """Which alerts the user gave this verdict, when they fired live."""
        live = self.run.scorer.inputs.alerts_of(self.rule.name)
        return meets(self.alerts, live.take(live.verdict == verdict))

    def _near_incidents(self) -> Flags:
        """Which alerts may belong to an incident on their subject, though no link says so.

        They are those near one that nothing caught, since logs are late, and those that began with
        one and keep no schedule, since a chatty rule can be right too.
        """
        alerts, judgement = self.alerts, self.replayed.judgement
        is_routine = np.zeros(len(alerts), dtype=bool)
        if judgement.attribution:
            routine = judgement.alerts.take(judgement.attribution.role == Role.ROUTINE)
            is_routine = meets(alerts, routine)
        uncaught = {incident.id for incident in self.uncaught}
        near = np.zeros(len(alerts), dtype=bool)
        for incident in judgement.record.incidents.events:
            if incident.id in uncaught:
                end = incident.end or incident.start
                in_time = (alerts.end >= incident.start - LATE_LOG) & (
                    alerts.start <= end + LATE_LOG
                )
            else:
                onset = alerts.start - self.rule.hold
                in_time = (np.abs(onset - incident.start) <= USUAL_LOG_ERROR) & ~is_routine
                in_time &= alerts.end > incident.start
            if in_time.any():
                near |= in_time & self.concerns(incident, alerts.label_sets)[alerts.series]
        return near & ~self._said(NOISE)


def protected_alerts(protections: Sequence[Protection]) -> AlertTable:
    """What the rules of one name must keep, all together."""
    return combine(protections[0].rule.name, [each.protected for each in protections])


def alternatives(expr: str) -> list[str]:
    """The sides of a rule's `or`, each of which may have habits of its own."""
    parts = operands(expr, "or")
    return parts if all(try_parse(part) for part in parts) else [expr.strip()]

"""Which of a rule's firings a change must keep: all but habits, and those labelled noise."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Ints
from alertscore.core.drills.heuristics import BLIP
from alertscore.core.firing.overlap import NEVER, meets
from alertscore.core.firing.states import Stretches, combine, to_alerts
from alertscore.core.inference.heuristics import LATE_LOG, USUAL_LOG_ERROR
from alertscore.core.inference.inferred import inference_of
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.rewrite import branches_of
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.answers import about_finding, said
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import is_critical
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome, Role
from alertscore.core.scoring.subjects import (
    OTHER,
    SubjectLabelMap,
    Subjects,
    learn_label_map,
    vocabulary,
)
from alertscore.core.scoring.tables import NOISE, REAL, AlertTable
from alertscore.core.search.branches import Branch, measure
from alertscore.core.search.edits import Edit
from alertscore.core.search.habits import (
    Habit,
    as_failures,
    could_have_habit,
    find_habits,
    is_noise,
)
from alertscore.core.search.sweep import Trial
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.result import RangeReplay
from alertscore.service.replay.run import Run
from alertscore.service.search.signal import FetchedSignal


class Protection(Struct, frozen=True, dict=True):
    """Works out which firings of one rule a change must keep.

    There is one for each rule, also where several rules share an alert name.
    """

    run: Run
    rule: Rule  # as it is written
    rule_set: Sequence[Rule]
    replayed: RangeReplay  # together with its namesakes
    uncaught: Sequence[Incident]
    fetched: FetchedSignal | None = None  # a signal at hand, which is used if it is this rule's

    @cached_property
    def recordings(self) -> list[Rule]:
        return [rule for rule in self.rule_set if rule.records]

    @cached_property
    def alerts(self) -> AlertTable:
        engine = self.run.require_engine("a change")
        return engine.fire(prepare(engine, self.rule, self.recordings), self.replayed.window).alerts

    @cached_property
    def signal(self) -> FetchedSignal:
        """The rule's signal, limited to the series that fire, since those are usually few."""
        if self.fetched and self.fetched.rule == self.rule:
            return self.fetched
        return self.signal_of(self.alerts.firing_series())

    def signal_of(self, only: Sequence[Labels] | None) -> FetchedSignal:
        engine, window = self.run.require_engine("a change"), self.replayed.window
        return FetchedSignal(engine, self.rule, self.recordings, window, [], only)

    def attempt(self, edit: Edit, signal: FetchedSignal | None = None) -> Trial:
        alerts = edit.alerts(signal or self.signal)
        return Trial(edit, alerts, self.replayed.expectations, self.replayed.window)

    @cached_property
    def real(self) -> AlertTable:
        """The firings that belong to an incident, or that the user called real."""
        judgement = self.replayed.judgement
        belongs = judgement.alert_outcome <= AlertOutcome.COLLATERAL
        # In a long log, some incident on another subject overlaps a habit by chance. So such a
        # firing is not called real, though it is still protected unless it is part of the habit.
        if inferred := judgement.attribution:
            belongs &= inferred.role != Role.BLAST_RADIUS
        is_real = meets(self.alerts, judgement.alerts.take(belongs)) & ~self._said_noise
        return self.alerts.take(is_real | self._labelled(REAL))

    @cached_property
    def is_protected(self) -> Flags:
        """Flag the `alerts` that must be kept: all but harmless habits and labelled noise."""
        if not could_have_habit(self.alerts.start):
            return ~self._said_noise
        return self.must_keep([branch.habits for branch in self.branches])

    @property
    def protected(self) -> AlertTable:
        return self.alerts.take(self.is_protected)

    def must_keep(self, habits: Sequence[Sequence[Habit]]) -> Flags:
        """Flag the `alerts` that must be kept, if the rule's branches have these habits."""
        alerts = self.alerts
        inside, outside = np.zeros((2, len(alerts)), dtype=bool)
        for branch, of_branch in zip(self.branches, habits, strict=True):
            noise = is_noise(branch.firings, of_branch)
            inside |= meets(alerts, self._as_alerts(branch.firing.take(noise)))
            outside |= meets(alerts, self._as_alerts(branch.firing.take(~noise)))
        removable = (inside & ~outside) | self._said_noise
        return ~removable | meets(alerts, self.real)

    @cached_property
    def branches(self) -> list[Branch]:
        """Each branch of the rule's `or`, with its habits."""
        return [self._with_habits(branch) for branch in self._measured]

    @cached_property
    def reports_failure(self) -> bool:
        """Whether the rule is critical or tests a state, so no lasting breach is harmless."""
        others = [rule.labels for rule in self.rule_set if not rule.records]
        is_state = any(branch.is_state for branch in self._measured)
        return is_state or is_critical(self.rule.labels, others)

    @cached_property
    def watched(self) -> list[Labels]:
        """Every series that the rule reads, as its alerts would carry them."""
        return list({label_key(each): each for b in self._measured for each in b.watched}.values())

    def is_rejected(self, finding: str) -> bool:
        """Whether the user said that this finding is wrong for the rule."""
        answers = self.run.scorer.inputs.answers.get(self.rule.name, {})
        return said(answers, about_finding(finding)) is False

    def concerns(self, incident: Incident, series: Sequence[Labels]) -> Flags:
        """Flag the series that are on an incident's subject, or not known to be on another."""
        ignored = self.replayed.judgement.settings.ignore_labels
        subjects = Subjects([incident.labels], self._label_map, ignored)
        relations = [subjects.relations(labels)[0] for labels in series]
        return np.array([relation != OTHER for relation in relations], dtype=bool)

    @cached_property
    def _measured(self) -> list[Branch]:
        rule, branches = self.rule, []
        for expr in [rule.expr.strip()] if rule.grafana else branches_of(rule.expr):
            threshold = main_threshold(expr)
            if rule.value_limits or not (threshold and threshold.value_expr):
                threshold = None
            sample = self.signal.value_sample(expr, threshold)
            branches.append(measure(expr, self.signal, sample, threshold))
        return branches

    def _with_habits(self, branch: Branch) -> Branch:
        grid, firing = self.signal.grid, branch.firing
        # In the order of `firing`, which a table of alerts would not keep.
        start, end = grid.time(firing.first), grid.time(firing.after)
        alerts = replace(self._as_alerts(firing), series=firing.series, start=start, end=end)
        is_real = branch.firings.is_real | meets(alerts, self.real)
        firings = replace(
            branch.firings,
            is_real=is_real,
            is_said_noise=meets(alerts, self.alerts.take(self._said_noise)) & ~is_real,
            nearness=self._nearness(alerts, branch.firings.onset),
        )
        habits = find_habits(firings, self.replayed.window, self.run.scorer.config.zone)
        if self.reports_failure:
            is_brief = firings.length <= self.rule.hold + BLIP
            habits = as_failures(habits, is_brief | firings.is_said_noise)
        if self.is_rejected("routine"):
            habits = [habit for habit in habits if not habit.period]
        return replace(branch, firings=firings, habits=[] if self.is_rejected("noisy") else habits)

    def _as_alerts(self, firing: Stretches) -> AlertTable:
        return to_alerts(self.rule.name, self.signal.label_sets, firing, self.signal.grid)

    @cached_property
    def _label_map(self) -> SubjectLabelMap:
        """Which labels name subjects, learned also from series that never fired."""
        scorer = self.run.scorer
        logged = vocabulary(scorer.inputs.record.incidents.label_sets)
        return scorer.inference.context.label_map | learn_label_map(
            logged, vocabulary(LabelSets(self.watched))
        )

    @cached_property
    def _said_noise(self) -> Flags:
        """Flag the `alerts` that the user called noise: one by one, or by confirming a finding."""
        judgement = self.replayed.judgement
        inferred = inference_of(judgement)
        if inferred is None:
            return self._labelled(NOISE)
        confirmed = inferred.by_user & (judgement.alert_outcome == AlertOutcome.FALSE)
        is_confirmed = meets(self.alerts, judgement.alerts.take(confirmed))
        if is_confirmed.any():
            # The user was asked about the alerts that fired live, and may have logged late.
            is_confirmed &= meets(self.alerts, self.run.scorer.inputs.alerts_of(self.rule.name))
            is_confirmed &= self._nearness(self.alerts, self.alerts.start - self.rule.hold) == 0
        return self._labelled(NOISE) | is_confirmed

    def _labelled(self, verdict: int) -> Flags:
        """Flag the `alerts` to which the user gave this verdict when they fired live."""
        live = self.run.scorer.inputs.alerts_of(self.rule.name)
        return meets(self.alerts, live.take(live.verdict == verdict))

    def _nearness(self, alerts: AlertTable, onset: Ints) -> Ints:
        """Measure how near each alert is to an incident on its subject, or give 0 if near none.

        The measure is the width of the window around the incident that just holds the alert. The
        smaller it is, the less likely the alert is there by chance.
        An alert counts as near an incident that it began with, since a noisy rule can be right too,
        and within `LATE_LOG` of one that nothing caught, since incidents are often logged late.
        """
        uncaught = {incident.id for incident in self.uncaught}
        nearness = np.full(len(alerts), NEVER)
        for incident in self.replayed.judgement.record.incidents.events:
            end = incident.end or incident.start
            began_with = (np.abs(onset - incident.start) <= USUAL_LOG_ERROR) & (
                alerts.end > incident.start
            )
            to_incident = np.where(began_with, 2 * USUAL_LOG_ERROR, NEVER)
            if incident.id in uncaught:
                gap = np.maximum(np.maximum(incident.start - alerts.end, onset - end), 0)
                as_near = 2 * gap + end - incident.start + alerts.end - onset
                to_incident = np.minimum(to_incident, np.where(gap <= LATE_LOG, as_near, NEVER))
            rows = np.flatnonzero(to_incident < nearness)
            if len(rows):
                rows = rows[self.concerns(incident, [alerts.labels(row) for row in rows.tolist()])]
                nearness[rows] = to_incident[rows]
        return np.where(nearness < NEVER, nearness, 0)


def protected_alerts(protections: Sequence[Protection]) -> AlertTable:
    """The alerts that a change must keep, for all the rules of one name together."""
    return combine(protections[0].rule.name, [protection.protected for protection in protections])

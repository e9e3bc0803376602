"""Chooses a rule's finding, with or without inference: the first in `_TABLE` that applies."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.inference import heuristics, schedules
from alertscore.core.inference.inferred import Inferred, inference_of
from alertscore.core.labels import subject_label
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Score, Window
from alertscore.core.scoring.figures import EventMatrix
from alertscore.core.scoring.findings import Finding, Kind, next_step
from alertscore.core.scoring.matching import AlertOutcome, Judgement, Role
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import describe_duration
from alertscore.core.wording import counted, some
from alertscore.core.workloads import workload_name

if TYPE_CHECKING:
    from alertscore.core.inference.duplicates import Duplicate

_MAX_SERIES = 50  # with more, a finding does not look for a main subject
_RIGHT = (AlertOutcome.HIT, AlertOutcome.REPEAT, AlertOutcome.COLLATERAL)


class _Facts(Struct, frozen=True, dict=True):
    """What is known of one rule in one window."""

    judgement: Judgement
    score: Score
    window: Window
    rules: Sequence[Rule]
    duplicate: "Duplicate | None"
    inferred: Inferred | None

    @cached_property
    def under_way(self) -> Flags:
        """Which alerts fired at some time in the window."""
        judgement, window = self.judgement, self.window
        return (judgement.alert_end > window.start) & (judgement.alerts.start <= window.end)

    def rows_with(self, *outcomes: AlertOutcome) -> Ints:
        """The alerts that start in the window and have one of these outcomes."""
        rows = self.window.rows(self.judgement.alerts.start)
        wanted = np.isin(self.judgement.alert_outcome[rows], outcomes)
        return ints(np.flatnonzero(wanted) + rows.start)

    def fault(self, kind: Kind, summary: str) -> Finding:
        return Finding(kind, summary, next_step(kind, self.rules))


def diagnose(
    judgement: Judgement,
    score: Score,
    window: Window,
    rules: Sequence[Rule] = (),
    duplicate: "Duplicate | None" = None,
) -> Finding:
    """The first finding that holds, and that the user has not rejected."""
    inferred = inference_of(judgement)
    rules = inferred.rule_context.rules if inferred else rules
    facts = _Facts(judgement, score, window, rules, duplicate, inferred)
    for test in _TABLE:
        finding = test(facts)
        if finding is None:
            continue
        if inferred is None:
            return finding
        answer = inferred.rule_context.says(finding.kind)
        if answer is not False:
            return replace(finding, inferred=answer is None)
    return _without_fault(facts)


def dead_finding(evidence: RuleEvidence) -> Finding:
    summary = f"It cannot fire: nothing in all the history matches {some(evidence.dead, 2)}."
    step = evidence.nearest or "Add the exporter, or delete the rule."
    return Finding("dead", summary, step, inferred=True)


def _dead(facts: _Facts) -> Finding | None:
    evidence = facts.inferred.rule_context.current_evidence if facts.inferred else None
    if evidence and evidence.dead and not facts.under_way.any():
        return dead_finding(evidence)
    return None


def _duplicate(facts: _Facts) -> Finding | None:
    if not (facts.inferred and facts.duplicate and facts.score.alerts):
        return None
    # Two rules that one nightly job sets off have a clock in common, and nothing else.
    if (facts.inferred.period > 0).mean() > heuristics.MAJORITY:
        return None
    occasions = counted(facts.duplicate.occasions, "occasion")
    summary = f"It has only ever repeated {facts.duplicate.of}, on {occasions}."
    return Finding(
        "duplicate",
        summary,
        "Delete it, unless it is the only rule that notices a simulated failure.",
    )


def _reminder(facts: _Facts) -> Finding | None:
    if facts.inferred and (facts.under_way & (facts.inferred.role == Role.REMINDER)).any():
        summary = "It is a countdown that fires until someone acts, so its alerts are not scored."
        if facts.inferred.rule_context.is_heartbeat:
            summary = "It is a heartbeat that should always fire, so its alerts are not scored."
        return Finding("reminder", summary, "Leave it alone.")
    return None


def _stuck(facts: _Facts) -> Finding | None:
    score, inferred = facts.score, facts.inferred
    if inferred is None:
        repeats = score.time.fp / score.repage  # the messages that its false firing sends again
        if repeats < heuristics.FEWEST_FOR_PATTERN or repeats <= score.events.fp:
            return None
        length = describe_duration(score.time.fp)
        return facts.fault("stuck", f"It fired for {length} with nothing wrong.")
    rows = np.flatnonzero(inferred.stuck & facts.under_way)
    if not len(rows):
        return None
    length = describe_duration(inferred.flap_groups.firing[rows].max())
    where = _where(facts.judgement.alerts, rows)
    why = " with no incident on record"
    if (inferred.incident[rows] >= 0).any():
        why = ", long after its incident was over"
    summary = f"It fired for {length}{where}{why}."
    return Finding("stuck", summary, "Fix the cause, or delete the rule.")


def _routine(facts: _Facts) -> Finding | None:
    inferred = facts.inferred
    if inferred is None:
        return None
    false = facts.rows_with(AlertOutcome.FALSE)
    rows = false[inferred.period[false] > 0]
    if len(rows) <= heuristics.MAJORITY * len(false):
        return None
    typical = inferred.typical_of(rows)
    start, period = int(inferred.flap_groups.start[typical]), int(inferred.period[typical])
    when = schedules.describe(start, period, inferred.context.zone)
    alarms = counted(len(false), "false alarm")
    summary = f"{len(rows)} of its {alarms} follow a schedule, such as {when}."
    return Finding("routine", summary, "Exclude those hours, in the rule or with a mute interval.")


def _noisy(facts: _Facts) -> Finding | None:
    events = facts.score.events
    if events.fp < max(heuristics.FEWEST_FOR_PATTERN, events.tp):
        return None
    where = _where(facts.judgement.alerts, facts.rows_with(AlertOutcome.FALSE))
    return facts.fault(
        "noisy",
        f"It raised {events.fp} false alarms{where}, and caught {counted(events.tp, 'incident')}.",
    )


def _flapping(facts: _Facts) -> Finding | None:
    judgement = facts.judgement
    rows = facts.rows_with(AlertOutcome.HIT, AlertOutcome.REPEAT)
    alerts = judgement.alerts
    incident_and_series = judgement.alert_incident[rows] * len(alerts.label_sets)
    incident_and_series += alerts.series[rows]
    most = np.unique(incident_and_series, return_counts=True)[1].max(initial=0)
    if most < heuristics.FLAPS:
        return None
    return facts.fault("flapping", f"One series fired {most} times in one incident.")


def is_blind(events: EventMatrix) -> bool:
    return events.fn >= max(heuristics.FEWEST_MISSES, events.tp)


def _blind(facts: _Facts) -> Finding | None:
    events, assumed = facts.score.events, facts.score.assumed_fn
    if not is_blind(events):
        return None
    of_them = f", {assumed} of them by inference" if assumed else ""
    return facts.fault("blind", f"It missed {events.fn} of {events.incidents} incidents{of_them}.")


_TABLE: Sequence[Callable[[_Facts], Finding | None]] = (
    _dead,
    _duplicate,
    _reminder,
    _stuck,
    _routine,
    _noisy,
    _flapping,
    _blind,
)


def _without_fault(facts: _Facts) -> Finding:
    """Return the finding for a rule with no fault: healthy, quiet or too little evidence."""
    score, inferred = facts.score, facts.inferred
    events, outcomes = score.events, score.outcomes
    if inferred is None:
        return _by_counts_alone(score)
    has_fired = score.alerts > outcomes[AlertOutcome.LEFT_OUT]
    is_counted = facts.judgement.alert_outcome != AlertOutcome.LEFT_OUT
    if not has_fired and (facts.under_way & is_counted).any():
        summary = "Its only alerts began before this window."
        return Finding("too little evidence", summary, "Try a longer window.")
    if not has_fired and events.fn:
        summary = f"It never fired, and may have missed {counted(events.fn, 'incident')}."
        return Finding(
            "too little evidence",
            summary,
            "On each incident's page, say whether this rule should have caught it.",
        )
    if not has_fired:
        return Finding(
            "quiet", "It did not fire, and no incident called for it.", "Leave it alone."
        )
    if inferred.context.quiet_share < heuristics.FEWEST_QUIET_SHARE:
        summary = "Incidents fill most of the history, so a catch cannot be told from chance."
        return Finding("too little evidence", summary, "Wait for some quiet time.")
    # It would be noisy if the answer to its open questions were no.
    may_be_noisy = events.fp + score.unreviewed >= max(heuristics.FEWEST_FOR_PATTERN, events.tp)
    may_be_noisy &= inferred.rule_context.says("noisy") is not False
    if not events.sees_misses or (score.unreviewed and may_be_noisy):
        summary = "No incident is recorded, so misses cannot be counted."
        if score.unreviewed:
            summary = f"Alerts that nobody has judged: {score.unreviewed} of {score.alerts}."
        return Finding("too little evidence", summary, "Answer the questions, or record incidents.")

    right = sum(outcomes[outcome] for outcome in _RIGHT)
    if events.fp > right:
        summary = (
            f"It raised {counted(events.fp, 'false alarm')}, and caught "
            f"{counted(events.tp, 'incident')}."
        )
        step = "Try a longer window."
        if inferred.rule_context.says("noisy") is False:
            step = "You said that it is not noisy; check the verdicts on its alerts."
        return Finding("too little evidence", summary, step)
    if not right:
        summary = f"Nobody has judged its {counted(score.unreviewed + score.pending, 'alert')}."
        return Finding("too little evidence", summary, "Label its alerts as real or noise.")

    parts = []
    if events.incidents:
        parts.append(f"caught {events.tp} of {events.incidents}")
    if side_effects := outcomes[AlertOutcome.COLLATERAL]:
        parts.append(f"side effects of incidents: {side_effects}")
    if questions := score.unreviewed + score.pending:
        parts.append(f"open questions: {questions}")
    if events.fp or not score.unreviewed:
        parts.append(f"false alarms: {events.fp or 'none'}")
    return Finding("healthy", "; ".join(parts).capitalize() + ".", "Leave it alone.")


def _by_counts_alone(score: Score) -> Finding:
    """Return the finding for a rule with no fault when inference is off.

    Nothing has then ruled out chance or a dead selector, so "healthy" needs more catches.
    """
    events = score.events
    if score.unreviewed:
        summary = f"{score.unreviewed} of its {score.alerts} alerts have no verdict."
        return Finding("too little evidence", summary, "Label them, or record incidents.")
    if not events.sees_misses:
        summary = "No incident is recorded, so misses cannot be counted."
        return Finding("too little evidence", summary, "Record incidents, or connect a monitor.")
    summary = f"Caught {events.tp} of {events.incidents}; false alarms: {events.fp}."
    if events.tp < heuristics.FEWEST_FOR_PATTERN:
        return Finding("too little evidence", summary, "Wait, or try a longer window.")
    return Finding("healthy", summary, "Leave it alone.")


def _where(alerts: AlertTable, rows: Ints) -> str:
    """Return a phrase such as " on nas" if most of these alerts share a subject, or else ""."""
    series, times = np.unique(alerts.series[rows], return_counts=True)
    if len(series) > _MAX_SERIES:
        return ""
    label_sets = [alerts.label_sets.labels[number] for number in series.tolist()]
    name = subject_label(label_sets[0])
    counts = Counter[str]()
    for labels, count in zip(label_sets, times.tolist(), strict=True):
        counts[workload_name(name, labels.get(name, ""))] += count
    ((subject, most),) = counts.most_common(1)
    if not subject or most < heuristics.MAIN_SUBJECT_SHARE * len(rows):
        return ""
    return f" on {subject}" if most == len(rows) else f", {most} of them on {subject}"

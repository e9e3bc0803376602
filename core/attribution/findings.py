"""The finding for a rule whose alerts have their roles."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from alertscore.core.arrays import Ints
from alertscore.core.attribution import routine
from alertscore.core.attribution.duplicates import Duplicate
from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.suggestions import SUBJECT_LABELS, lasting_name
from alertscore.core.scoring.calendar import wall_clock
from alertscore.core.scoring.findings import Finding, Kind, next_step
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Score, Window
from alertscore.core.times import DAY, describe_duration
from alertscore.core.wording import counted, some

_FLAPS = 4
_MAX_SERIES = 50  # beyond which no one of them is looked for


def diagnose_inferred(
    judgement: Judgement,
    inferred: Inferred,
    score: Score,
    window: Window,
    duplicate: Duplicate | None,
) -> Finding:
    """The first that holds, and that the user has not rejected."""
    for finding in _findings(judgement, inferred, score, window, duplicate):
        if (word := inferred.knowledge.says(finding.kind)) is not False:
            return replace(finding, inferred=word is None)
    return _sound(inferred, score)


def _findings(
    judgement: Judgement,
    inferred: Inferred,
    score: Score,
    window: Window,
    duplicate: Duplicate | None,
) -> Iterator[Finding]:
    events, knowledge, alerts = score.events, inferred.knowledge, judgement.alerts
    rows, outcome = window.rows(alerts.start), judgement.alert_outcome
    under_way = (judgement.alert_end > window.start) & (alerts.start <= window.end)

    def fault(kind: Kind, summary: str) -> Finding:
        return Finding(kind, summary, next_step(kind, knowledge.rules))

    if (evidence := knowledge.current_evidence) and evidence.dead and not under_way.any():
        summary = f"It cannot fire: nothing in all the history matches {some(evidence.dead, 2)}."
        yield Finding("dead", summary, evidence.nearest or "Add the exporter, or delete the rule.")
    # Two rules that one nightly job sets off have a clock in common, and nothing else.
    if duplicate and score.alerts and 2 * np.count_nonzero(inferred.period) <= len(alerts):
        summary = (
            f"Only ever repeats {duplicate.of}, on {counted(duplicate.occasions, 'occasion')}."
        )
        yield Finding("duplicate", summary, "Delete it.")
    if (under_way & (inferred.role == Role.REMINDER)).any():
        summary = "A countdown that stands until someone acts, so its alerts are not scored."
        yield Finding("reminder", summary, "Leave it alone.")
    if (stuck := inferred.stuck & under_way).any():
        length = describe_duration(inferred.spells.firing[stuck].max())
        where = _where(alerts, np.flatnonzero(stuck))
        summary = f"Fired for {length}{where} with no incident on record."
        yield Finding("stuck", summary, "Clear the cause, or delete it.")
    false = np.flatnonzero(outcome[rows] == AlertOutcome.FALSE) + rows.start
    by_the_clock = false[inferred.period[false] > 0]
    if 2 * len(by_the_clock) > len(false):
        yield _routine(inferred, by_the_clock, len(false))
    if events.fp >= max(3, events.tp):
        where = _where(alerts, false)
        yield fault("noisy", f"{events.fp} false alarms{where}, against {events.tp} caught.")
    own = np.flatnonzero(outcome[rows] <= AlertOutcome.REPEAT) + rows.start
    turns = judgement.alert_incident[own] * len(alerts.label_sets) + alerts.series[own]
    if len(own) >= _FLAPS and (most := np.unique(turns, return_counts=True)[1].max()) >= _FLAPS:
        yield fault("flapping", f"One series fired {most} times in one incident.")
    if events.fn >= max(2, events.tp):
        assumed = f", {score.assumed_fn} of them assumed" if score.assumed_fn else ""
        yield fault("blind", f"Missed {events.fn} of {events.tp + events.fn} incidents{assumed}.")


def _routine(inferred: Inferred, rows: Ints, false: int) -> Finding:
    zone, start = inferred.context.zone, inferred.spells.start[rows]
    time_of_day = wall_clock(start, zone) % DAY
    typical = np.argsort(time_of_day)[len(rows) // 2]
    when = routine.describe(int(start[typical]), int(inferred.period[rows[typical]]), zone)
    summary = f"{len(rows)} of its {counted(false, 'false alarm')} keep a schedule, such as {when}."
    return Finding("routine", summary, "Exclude those hours, in the rule or with a mute interval.")


def _where(alerts: AlertTable, rows: Ints) -> str:
    """The one subject that most of them are on, if there is one."""
    series, times = np.unique(alerts.series[rows], return_counts=True)
    if len(series) > _MAX_SERIES:
        return ""
    labels = [alerts.label_sets.labels[number] for number in series.tolist()]
    name = next((name for name in SUBJECT_LABELS if name in labels[0]), "")
    counts = Counter[str]()
    for own, count in zip(labels, times.tolist(), strict=True):
        counts[lasting_name(name, own.get(name, ""))] += count
    ((value, most),) = counts.most_common(1)
    if not value or 3 * most < 2 * len(rows):
        return ""
    return f" on {value}" if most == len(rows) else f", {most} of them on {value}"


def _sound(inferred: Inferred, score: Score) -> Finding:
    events, outcomes = score.events, score.outcomes
    fired, open_ = score.alerts - outcomes[AlertOutcome.LEFT_OUT], outcomes[AlertOutcome.UNREVIEWED]
    if not fired and events.fn:
        summary = f"Never fired, and may have missed {counted(events.fn, 'incident')}."
        return Finding("too little evidence", summary, "Say whether it should have fired.")
    if not fired:
        return Finding("quiet", "Did not fire, and no incident called for it.", "Leave it alone.")
    if not events.sees_misses or (open_ and not inferred.rare):
        summary = f"Alerts that nobody has judged: {open_} of {score.alerts}."
        summary = summary if open_ else "With no incident recorded, a miss cannot show."
        return Finding("too little evidence", summary, "Answer the questions, or record incidents.")
    parts = {
        "Caught": f"{events.tp} of {events.tp + events.fn}" if events.tp + events.fn else "",
        "side effects of incidents:": outcomes[AlertOutcome.COLLATERAL],
        "open questions:": open_ + outcomes[AlertOutcome.PENDING],
        "false alarms:": events.fp or ("" if open_ else "none"),
    }
    summary = "; ".join(f"{name} {value}" for name, value in parts.items() if value)
    return Finding("healthy", f"{summary[0].upper()}{summary[1:]}.", "Leave it alone.")

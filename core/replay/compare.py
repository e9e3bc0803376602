"""What changes between two versions of a rule judged on the same history."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.labels import LabelKey, comparable, label_key, without
from alertscore.core.record.events import Incident
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.figures import Interval, f_terms
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.windows import Window, count

Conclusion = Literal["better", "worse", "same", "too little evidence"]


@dataclass(frozen=True, slots=True)
class Comparison:
    gained: list[Incident]
    lost: list[Incident]
    false_removed: list[int]  # rows of the old rule's alerts
    false_added: list[int]  # rows of the new rule's
    f1_change: float | None
    f1_interval: Interval | None
    conclusion: Conclusion


def compare(old: Judgement, new: Judgement, window: Window) -> Comparison:
    before, after = _caught(old, window), _caught(new, window)
    gained = [incident for key, incident in after.items() if key not in before]
    lost = [incident for key, incident in before.items() if key not in after]
    removed, added = _unpaired(_false_alarms(old, window), _false_alarms(new, window))

    was, now = count(old, window).events, count(new, window).events
    change = None if was.f1 is None or now.f1 is None else now.f1 - was.f1
    blocks = [
        [n for m in (count(old, part).events, count(new, part).events) for n in (m.tp, m.fp, m.fn)]
        for part in bootstrap.time_blocks(window)
    ]
    interval = None if change is None else bootstrap.interval(blocks, _f1_change)
    conclusion: Conclusion = "too little evidence"
    if not (gained or lost or removed or added) and was == now and change is not None:
        conclusion = "same"
    elif (
        interval
        and now.tp + now.fn >= bootstrap.MIN_INCIDENTS
        and (interval[0] > 0 or interval[1] < 0)
    ):
        conclusion = "better" if interval[0] > 0 else "worse"
    return Comparison(gained, lost, removed, added, change, interval, conclusion)


def _f1_change(sums: Floats) -> Floats:
    f1 = np.divide(*f_terms(sums[0::3], sums[1::3], sums[2::3]))
    return np.asarray(f1[1] - f1[0])


def _caught(judgement: Judgement, window: Window) -> dict[str, Incident]:
    caught = judgement.incident_outcome == IncidentOutcome.CAUGHT
    if judgement.attribution:  # also those that the rule did not answer for until now
        caught |= judgement.first_alert >= 0
    rows = np.flatnonzero(caught & window.holds(judgement.incident_start))
    return {incident.id: incident for incident in map(judgement.incident, rows.tolist())}


_Spans = dict[LabelKey, list[tuple[int, int, int]]]


def _false_alarms(judgement: Judgement, window: Window) -> _Spans:
    alerts, spans = judgement.alerts, _Spans()
    false = (judgement.alert_outcome == AlertOutcome.FALSE) & window.holds(alerts.start)
    for row in np.flatnonzero(false).tolist():
        key = label_key(without(comparable(alerts.labels(row)), judgement.settings.ignore_labels))
        spans.setdefault(key, []).append(
            (int(alerts.start[row]), int(judgement.alert_end[row]), row)
        )
    return spans


def _unpaired(old: _Spans, new: _Spans) -> tuple[list[int], list[int]]:
    """Overlapping false alarms pair off one to one, so the rest add up to the change in FP."""
    removed: list[int] = []
    added: list[int] = []
    for key in old.keys() | new.keys():
        ones, others = old.get(key, [])[::-1], new.get(key, [])[::-1]
        while ones and others:
            if ones[-1][1] < others[-1][0]:
                removed.append(ones.pop()[2])
            elif others[-1][1] < ones[-1][0]:
                added.append(others.pop()[2])
            else:
                del ones[-1], others[-1]
        removed += [row for _, _, row in ones]
        added += [row for _, _, row in others]
    return sorted(removed), sorted(added)

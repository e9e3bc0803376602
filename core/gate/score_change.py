"""How the scores of two versions of a rule differ, and whether chance explains that."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.labels import LabelKey, comparable, label_key, without
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.counts import Window, count
from alertscore.core.scoring.figures import Interval, f_terms
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.times import Millis

Conclusion = Literal["better", "worse", "same", "too little evidence"]


class ScoreChange(Struct, frozen=True):
    false_removed: list[int]  # rows of the old rule's alerts
    false_added: list[int]  # rows of the new rule's
    f1_change: float | None
    f1_interval: Interval | None
    conclusion: Conclusion


class _FalseAlarm(NamedTuple):
    start: Millis
    end: Millis
    row: int


_BySeries = dict[LabelKey, list[_FalseAlarm]]


def score_change(old: Judgement, new: Judgement, window: Window, same_catches: bool) -> ScoreChange:
    """Pair off the two versions' false alarms, and put an interval on the change in F1."""
    removed, added = _unpaired(_false_alarms(old, window), _false_alarms(new, window))
    before, after = count(old, window).events, count(new, window).events
    if before.f1 is None or after.f1 is None:
        return ScoreChange(removed, added, None, None, "too little evidence")

    blocks = [_cells(old, part) + _cells(new, part) for part in bootstrap.time_blocks(window)]
    interval = bootstrap.interval(blocks, _f1_change)
    has_enough_incidents = after.incidents >= bootstrap.MIN_INCIDENTS
    conclusion: Conclusion = "too little evidence"
    if same_catches and not removed and not added and before == after:
        conclusion = "same"
    elif interval and has_enough_incidents and interval[0] > 0:
        conclusion = "better"
    elif interval and has_enough_incidents and interval[1] < 0:
        conclusion = "worse"
    return ScoreChange(removed, added, after.f1 - before.f1, interval, conclusion)


def _cells(judgement: Judgement, window: Window) -> list[int]:
    events = count(judgement, window).events
    return [events.tp, events.fp, events.fn]


def _f1_change(sums: Floats) -> Floats:
    """The new F1 less the old, from the old rule's three cells followed by the new one's."""
    old, new = np.divide(*f_terms(sums[0::3], sums[1::3], sums[2::3]))
    return np.asarray(new - old)


def _false_alarms(judgement: Judgement, window: Window) -> _BySeries:
    alerts = judgement.alerts
    is_false = (judgement.alert_outcome == AlertOutcome.FALSE) & window.holds(alerts.start)
    by_series = _BySeries()
    for row in np.flatnonzero(is_false).tolist():
        labels = without(comparable(alerts.labels(row)), judgement.settings.ignore_labels)
        alarm = _FalseAlarm(int(alerts.start[row]), int(judgement.alert_end[row]), row)
        by_series.setdefault(label_key(labels), []).append(alarm)
    return by_series


def _unpaired(old: _BySeries, new: _BySeries) -> tuple[list[int], list[int]]:
    """The rows that only the old version has, and those that only the new one has.

    Overlapping false alarms pair off one to one, so the rest add up to the change in FP.
    """
    removed: list[int] = []
    added: list[int] = []
    for series in old.keys() | new.keys():
        # Latest first, so that the earliest is the one to pop.
        old_left = old.get(series, [])[::-1]
        new_left = new.get(series, [])[::-1]
        while old_left and new_left:
            if old_left[-1].end < new_left[-1].start:
                removed.append(old_left.pop().row)
            elif new_left[-1].end < old_left[-1].start:
                added.append(new_left.pop().row)
            else:
                old_left.pop()
                new_left.pop()
        removed += [alarm.row for alarm in old_left]
        added += [alarm.row for alarm in new_left]
    return sorted(removed), sorted(added)

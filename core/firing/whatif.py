"""What a stricter rule would have fired, judging by the alerts that the live one did."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels, comparable
from alertscore.core.promql.selector import Selector
from alertscore.core.scoring.tables import OPEN, REAL, UNLABELLED, AlertTable
from alertscore.core.times import Millis


class Adjustment(Struct, frozen=True, kw_only=True):
    extra_for: Millis = 0
    extra_keep_firing_for: Millis = 0
    exclude: tuple[Selector, ...] = ()
    current_for: Millis = 0  # how long the condition had held when an alert started


def apply(alerts: AlertTable, change: Adjustment, at: Millis) -> AlertTable:
    """The alerts that would remain after a change, with their new times.

    Verdicts of noise and ignore carry over; `real` ones have already implied their incidents.
    """
    alerts = alerts.until(at)
    excluded = [
        any(_selects(selector, labels) for selector in change.exclude)
        for labels in alerts.label_sets.labels
    ]
    included = alerts.take(~np.array(excluded, dtype=bool)[alerts.series])
    included = included.take(np.argsort(included.series, kind="stable"))
    start = included.start + change.extra_for
    end = np.minimum(included.end + change.extra_keep_firing_for, OPEN)
    verdict = np.where(included.verdict == REAL, UNLABELLED, included.verdict).astype(np.int8)
    fires = np.zeros(len(included), dtype=bool)
    firing = -1  # the row of the latest alert that fires, which later ones may prolong
    for row in range(len(included)):
        if (
            change.extra_keep_firing_for
            and firing >= 0
            and included.series[row] == included.series[firing]
            and included.start[row] - change.current_for <= end[firing]
        ):
            end[firing] = max(end[firing], end[row])
            verdict[firing] = min(verdict[firing], verdict[row])
        elif not change.extra_for or start[row] < min(included.end[row], at):
            fires[row] = True
            firing = row
    new = replace(included, start=start, end=end, verdict=verdict).take(fires)
    return AlertTable.build(
        new.rule, new.label_sets, new.series, new.start, new.end, new.verdict, new.ids
    )


def unmatched_selectors(alerts: AlertTable, change: Adjustment) -> list[Selector]:
    """The selectors of a change that exclude none of these alerts."""
    series = alerts.label_sets.labels
    return [each for each in change.exclude if not any(_selects(each, labels) for labels in series)]


def _selects(selector: Selector, labels: Labels) -> bool:
    """Whether labels pass a selector, with or without the port of `instance`.

    So `instance="pi"` means pi:9100 too, and `instance!="pi"` then does not.
    """
    forms = (labels, comparable(labels))
    for matcher in selector.matchers:
        accepted = [matcher.accepts(form.get(matcher.name, "")) for form in forms]
        passes = all(accepted) if matcher.negated else any(accepted)
        if not passes:
            return False
    return True

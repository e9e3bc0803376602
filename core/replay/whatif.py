"""What a stricter rule would have fired, judging by the alerts that the live one did."""

from dataclasses import dataclass, replace

import numpy as np

from alertscore.core.labels import Labels, comparable
from alertscore.core.promql.selector import Selector
from alertscore.core.scoring.tables import OPEN, REAL, UNLABELLED, AlertTable
from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True, kw_only=True)
class Adjustment:
    extra_for: Millis = 0
    extra_keep_firing_for: Millis = 0
    exclude: tuple[Selector, ...] = ()
    current_for: Millis = 0  # how long the condition had held when an alert started


def apply(alerts: AlertTable, change: Adjustment, at: Millis) -> AlertTable:
    """Verdicts of noise and ignore carry over; `real` ones have already implied their incidents."""
    alerts = alerts.until(at)
    excluded = [
        any(_selects(s, labels) for s in change.exclude) for labels in alerts.label_sets.labels
    ]
    kept = alerts.take(~np.array(excluded, dtype=bool)[alerts.series])
    kept = kept.take(np.argsort(kept.series, kind="stable"))
    start, end = (
        kept.start + change.extra_for,
        np.minimum(kept.end + change.extra_keep_firing_for, OPEN),
    )
    verdict = np.where(kept.verdict == REAL, UNLABELLED, kept.verdict).astype(np.int8)
    fires = np.zeros(len(kept), dtype=bool)
    firing = -1
    for row in range(len(kept)):
        if (
            change.extra_keep_firing_for
            and firing >= 0
            and kept.series[row] == kept.series[firing]
            and kept.start[row] - change.current_for <= end[firing]
        ):
            end[firing] = max(end[firing], end[row])
            verdict[firing] = min(verdict[firing], verdict[row])
        elif not change.extra_for or start[row] < min(kept.end[row], at):
            fires[row], firing = True, row
    new = replace(kept, start=start, end=end, verdict=verdict).take(fires)
    return AlertTable.build(
        new.rule, new.label_sets, new.series, new.start, new.end, new.verdict, new.ids
    )


def _selects(selector: Selector, labels: Labels) -> bool:
    """`instance="pi"` means pi:9100 too, and `instance!="pi"` then does not."""
    forms = labels, comparable(labels)
    return all(
        (all if matcher.negated else any)(
            matcher.accepts(form.get(matcher.name, "")) for form in forms
        )
        for matcher in selector.matchers
    )

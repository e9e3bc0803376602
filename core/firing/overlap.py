"""Whether a new version of a rule still raises the alerts that the old one did."""

from collections.abc import Collection

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.firing.states import Numbering
from alertscore.core.scoring.join import TIME_BITS, TIME_MASK
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import MINUTE, Millis

# An alert that comes no more than this later still counts as the same catch.
MAX_DELAY = 10 * MINUTE

NEVER = int(np.iinfo(np.int64).max)


def delays(old: AlertTable, new: AlertTable, ignoring: Collection[str] = ()) -> Ints:
    """For each old alert: how long after its start a new one with its labels is firing.

    NEVER if none fires before it ends.
    """
    old_series, new_series = old.series, new.series
    if old.label_sets is not new.label_sets or ignoring:
        numbering = Numbering()
        old_series, new_series = numbering.of(old, ignoring), numbering.of(new, ignoring)
    start, end = _keyed(old, old_series)
    spans = Spans.union(*_keyed(new, new_series))
    following = np.append(spans.start, NEVER)[spans.end.searchsorted(start, side="right")]
    return np.where(following < end, np.maximum(following - start, 0), NEVER)


def is_kept(old: AlertTable, new: AlertTable, delay: Millis) -> Flags:
    """For each old alert: whether a new one with its labels fires within `delay` of its start."""
    return delays(old, new) <= delay


def meets(alerts: AlertTable, others: AlertTable, ignoring: Collection[str] = ()) -> Flags:
    """For each alert: whether one of the others has its labels, and fires at the same time."""
    return delays(alerts, others, ignoring) < NEVER


def _keyed(alerts: AlertTable, series: Ints) -> tuple[Ints, Ints]:
    """Starts and ends with the series in their high bits, so that one search serves all series."""
    end = np.minimum(np.maximum(alerts.end, alerts.start + 1), TIME_MASK)
    return (series << TIME_BITS) + alerts.start, (series << TIME_BITS) + end

"""Whether a new version of a rule still raises the alerts that the old one did."""

from collections.abc import Collection

import numpy as np

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.firing.states import Numbering
from alertscore.core.labels import without
from alertscore.core.scoring.join import TIME_BITS, TIME_MASK
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import MINUTE, Millis

# An alert that comes no more than this later still counts as the same catch.
MAX_DELAY = 10 * MINUTE

NEVER = int(np.iinfo(np.int64).max)
Timed = tuple[Ints, Ints, Ints]  # the series, starts and ends of some firings


def delays(old: AlertTable, new: AlertTable, ignoring: Collection[str] = ()) -> Ints:
    """For each old alert: how long after its start a new one with its labels is firing.

    NEVER if none fires before it ends.
    """
    own, others = _numbered_alike(old, new, ignoring)
    start, end = _keyed(*own)
    spans = Spans.union(*_keyed(*others))
    following = np.append(spans.start, NEVER)[spans.end.searchsorted(start, side="right")]
    return np.where(following < end, np.maximum(following - start, 0), NEVER)


def is_kept(old: AlertTable, new: AlertTable, delay: Millis) -> Flags:
    """For each old alert: whether a new one with its labels fires within `delay` of its start."""
    return delays(old, new) <= delay


def meets(alerts: AlertTable, others: AlertTable, ignoring: Collection[str] = ()) -> Flags:
    """For each alert: whether one of the others has its labels, and fires at the same time."""
    return delays(alerts, others, ignoring) < NEVER


def _keyed(series: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Times with the series in their high bits, so that one sorted search serves all series."""
    end = np.minimum(np.maximum(end, start + 1), TIME_MASK)
    return (series << TIME_BITS) + start, (series << TIME_BITS) + end


def _numbered_alike(
    one: AlertTable, other: AlertTable, ignoring: Collection[str] = ()
) -> tuple[Timed, Timed]:
    if one.label_sets is other.label_sets and not ignoring:
        return (one.series, one.start, one.end), (other.series, other.start, other.end)
    numbering = Numbering()

    def timed(table: AlertTable) -> Timed:
        numbers = ints([numbering(without(labels, ignoring)) for labels in table.label_sets.labels])
        return numbers[table.series], table.start, table.end

    return timed(one), timed(other)

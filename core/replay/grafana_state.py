"""When a Grafana-managed rule's condition counts as holding, which depends on what came before."""

from collections.abc import Iterator
from itertools import pairwise

from alertscore.core.arrays import ints
from alertscore.core.replay.firing import Stretches
from alertscore.core.rules.rule import GrafanaState
from alertscore.core.scoring.spans import covering

# What is true of a series at one evaluation, as bits. Each is flipped where a stretch starts or
# ends.
_BREACHING = 1
_HOLDING = 2
_PRESENT = 4
_NO_DATA = 8


def effective(
    state: GrafanaState,
    breaching: Stretches,
    holding: Stretches,
    present: Stretches,
    no_data: Stretches,
    wait: int,
    unlabelled: int,
) -> Stretches:
    """The stretches in which Grafana would take each series' condition to hold.

    `no_data` is the whole rule's, as one series. `wait` is its `for`, in evaluations. `unlabelled`
    is the number of the label set that stands for the rule itself.
    """
    empty = list(zip(no_data.first.tolist(), no_data.after.tolist(), strict=True))
    flips_by_series: dict[int, dict[int, int]] = {}
    for bit, stretches in ((_BREACHING, breaching), (_HOLDING, holding), (_PRESENT, present)):
        columns = stretches.series.tolist(), stretches.first.tolist(), stretches.after.tolist()
        for series, first, after in zip(*columns, strict=True):
            _flip(flips_by_series.setdefault(series, {}), bit, first, after)
    rows = []
    for series, flips in flips_by_series.items():
        for first, after in empty:
            _flip(flips, _NO_DATA, first, after)
        rows += [(series, first, after) for first, after in _spans(state, flips, wait)]
    if state.no_data == "Alerting":  # with no series known, the rule itself is the instance
        firsts = ints([first for _, first, _ in rows])
        lasts = ints([after - 1 for _, _, after in rows])
        taken = covering(no_data.first, firsts, lasts)
        rows += [(unlabelled, *span) for span, row in zip(empty, taken, strict=True) if row < 0]
    return Stretches(*ints(sorted(rows)).reshape(-1, 3).T)


def _flip(flips: dict[int, int], bit: int, first: int, after: int) -> None:
    for tick in (first, after):
        flips[tick] = flips.get(tick, 0) ^ bit


def _spans(state: GrafanaState, flips: dict[int, int], wait: int) -> Iterator[tuple[int, int]]:
    """When one series' condition holds. Goes through the runs of ticks in which no bit flips."""
    ticks = sorted(flips)
    flags = 0
    since = None  # the tick at which the condition began to hold, while it does
    seen = None  # the last tick at which Grafana knew of the series
    for first, after in pairwise(ticks):
        flags ^= flips[first]
        until = first  # to when the condition holds in this run
        if flags & _NO_DATA and state.no_data != "NoData":
            if seen is not None and first < seen + state.missing_evaluations:
                keeps = state.no_data == "KeepLast" and since is not None
                if keeps or state.no_data == "Alerting":
                    until = after
                seen = after - 1
        elif flags & _PRESENT and not flags & _NO_DATA:
            has_not_recovered = flags & _HOLDING and since is not None
            if flags & _BREACHING or has_not_recovered:
                until = after
            seen = after - 1
        elif since is not None and seen is not None:
            # Missing, it stays as it was for a while; but it does not go from pending to firing.
            forgotten = max(first, min(after, seen + state.missing_evaluations))
            if forgotten == after or first - since > wait:
                until = forgotten
        if since is None and until > first:
            since = first
        if since is not None and until < after:
            yield since, until
            since = None
    if since is not None:
        until = ticks[-1]
        if seen is not None and until - since > wait:  # firing, so it lingers
            until = max(until, seen + state.missing_evaluations)
        yield since, until

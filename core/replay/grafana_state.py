"""When a Grafana-managed rule's condition counts as holding, which depends on what came before."""

from collections.abc import Iterator
from itertools import pairwise

from alertscore.core.arrays import ints
from alertscore.core.replay.firing import Stretches
from alertscore.core.rules.rule import GrafanaState
from alertscore.core.scoring.spans import covering


def effective(
    state: GrafanaState,
    breaching: Stretches,
    holding: Stretches,
    present: Stretches,
    no_data: Stretches,
    wait: int,
    unlabelled: int,
) -> Stretches:
    """`no_data` is the rule's, of one series. `wait` is its `for`, in evaluations."""
    empty = list(zip(no_data.first.tolist(), no_data.after.tolist(), strict=True))
    changes: dict[int, dict[int, int]] = {}
    for bit, stretches in enumerate((breaching, holding, present)):
        columns = stretches.series.tolist(), stretches.first.tolist(), stretches.after.tolist()
        for series, *ticks in zip(*columns, strict=True):
            own = changes.setdefault(series, {})
            for tick in ticks:
                own[tick] = own.get(tick, 0) ^ 1 << bit
    found = [
        (series, *span)
        for series, own in changes.items()
        for span in _spans(state, own, empty, wait)
    ]
    if state.no_data == "Alerting":  # with no series known, the rule itself is the instance
        taken = covering(no_data.first, *(ints([(a, b - 1) for _, a, b in found]).reshape(-1, 2).T))
        found += [(unlabelled, *span) for span, row in zip(empty, taken, strict=True) if row < 0]
    return Stretches(*ints(sorted(found)).reshape(-1, 3).T)


def _spans(
    state: GrafanaState, changes: dict[int, int], empty: list[tuple[int, int]], wait: int
) -> Iterator[tuple[int, int]]:
    """Goes through the runs of evaluations in which nothing changes for one series."""
    for tick in (tick for span in empty for tick in span):
        changes[tick] = changes.get(tick, 0) ^ _NO_DATA
    flags, since, seen, ticks = 0, None, None, sorted(changes)
    for first, after in pairwise(ticks):
        flags ^= changes[first]
        is_known = seen is not None and first < seen + state.missing_evaluations
        until = first  # to when it holds in this run
        if flags & _NO_DATA and state.no_data != "NoData":
            keeps = state.no_data == "KeepLast" and since is not None
            until = after if is_known and (keeps or state.no_data == "Alerting") else first
            seen = after - 1 if is_known else seen
        elif flags & _PRESENT and not flags & _NO_DATA:
            is_held = flags & _HOLDING and since is not None
            until, seen = after if flags & _BREACHING or is_held else first, after - 1
        elif since is not None and seen is not None:
            # Missing, it stays as it was for a while; but it does not go from pending to firing.
            until = max(first, min(after, seen + state.missing_evaluations))
            until = until if until == after or first - since > wait else first
        since = first if since is None and until > first else since
        if since is not None and until < after:
            yield since, until
            since = None
    if since is not None:
        lingers = seen is not None and ticks[-1] - since > wait
        yield since, max(ticks[-1], (seen or 0) + state.missing_evaluations * lingers)


_BREACHING, _HOLDING, _PRESENT, _NO_DATA = 1, 2, 4, 8

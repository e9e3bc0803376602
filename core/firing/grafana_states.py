"""When Grafana takes a rule's condition to hold, given recovery thresholds and missing data."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import distinct, ints
from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Numbering, Stretches, joined
from alertscore.core.rules.rule import GrafanaState, Rule
from alertscore.core.scoring.spans import covering
from alertscore.core.times import ceil_div

Holding = Callable[[Rule, Numbering], Stretches]  # when a rule's expression returns each series

# What is true of a series at one evaluation, as bits. Each flips at both ends of a stretch.
_BREACHING = 1
_HOLDING = 2
_PRESENT = 4
_NO_DATA = 8


def as_grafana(
    rule: Rule,
    state: GrafanaState,
    breaching: Stretches,
    grid: Grid,
    numbering: Numbering,
    holding: Holding,
) -> Stretches:
    """When the rule's condition counts as met, given recovery thresholds and missing data."""

    def per_series(expr: str) -> Stretches:
        return holding(replace(rule, expr=expr), numbering)

    def at_all(expr: str) -> Stretches:
        stretches = holding(replace(rule, expr=expr, labels={}), Numbering())
        return replace(stretches, series=np.zeros_like(stretches.series))

    for one, other in state.paired:
        both = f"count({one}) and count({other})"
        unpaired = f"{both} unless count(({one}) and ({other}))"
        if _ticks(at_all(unpaired)) <= _ticks(at_all(both)) / 2:
            continue
        if len(state.queries) > 2 or _ticks(at_all(f"count({one}) > 1 or count({other}) > 1")):
            raise InputError(
                "its math expression pairs series whose labels differ, which cannot be "
                "replayed; aggregate each query by the labels that matter"
            )
        # Grafana pairs two lone series whatever their labels, and drops those.
        breaching = per_series(_unlabelled(rule.expr, one, other))
        holds = state.holds and _unlabelled(state.holds, one, other)
        state = replace(state, present=_unlabelled(state.present, one, other), holds=holds)
        break
    no_data = at_all(" or ".join(f"absent(count({query}))" for query in state.queries))
    unrecovered = per_series(state.holds) if state.holds else breaching
    wait = ceil_div(rule.hold, grid.step)
    without_series = numbering(rule.alert_labels({}))
    present = per_series(state.present)
    met = _effective(state, breaching, unrecovered, present, no_data, wait, without_series)
    met = joined(met.within(grid), numbering.labels, grid)
    return replace(met, known=_known(state, met, present, no_data))


def _known(
    state: GrafanaState, met: Stretches, present: Stretches, no_data: Stretches
) -> Stretches:
    """The stretches in which Grafana keeps each series' state."""
    seen = present
    if state.no_data != "NoData":  # the other settings apply to every series that is known
        series = ints(distinct(met.series))
        first, after = (np.tile(ticks, len(series)) for ticks in (no_data.first, no_data.after))
        seen = present.union(Stretches(np.repeat(series, len(no_data.first)), first, after))
    return met.union(replace(seen, after=seen.after + state.missing_evaluations - 1))


def _unlabelled(expr: str, *operands: str) -> str:
    """The expression with each of these operands wrapped in `sum`, which drops its labels."""
    longest_first = sorted(operands, key=len, reverse=True)
    pattern = "|".join(map(re.escape, longest_first))
    return re.sub(rf"(?<![\w:])(?:{pattern})(?![\w:])", lambda match: f"sum({match[0]})", expr)


def _ticks(stretches: Stretches) -> int:
    return int((stretches.after - stretches.first).sum())


def _effective(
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

"""The further queries that it takes to replay a Grafana-managed rule."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from alertscore.core.errors import InputError
from alertscore.core.replay.firing import Numbering, Stretches, joined
from alertscore.core.replay.grafana_state import effective
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import GrafanaState, Rule

Holding = Callable[[Rule, Numbering], Stretches]  # when a rule's expression returns each series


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
    wait = -(-rule.hold // grid.step)
    without_series = numbering(rule.alert_labels({}))
    met = effective(
        state, breaching, unrecovered, per_series(state.present), no_data, wait, without_series
    )
    return joined(met.within(grid), numbering.labels, grid)


def _unlabelled(expr: str, *operands: str) -> str:
    longest_first = sorted(operands, key=len, reverse=True)
    pattern = "|".join(map(re.escape, longest_first))
    return re.sub(rf"(?<![\w:])(?:{pattern})(?![\w:])", lambda match: f"sum({match[0]})", expr)


def _ticks(stretches: Stretches) -> int:
    return int((stretches.after - stretches.first).sum())

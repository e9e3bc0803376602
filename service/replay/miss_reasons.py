"""Asking the history why a replayed rule missed an incident."""

from collections.abc import Sequence

import numpy as np

from alertscore.core.arrays import ints
from alertscore.core.errors import InputError
from alertscore.core.firing import misses
from alertscore.core.firing.grid import Grid
from alertscore.core.inference.inferred import inference_of
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.subjects import OTHER, Subjects
from alertscore.service.errors import SourceError
from alertscore.service.replay.engine import Engine, FiredRule

_MAX_QUERIES = 100  # past this many misses, one pass over the range is cheaper


def explain_misses(
    engine: Engine, fired: Sequence[FiredRule], judgement: Judgement, rows: Sequence[int]
) -> dict[int, str]:
    """Explain why the rule missed the incidents in these rows, by row."""
    scoring_reasons = Reasons(judgement)
    reasons = {row: reason for row in rows if (reason := scoring_reasons.already_firing(row))}
    unexplained = [row for row in rows if row not in reasons]
    by_rule = [_reasons_of_rule(engine, part, judgement, unexplained) for part in fired]
    for row in unexplained:
        reasons[row] = "; or ".join(dict.fromkeys(of_rule[row] for of_rule in by_rule))
    return reasons


def _reasons_of_rule(
    engine: Engine, part: FiredRule, judgement: Judgement, rows: Sequence[int]
) -> dict[int, str]:
    """Why one of the rules of a name missed each of these incidents."""
    series = [{**labels, "alertname": part.alerts.rule} for labels in part.alerts.label_sets.labels]
    reasons, never_held = {}, []
    for row in rows:
        miss = _miss(judgement, row, part.grid)
        agreeing = np.array([miss.concerns(labels) for labels in series], dtype=bool)
        reason = misses.fired_reason(miss, judgement, part.alerts, agreeing)
        if reason and judgement.attribution:
            reason = "it fired at the time, but not as an alert that belongs to the incident"
        reason = reason or misses.held_reason(miss, part.rule, part.stretches, agreeing)
        if reason:
            reasons[row] = reason
        else:
            never_held.append(miss)
    for miss, reason in zip(never_held, _value_reasons(engine, part, never_held), strict=True):
        reasons[miss.row] = reason
    return reasons


def _miss(judgement: Judgement, row: int, grid: Grid) -> misses.Miss:
    miss = misses.Miss.of(judgement, row, grid)
    if inferred := inference_of(judgement):
        subjects = Subjects(
            [miss.labels], inferred.context.label_map, judgement.settings.ignore_labels
        )
        miss.is_about = lambda labels: bool(subjects.relations(labels)[0] != OTHER)
    return miss


def _value_reasons(engine: Engine, part: FiredRule, never_held: list[misses.Miss]) -> list[str]:
    """For misses in which the condition never held: what the compared value did instead."""
    threshold = main_threshold(part.rule.expr)
    exprs = [threshold.operand] if threshold else selectors(part.rule.expr)
    if not exprs:
        return ["the expression returned nothing for it"] * len(never_held)
    firsts = ints([miss.grid.first for miss in never_held])
    spans = Spans.union(firsts, ints([miss.grid.last + 1 for miss in never_held]))
    grids = [part.grid.cut(first, after - 1) for first, after in spans.stretches()]
    try:
        for expr in exprs:
            for grid in grids if len(grids) <= _MAX_QUERIES else [part.grid]:
                inside = [m for m in never_held if len(grid.cut(m.grid.first, m.grid.last))]
                # Samples at hand are read whole, which for a plain selector needs no server.
                is_remote = inside and engine.history.bounds() is None
                asked = misses.narrowed_for(inside, part.rule, expr) if is_remote else expr
                for chunk in engine.chunks(asked, grid):
                    misses.observe(inside, part.rule, chunk)
    except (InputError, SourceError) as error:
        reason = f"the expression returned nothing, and its value is unknown: {error}"
        return [reason] * len(never_held)
    return [misses.value_reason(miss, threshold) for miss in never_held]

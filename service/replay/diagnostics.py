"""Further questions to the history, once a rule has been replayed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alertscore.core.arrays import Floats, ints
from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.subjects import OTHER, Subjects
from alertscore.core.errors import InputError
from alertscore.core.evaluate.forecast_errors import forecast_errors
from alertscore.core.labels import LabelKey, label_key, without
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.replay import forecast, misses
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.replay.verify import verify
from alertscore.core.scoring.matching import IncidentOutcome, Judgement
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.windows import Window
from alertscore.service.errors import SourceError
from alertscore.service.history.alerts import read_range
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.engine import Engine, Fired
from alertscore.service.replay.results import Chart, ForecastCheck, Verification

_MAX_QUERIES = 100  # past this many misses, one pass over the range is cheaper
_FORECASTS = 1000
_CHART_POINTS = 600
_CHART_SERIES = 12


def explain_misses(engine: Engine, fired: Sequence[Fired], judgement: Judgement) -> dict[int, str]:
    """A reason for each missed incident, by its row."""
    rows = np.flatnonzero(judgement.incident_outcome == IncidentOutcome.MISSED).tolist()
    scoring_reasons = Reasons(judgement)
    reasons = {row: reason for row in rows if (reason := scoring_reasons.already_firing(row))}
    unexplained = [row for row in rows if row not in reasons]
    by_rule = [_reasons_of_rule(engine, part, judgement, unexplained) for part in fired]
    for row in unexplained:
        reasons[row] = "; or ".join(dict.fromkeys(of_rule[row] for of_rule in by_rule))
    return reasons


def _reasons_of_rule(
    engine: Engine, part: Fired, judgement: Judgement, rows: Sequence[int]
) -> dict[int, str]:
    """Why one of the rules of a name missed each of these incidents."""
    label_sets = part.alerts.label_sets
    series = [label_sets.comparable(number) for number in range(len(label_sets))]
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
    if isinstance(judgement.attribution, Inferred):
        kinds = judgement.attribution.context.kinds
        subjects = Subjects([miss.labels], kinds, judgement.settings.ignore_labels)
        miss.is_about = lambda labels: bool(subjects.relations(labels)[0] != OTHER)
    return miss


def _value_reasons(engine: Engine, part: Fired, never_held: list[misses.Miss]) -> list[str]:
    """For misses in which the condition never held: what the compared value did instead."""
    threshold = main_threshold(part.rule.expr)
    exprs = [threshold.operand] if threshold else selectors(part.rule.expr)
    if not exprs:
        return ["the expression returned nothing for it"] * len(never_held)
    firsts = ints([miss.grid.first for miss in never_held])
    spans = Spans.union(firsts, ints([miss.grid.last + 1 for miss in never_held]))
    edges = zip(spans.start.tolist(), spans.end.tolist(), strict=True)
    grids = [part.grid.cut(first, after - 1) for first, after in edges]
    try:
        for expr in exprs:
            for grid in grids if len(grids) <= _MAX_QUERIES else [part.grid]:
                for chunk in engine.chunks(expr, grid):
                    misses.observe(never_held, part.rule, chunk)
    except (InputError, SourceError) as error:
        reason = f"the expression returned nothing, and its value is unknown: {error}"
        return [reason] * len(never_held)
    return [misses.value_reason(miss, threshold) for miss in never_held]


def verification(
    engine: Engine, fired: Sequence[Fired], judgement: Judgement, window: Window
) -> Verification:
    """Compare the replayed alerts with those in the server's ALERTS series."""
    server = engine.history
    if not isinstance(server, PrometheusHistory):
        raise InputError("--verify reads the ALERTS series, so it needs --prometheus")
    rule = fired[0].rule
    shift = rule.query_offset  # ALERTS is stamped with the time queried
    stored = read_range(server, window.start - shift, window.end - shift, rule.name, rule.interval)
    episodes = [
        replace(
            episode,
            start=episode.start + shift,
            last=episode.last + shift,
            labels=without(episode.labels, ["alertgroup"]),  # vmalert's own
        )
        for episode in stored
    ]
    step = max(max(part.grid.step, part.rule.interval) for part in fired)
    warm_up = max(part.rule.hold + part.rule.keep_firing_for for part in fired)
    return Verification(len(episodes), *verify(judgement.alerts, episodes, window, step, warm_up))


def forecasts(engine: Engine, fired: Sequence[Fired]) -> list[ForecastCheck]:
    """Compare each `predict_linear` in these rules with what then happened."""

    def read(expr: str, grid: Grid) -> list[Series]:
        return [series for chunk in engine.chunks(expr, grid) for series in chunk]

    grids = {item: part.grid for part in fired for item in forecast.find_forecasts(part.rule.expr)}
    checks = []
    for item, grid in grids.items():
        step = grid.step * -(-len(grid) // _FORECASTS)
        times = Grid.within(grid.first * grid.step, grid.last * grid.step - item.horizon, step)
        predicted, present, actual = forecast.align(
            read(item.expr, times),
            read(item.subject, times),
            read(item.subject, replace(times, offset=-item.horizon)),
        )
        errors, unchanged = forecast_errors(actual, predicted), forecast_errors(actual, present)
        checks.append(ForecastCheck(item, len(actual), errors, unchanged))
    return checks


def chart(engine: Engine, threshold: Threshold | None, grid: Grid) -> Chart | None:
    """The compared value, thinned to its worst in each slice of time, for the worst series."""
    if threshold is None or not len(grid):
        return None
    sign = 1 if threshold.rises else -1
    width = -(-len(grid) // _CHART_POINTS)  # in ticks
    lines: dict[LabelKey, Floats] = {}
    for chunk in engine.chunks(threshold.value_expr or threshold.operand, grid):
        for series in (series for series in chunk if len(series.ticks)):
            key = label_key(without(series.labels, ["__name__"]))
            line = lines.setdefault(key, np.full(-(-len(grid) // width), np.nan))
            slices = (series.ticks - grid.first) // width
            starts = np.flatnonzero(np.diff(slices, prepend=-1))
            worst = np.fmax.reduceat(sign * series.values, starts)
            line[slices[starts]] = np.fmax(line[slices[starts]], worst)
    ranked = sorted(lines, key=lambda key: -np.fmax.reduce(lines[key], initial=-np.inf))
    drawn = {key: sign * lines[key] for key in ranked[:_CHART_SERIES]}
    start, step = grid.time(grid.first), width * grid.step
    return Chart(threshold.operand, threshold.value, start, step, len(lines), drawn)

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
from alertscore.core.replay.grid import Grid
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
    """A reason for each missed incident's row."""
    reasons, near = {}, Reasons(judgement)
    rows = np.flatnonzero(judgement.incident_outcome == IncidentOutcome.MISSED).tolist()
    for row in rows:
        if reason := near.already_firing(row):
            reasons[row] = reason
    found: dict[int, list[str]] = {row: [] for row in rows if row not in reasons}
    for part in fired:
        sets = part.alerts.label_sets
        labels = [sets.comparable(number) for number in range(len(sets))]
        unexplained = []
        for miss in (_miss(judgement, row, part.grid) for row in found):
            agreeing = np.array([miss.concerns(other) for other in labels], dtype=bool)
            reason = misses.fired_reason(miss, judgement, part.alerts, agreeing)
            if reason and judgement.attribution:
                reason = "it fired at the time, but not as an alert that belongs to the incident"
            if reason := reason or misses.held_reason(miss, part.rule, part.stretches, agreeing):
                found[miss.row].append(reason)
            else:
                unexplained.append(miss)
        for miss, reason in zip(
            unexplained, _value_reasons(engine, part, unexplained), strict=True
        ):
            found[miss.row].append(reason)
    return reasons | {row: "; or ".join(dict.fromkeys(texts)) for row, texts in found.items()}


def _miss(judgement: Judgement, row: int, grid: Grid) -> misses.Miss:
    miss, inferred = misses.Miss.of(judgement, row, grid), judgement.attribution
    if isinstance(inferred, Inferred):
        subjects = Subjects([miss.labels], inferred.context.kinds, judgement.settings.ignore_labels)
        miss.is_about = lambda labels: bool(subjects.relations(labels)[0] != OTHER)
    return miss


def _value_reasons(engine: Engine, part: Fired, unexplained: list[misses.Miss]) -> list[str]:
    threshold = main_threshold(part.rule.expr)
    exprs = [threshold.operand] if threshold else selectors(part.rule.expr)
    if not exprs:
        return ["the expression returned nothing for it"] * len(unexplained)
    spans = Spans.union(
        *ints([(m.grid.first, m.grid.last + 1) for m in unexplained]).reshape(-1, 2).T
    )
    grids = [part.grid.cut(int(a), int(b) - 1) for a, b in zip(spans.start, spans.end, strict=True)]
    try:
        for expr in exprs:
            for grid in grids if len(grids) <= _MAX_QUERIES else [part.grid]:
                for chunk in engine.chunks(expr, grid):
                    misses.observe(unexplained, part.rule, chunk)
    except (InputError, SourceError) as error:
        return [f"the expression returned nothing, and its value is unknown: {error}"] * len(
            unexplained
        )
    return [misses.value_reason(miss, threshold) for miss in unexplained]


def verification(
    engine: Engine, fired: Sequence[Fired], judgement: Judgement, window: Window
) -> Verification:
    server = engine.history
    if not isinstance(server, PrometheusHistory):
        raise InputError("--verify reads the ALERTS series, so it needs --prometheus")
    rule, step = fired[0].rule, max(max(part.grid.step, part.rule.interval) for part in fired)
    shift = rule.query_offset  # ALERTS is stamped with the time queried
    # vmalert adds a label of its own.
    episodes = [
        replace(
            e, start=e.start + shift, last=e.last + shift, labels=without(e.labels, ["alertgroup"])
        )
        for e in read_range(
            server, window.start - shift, window.end - shift, rule.name, rule.interval
        )
    ]
    warm_up = max(part.rule.hold + part.rule.keep_firing_for for part in fired)
    return Verification(len(episodes), *verify(judgement.alerts, episodes, window, step, warm_up))


def forecasts(engine: Engine, fired: Sequence[Fired]) -> list[ForecastCheck]:
    results = []
    for item, grid in {
        f: part.grid for part in fired for f in forecast.find_forecasts(part.rule.expr)
    }.items():
        step = grid.step * -(-len(grid) // _FORECASTS)
        times = Grid.within(grid.first * grid.step, grid.last * grid.step - item.horizon, step)
        predicted, present, actual = forecast.align(
            *(
                [series for chunk in engine.chunks(expr, when) for series in chunk]
                for expr, when in (
                    (item.expr, times),
                    (item.subject, times),
                    (item.subject, replace(times, offset=-item.horizon)),
                )
            )
        )
        errors = forecast_errors(actual, predicted), forecast_errors(actual, present)
        results.append(ForecastCheck(item, len(actual), *errors))
    return results


def chart(engine: Engine, threshold: Threshold | None, grid: Grid) -> Chart | None:
    """The compared value, thinned to its worst in each slice of time, for the worst series."""
    if threshold is None or not len(grid):
        return None
    sign, width = 1 if threshold.rises else -1, -(-len(grid) // _CHART_POINTS)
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

"""Optional checks on a replayed rule: against ALERTS, of its forecasts, and a chart."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import Floats
from alertscore.core.errors import InputError
from alertscore.core.evaluate.forecast_errors import forecast_errors
from alertscore.core.firing import forecast
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import LabelKey, label_key, without
from alertscore.core.promql.threshold import Threshold
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import Judgement
from alertscore.core.times import ceil_div
from alertscore.service.history import History
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.engine import Engine, FiredRule
from alertscore.service.replay.result import ForecastCheck, ValueChart, Verification

_FORECASTS = 1000
_CHART_POINTS = 600
_CHART_SERIES = 12


def server_to_verify(history: History | None) -> PrometheusHistory:
    """The history as a server, since only that has the ALERTS series."""
    if not isinstance(history, PrometheusHistory):
        raise InputError("--verify reads the ALERTS series, so it needs --prometheus")
    return history


def verification(
    engine: Engine, fired: Sequence[FiredRule], judgement: Judgement, window: Window
) -> Verification:
    """Compare the replayed alerts with those in the server's ALERTS series."""
    from alertscore.core.firing.verification import verify  # only --verify needs these
    from alertscore.service.history.alerts import read_range

    server = server_to_verify(engine.history)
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


def forecasts(engine: Engine, fired: Sequence[FiredRule]) -> list[ForecastCheck]:
    """Compare each `predict_linear` in these rules with what then happened."""

    def read(expr: str, grid: Grid) -> list[Series]:
        return [series for chunk in engine.chunks(expr, grid) for series in chunk]

    grids = {item: part.grid for part in fired for item in forecast.find_forecasts(part.rule.expr)}
    checks = []
    for item, grid in grids.items():
        step = grid.step * ceil_div(len(grid), _FORECASTS)
        times = Grid.within(grid.first * grid.step, grid.last * grid.step - item.horizon, step)
        predicted, present, actual = forecast.align(
            read(item.expr, times),
            read(item.subject, times),
            read(item.subject, replace(times, offset=-item.horizon)),
        )
        errors, unchanged = forecast_errors(actual, predicted), forecast_errors(actual, present)
        checks.append(ForecastCheck(item, len(actual), errors, unchanged))
    return checks


def worse_sign(threshold: Threshold) -> int:
    """What to multiply values by so that higher is worse, also for a rule like `up == 0`."""
    return -1 if (threshold.op, threshold.value) == ("==", 0) else threshold.sign


def chart(engine: Engine, threshold: Threshold | None, grid: Grid) -> ValueChart | None:
    """Chart the compared value of the worst series, keeping the worst of each slice of time."""
    if threshold is None or not len(grid):
        return None
    sign = worse_sign(threshold)
    width = ceil_div(len(grid), _CHART_POINTS)  # in ticks
    lines: dict[LabelKey, Floats] = {}
    for chunk in engine.chunks(threshold.value_expr or threshold.operand, grid):
        for series in (series for series in chunk if len(series.ticks)):
            key = label_key(without(series.labels, ["__name__"]))
            line = lines.setdefault(key, np.full(ceil_div(len(grid), width), np.nan))
            slices = (series.ticks - grid.first) // width
            starts = np.flatnonzero(np.diff(slices, prepend=-1))
            worst = np.fmax.reduceat(sign * series.values, starts)
            line[slices[starts]] = np.fmax(line[slices[starts]], worst)
    ranked = sorted(lines, key=lambda key: -np.fmax.reduce(lines[key], initial=-np.inf))
    drawn = {key: sign * lines[key] for key in ranked[:_CHART_SERIES]}
    start, step = grid.time(grid.first), width * grid.step
    return ValueChart(threshold.operand, threshold.value, start, step, len(lines), drawn, sign)

"""Comparing the forecasts of `predict_linear` with what then happened."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import promql_parser as promql
from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.firing.grid import Series
from alertscore.core.labels import LabelKey, label_key, without
from alertscore.core.promql.syntax import constant, find, try_parse, unwrap
from alertscore.core.times import SECOND, Millis


class Forecast(Struct, frozen=True):
    expr: str
    subject: str  # the series being foretold
    horizon: Millis


def find_forecasts(expr: str) -> list[Forecast]:
    """The distinct calls of `predict_linear` in an expression that look a fixed time ahead."""
    tree = try_parse(expr)
    if tree is None:
        return []
    forecasts = []
    for call in find(tree, promql.Call):
        if call.func.name != "predict_linear":
            continue
        horizon = constant(call.args[1]) or 0
        window = unwrap(call.args[0])
        if horizon > 0 and isinstance(window, promql.MatrixSelector | promql.SubqueryExpr):
            inner = (
                window.expr if isinstance(window, promql.SubqueryExpr) else window.vector_selector
            )
            forecasts.append(Forecast(call.prettify(), inner.prettify(), round(horizon * SECOND)))
    return list(dict.fromkeys(forecasts))


def align(*results: Iterable[Series]) -> Floats:
    """Line up several query results, a row for each, by series and tick.

    Only the points at which every result has a finite value are kept.
    """
    tables: list[dict[LabelKey, list[Series]]] = [{} for _ in results]
    for table, result in zip(tables, results, strict=True):
        for series in result:
            table.setdefault(label_key(without(series.labels, ["__name__"])), []).append(series)
    columns = [np.empty((len(results), 0))]
    for key in sorted(set(tables[0]).intersection(*tables)):
        ticks = [np.concatenate([part.ticks for part in table[key]]) for table in tables]
        values = [np.concatenate([part.values for part in table[key]]) for table in tables]
        shared = reduce(np.intersect1d, ticks)
        columns.append(
            np.stack([v[t.searchsorted(shared)] for t, v in zip(ticks, values, strict=True)])
        )
    joined = np.concatenate(columns, axis=1)
    return joined[:, np.isfinite(joined).all(axis=0)]

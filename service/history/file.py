"""History from samples in memory. It knows selectors and one comparison, and no more PromQL."""

from collections.abc import Iterator, Sequence

import numpy as np
import promql_parser as promql

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import matchers_of
from alertscore.core.promql.syntax import constant, try_parse, unwrap
from alertscore.core.promql.threshold import COMPARISONS, MIRRORED
from alertscore.core.replay.grid import Grid, Series
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.ruler import Ruler
from alertscore.core.times import MINUTE, Millis
from alertscore.service.formats.metric_files import Samples

LOOKBACK = 5 * MINUTE
_CHUNK_POINTS = 1_000_000


class FileHistory:
    def __init__(self, series: Sequence[Samples], lookback: Millis = LOOKBACK) -> None:
        self._series, self._lookback = series, lookback

    def bounds(self) -> tuple[Millis, Millis]:
        return (
            min(int(series.times[0]) for series in self._series),
            max(int(series.times[-1]) for series in self._series),
        )

    def rules(self) -> list[Rule]:
        raise InputError("name a rule file or folder; only a server has rules of its own")

    def names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        series = self._select(try_parse(selector)) if selector else self._series
        pairs = (pair for each in series for pair in each.labels.items())
        return sorted({value if label else name for name, value in pairs if label in (None, name)})

    def ruler(self) -> Ruler:
        return Ruler()

    def extent(self, selectors: Sequence[str] | None, grid: Grid) -> Grid | None:
        first, last = (-(-(time + grid.offset) // grid.step) for time in self.bounds())
        return grid.cut(first, last) or None

    def series_extent(self, selector: str, grid: Grid) -> Grid | None:
        start, end = grid.query_time(grid.first) - self._lookback, grid.query_time(grid.last)
        inside = [
            s.times[slice(*s.times.searchsorted([start, end], side="right"))]
            for s in self._select(try_parse(selector))
        ]
        edges = [int(time) + grid.offset for times in inside for time in (*times[:1], *times[-1:])]
        return (
            grid.between(min(edges), max(edges) + max(self._lookback, grid.step)) if edges else None
        )

    def evaluate(self, expr: str, grid: Grid) -> Iterator[tuple[Grid, list[Series]]]:
        tree = try_parse(expr)
        node, op, number, as_bool = unwrap(tree) if tree is not None else None, None, None, False
        if isinstance(node, promql.BinaryExpr) and str(node.op) in COMPARISONS:
            op, as_bool = str(node.op), bool(node.modifier and node.modifier.return_bool)
            if (number := constant(node.rhs)) is not None:
                node = unwrap(node.lhs)
            elif (number := constant(node.lhs)) is not None:
                node, op = unwrap(node.rhs), MIRRORED[op]
        selected = self._select(node)
        size = max(1, _CHUNK_POINTS // max(1, len(selected)))
        for first in range(grid.first, grid.last + 1, size):
            part = grid.cut(first, first + size - 1)
            ticks = np.arange(part.first, part.last + 1)
            times = ticks * grid.step - grid.offset
            chunk = []
            for series in selected:
                latest = series.times.searchsorted(times, side="right") - 1
                present = (latest >= 0) & (series.times[latest] > times - self._lookback)
                values = series.values[latest]
                if op and as_bool:
                    values = COMPARISONS[op](values, number).astype(np.float64)
                elif op:
                    present &= COMPARISONS[op](values, number)
                chunk.append(Series(series.labels, ticks[present], values[present]))
            yield part, chunk

    def _select(self, node: promql.Expr | None) -> list[Samples]:
        if not isinstance(node, promql.VectorSelector) or node.offset or node.at:
            raise InputError(
                "against a file, a rule can only be a selector, or a selector compared with a "
                "number; replay this one with --prometheus"
            )
        matchers = matchers_of(node)
        return [
            series
            for series in self._series
            if node.name in (None, series.labels.get("__name__", node.name))
            and all(
                matcher.accepts(series.labels.get(matcher.name, ""))
                for matcher in matchers
                if matcher.name != "__name__" or "__name__" in series.labels
            )
        ]

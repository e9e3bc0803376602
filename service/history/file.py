"""History from samples in memory. A selector and one comparison need no other program."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import promql_parser as promql

from alertscore.core.arrays import ints
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import label_key
from alertscore.core.promql.selector import Matcher, matchers_in
from alertscore.core.promql.syntax import constant, try_parse, unwrap
from alertscore.core.promql.threshold import COMPARISONS, MIRRORED
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Ruler
from alertscore.core.times import LATEST, MINUTE, Millis, describe_duration
from alertscore.service.history.local import LocalHistory

LOOKBACK = 5 * MINUTE
_CHUNK_POINTS = 1_000_000
_FEWEST_SPACED = 4  # samples; fewer show no usual gap
_MISSING_ROW = 1.5  # in usual gaps: a longer one has skipped a row


class FileHistory(LocalHistory):
    def __init__(self, series: Sequence[Samples], lookback: Millis = LOOKBACK) -> None:
        # A millisecond short, since Prometheus 2 still sees a sample that is just that old.
        super().__init__(max(1, lookback - 1), Ruler())
        self._series = sorted(series, key=lambda samples: label_key(samples.labels))

    def bounds(self) -> tuple[Millis, Millis]:
        """The times of the first and the last sample."""
        return (
            min(int(series.times[0]) for series in self._series),
            max(int(series.times[-1]) for series in self._series),
        )

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        """The matching series between two times. One without a name takes the name asked for."""
        asked = next(
            (
                matcher.value
                for matcher in matchers
                if matcher.name == "__name__" and not matcher.regex
            ),
            None,
        )
        selected = []
        for series in self._series:
            labels = series.labels
            if all(
                matcher.accepts(labels.get(matcher.name, ""))
                for matcher in matchers
                if matcher.name != "__name__" or "__name__" in labels
            ):
                inside = slice(*series.times.searchsorted([start, end + 1]))
                named = {"__name__": asked, **labels} if asked else labels
                selected.append(Samples(named, series.times[inside], series.values[inside]))
        return [series for series in selected if len(series.times)]

    def evaluate(self, expr: str, grid: Grid) -> Iterator[tuple[Grid, list[Series]]]:
        """Yield an expression's results, a chunk of the grid at a time.

        A selector, alone or compared with a number, is worked out here. Anything else needs
        Prometheus.
        """
        tree = try_parse(expr)
        node = unwrap(tree) if tree is not None else None
        op = None
        number = None
        as_bool = False
        if isinstance(node, promql.BinaryExpr) and str(node.op) in COMPARISONS:
            op = str(node.op)
            as_bool = bool(node.modifier and node.modifier.return_bool)
            if constant(node.rhs) is not None:
                number = constant(node.rhs)
                node = unwrap(node.lhs)
            elif constant(node.lhs) is not None:
                number = constant(node.lhs)
                node = unwrap(node.rhs)
                op = MIRRORED[op]
        if not isinstance(node, promql.VectorSelector) or node.offset or node.at:
            yield from super().evaluate(expr, grid)
            return
        selected = self.select(matchers_in(node.prettify()), 0, LATEST)
        size = max(1, _CHUNK_POINTS // max(1, len(selected)))
        for first in range(grid.first, grid.last + 1, size):
            part = grid.cut(first, first + size - 1)
            ticks = np.arange(part.first, part.last + 1)
            times = ticks * grid.step - grid.offset
            chunk = []
            for series in selected:
                latest = series.times.searchsorted(times, side="right") - 1
                present = (latest >= 0) & (series.times[latest] >= times - self._lookback)
                values = series.values[latest]
                if op and as_bool:
                    values = COMPARISONS[op](values, number).astype(np.float64)
                elif op:
                    present &= COMPARISONS[op](values, number)
                chunk.append(Series(series.labels, ticks[present], values[present]))
            yield part, chunk


def fitting_lookback(
    series: Sequence[Samples], given: Millis | None, warn: Callable[[str], None]
) -> Millis:
    """How long a sample should stand: as `given`, or long enough to reach the next row.

    Rows further apart than the lookback would turn one long breach into many short ones.
    """
    spaced = [np.diff(samples.times) for samples in series if len(samples.times) >= _FEWEST_SPACED]
    gaps = max(spaced, key=lambda series_gaps: float(np.median(series_gaps)), default=ints([0]))
    usual = int(np.median(gaps))
    if usual <= (given or LOOKBACK):
        return given or LOOKBACK
    apart = f"a series' rows are {describe_duration(usual)} apart"
    if given:
        warn(f"{apart}, more than --lookback, so it has gaps between them")
        return given
    warn(f"{apart}, so each value stands for that long; --lookback sets another time")
    return int(gaps[gaps < _MISSING_ROW * usual].max())

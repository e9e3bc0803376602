"""History from samples that we hold ourselves, such as a file's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Self

import numpy as np
import promql_parser as promql

from alertscore.core.arrays import ints
from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.selector import Matcher, matchers_in
from alertscore.core.promql.syntax import constant, try_parse, unwrap
from alertscore.core.promql.threshold import COMPARISONS, MIRRORED
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import LATEST, Millis, ceil_div, describe_duration
from alertscore.service.history import DEFAULT_LOOKBACK, Chunk, Item, Result

if TYPE_CHECKING:
    from alertscore.service.history.evaluator import Evaluator

_CHUNK_POINTS = 1_000_000
_FEWEST_SPACED = 4  # samples; fewer show no usual gap
_MISSING_ROW = 1.5  # in usual gaps: a longer one has skipped a row


class LocalHistory(ABC):
    def __init__(self, lookback: Millis, ruler: Ruler) -> None:
        self._lookback = lookback
        self._ruler = ruler
        self._evaluator: Evaluator | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._evaluator:
            self._evaluator.close()

    @abstractmethod
    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        """The samples from one time to another, both included."""

    @abstractmethod
    def bounds(self) -> tuple[Millis, Millis]:
        """The times of the first and the last sample."""

    def lookback(self) -> Millis:
        return self._lookback

    def ruler(self) -> Ruler:
        """How the samples' server ran its rules."""
        return self._ruler

    def rules(self) -> list[Rule]:
        """Always raises, since samples come with no rules."""
        raise InputError("name a rule file or folder; only a server has rules of its own")

    def evaluate(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """Evaluate an expression with a Prometheus that is started on first use."""
        return self.evaluator().evaluate(expr, grid)

    def evaluate_at_once(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """The same as `evaluate`."""
        return self.evaluate(expr, grid)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Do the work for one item after another, since there is no server to wait for."""
        return map(work, items)

    def reading_ahead(self, steps: Iterator[None]) -> AbstractContextManager[None]:
        """Take none of the steps, since there is no server that could work meanwhile."""
        return nullcontext()

    @property
    def has_evaluated(self) -> bool:
        return self._evaluator is not None and self._evaluator.is_running

    def evaluator(self) -> "Evaluator":
        from alertscore.service.history.evaluator import Evaluator

        self._evaluator = self._evaluator or Evaluator(
            lambda query: self.select(list(query.matchers), query.start, query.end),
            self._lookback,
            self._ruler.interval,
        )
        return self._evaluator

    def names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        """The values of a label, or with None the labels, of the series that a selector finds."""
        series = self.select(matchers_in(selector) if selector else [], since, LATEST)
        return names_in((samples.labels for samples in series), label)

    def series(self, selector: str, start: Millis, end: Millis) -> list[Labels]:
        """The label sets that a selector finds between two times."""
        return [series.labels for series in self.select(matchers_in(selector), start, end)]

    def extent(self, selectors: Sequence[str] | None, grid: Grid) -> Grid | None:
        """The part of the grid from the first sample of any series to the last, or None."""
        start, end = self.bounds()
        first = ceil_div(start + grid.offset, grid.step)
        last = ceil_div(end + grid.offset, grid.step)
        part = grid.cut(first, last)
        return part if len(part) else None

    def series_extent(self, selector: str, grid: Grid) -> Grid | None:
        """The part of the grid from a selector's first sample to its last, or None."""
        start = grid.query_time(grid.first) - self._lookback
        end = grid.query_time(grid.last)
        inside = self.select(matchers_in(selector), start + 1, end)
        edges = [int(s.times[n]) + grid.offset for s in inside for n in (0, -1)]
        if not edges:
            return None
        return grid.between(min(edges), max(edges) + max(self._lookback, grid.step))


class FileHistory(LocalHistory):
    def __init__(self, series: Sequence[Samples], lookback: Millis = DEFAULT_LOOKBACK) -> None:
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

    def evaluate(self, expr: str, grid: Grid) -> Iterator[Chunk]:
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


def names_in(series: Iterable[Labels], label: str | None) -> list[str]:
    """The values of a label among some series, or with None the names of their labels."""
    pairs = (pair for labels in series for pair in labels.items())
    return sorted({value if label else name for name, value in pairs if label in (None, name)})


def fitting_lookback(
    series: Sequence[Samples], given: Millis | None, warn: Callable[[str], None]
) -> Millis:
    """Choose the lookback for a file: as `given`, or long enough to reach the next row.

    Rows further apart than the lookback would turn one long breach into many short ones.
    """
    spaced = [np.diff(samples.times) for samples in series if len(samples.times) >= _FEWEST_SPACED]
    gaps = max(spaced, key=lambda series_gaps: float(np.median(series_gaps)), default=ints([0]))
    usual = int(np.median(gaps))
    if usual <= (given or DEFAULT_LOOKBACK):
        return given or DEFAULT_LOOKBACK
    apart = f"a series' rows are {describe_duration(usual)} apart"
    if given:
        warn(f"{apart}, more than --lookback, so it has gaps between them")
        return given
    warn(
        f"{apart}, so each value is taken to last until the next row; --lookback sets another time"
    )
    return int(gaps[gaps < _MISSING_ROW * usual].max())

"""What every history has in common whose samples we hold ourselves."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher, matchers_in
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import LATEST, Millis, ceil_div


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

    def evaluate(self, expr: str, grid: Grid) -> Iterator[tuple[Grid, list[Series]]]:
        """Evaluate an expression with a Prometheus that is started on first use."""
        return self.evaluator().evaluate(expr, grid)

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
        pairs = (pair for samples in series for pair in samples.labels.items())
        return sorted({value if label else name for name, value in pairs if label in (None, name)})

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


if TYPE_CHECKING:
    from alertscore.service.history.evaluator import Evaluator

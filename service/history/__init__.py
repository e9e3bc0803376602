"""Where a replay gets the past: a server that speaks PromQL, or a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from alertscore.core.firing.grid import Grid, Series
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher
from alertscore.core.record.snapshots import Samples
from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import MINUTE, Millis

SCRAPE_LAG = MINUTE  # after this long, every scrape of a given time has been stored
DEFAULT_LOOKBACK = 5 * MINUTE  # Prometheus's

Chunk = tuple[Grid, list[Series]]  # an expression's results on one part of a grid
Item = TypeVar("Item")
Result = TypeVar("Result")


class History(Protocol):
    def evaluate(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """The expression's results, a chunk of the grid at a time, in order."""

    def evaluate_at_once(self, expr: str, grid: Grid) -> Iterator[Chunk]:
        """As `evaluate`, for results that are known to be few."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Do work that asks this history, for each item. A server takes several at once."""

    def reading_ahead(self, steps: Iterator[None]) -> AbstractContextManager[None]:
        """While the block runs, take steps that ask a server for what will be needed after it."""

    def extent(self, selectors: Sequence[str] | None, grid: Grid) -> Grid | None:
        """The part of the grid that has history, or None. `selectors` may be None if unknown."""

    def series_extent(self, selector: str, grid: Grid) -> Grid | None:
        """The part of the grid from a selector's first sample to its last, or None."""

    def rules(self) -> list[Rule]:
        """The rules that the server has loaded."""

    def names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        """The values of a label, or with None the labels, of the series that a selector finds."""

    def series(self, selector: str, start: Millis, end: Millis) -> list[Labels]:
        """The label sets that a selector finds. It may add some from just outside the range."""

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        """The raw samples from one time to another, both included."""

    def lookback(self) -> Millis:
        """For how long a query still sees a series' last sample."""

    def ruler(self) -> Ruler:
        """How the server runs its rules, as far as it says."""

    def bounds(self) -> tuple[Millis, Millis] | None:
        """The first and last sample, where that is known without asking."""

"""Finding where a server's series begin and end, with queries that load few samples."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from alertscore.core.firing.grid import Grid
from alertscore.core.times import DAY, Millis, ceil_div
from alertscore.service.history import Chunk

# Most series span the whole grid, so this many ticks at its end are tried first.
_EDGE_TICKS = 60
# A query over days loads many samples. So it starts with few, and grows while it finds nothing.
_FIRST_DAYS = 4
_GROWTH = 4


class ExtentSearch:
    """Searches one server, and remembers what it found."""

    def __init__(
        self,
        fetch: Callable[[str, Grid], list[Chunk]],
        lists_series: Callable[[Millis, Millis], bool],
        most_ticks: int,
    ) -> None:
        """`fetch` runs a range query of up to `most_ticks`, and `lists_series` asks the index."""
        self._fetch = fetch
        self._lists_series = cache(lists_series)
        self._most_ticks = most_ticks
        self._edges: dict[object, list[tuple[Grid, int | None]]] = {}
        # By what is asked, so that rules which run at once ask what they share only once.
        self._asking = defaultdict[object, threading.Lock](threading.Lock)

    def extent(self, selectors: Sequence[str] | None, grid: Grid) -> Grid | None:
        """The part of the grid in which the server has `up` or any of the selectors' series.

        `up` counts because a gap in a rule's own series is not a gap in the server's history.
        """
        scraped = self.series_extent("up", grid)
        if scraped and not (selectors and self._may_hold_more(scraped, grid)):
            return scraped
        extents = [scraped, *(self.series_extent(selector, grid) for selector in selectors or ())]
        parts = [part for part in extents if part is not None]
        if not parts:
            return None if selectors else grid
        return grid.cut(min(part.first for part in parts), max(part.last for part in parts))

    def _may_hold_more(self, part: Grid, grid: Grid) -> bool:
        """Whether the server's index lists any series in the grid before or after a part of it."""
        outside = []
        if grid.first < part.first:
            # A millisecond short, since the oldest block often begins at that very tick.
            outside.append((grid.query_time(grid.first - 1), grid.query_time(part.first - 1) - 1))
        if part.last < grid.last:
            outside.append((grid.query_time(part.last) + 1, grid.query_time(grid.last)))
        with self._asking["index"]:
            return any(self._lists_series(max(0, start), end) for start, end in outside)

    def series_extent(self, selector: str, grid: Grid) -> Grid | None:
        """The part of the grid from a selector's first sample to its last, or None."""
        first = self._edge(selector, grid, last=False)
        if first is None:
            return None
        return grid.cut(first, self._edge(selector, grid, last=True) or first)

    def _edge(self, selector: str, grid: Grid, last: bool) -> int | None:
        """`_find_edge` with a cache. The answer for a wider grid is reused if it lies inside."""
        key = selector, grid.step, grid.offset, last
        with self._asking[key]:
            searched = self._edges.setdefault(key, [])
            for wider, tick in searched:
                is_part = wider.first <= grid.first and grid.last <= wider.last
                if is_part and (tick is None or grid.first <= tick <= grid.last):
                    return tick
            searched.append((grid, tick := self._find_edge(selector, grid, last)))
            return tick

    def _find_edge(self, selector: str, grid: Grid, last: bool) -> int | None:
        """Find a selector's first or last tick: near the grid's end, or else by day and by step."""
        near = _end_of(grid, _EDGE_TICKS, last)
        tick = self._tick_with_samples(selector, near, last)
        if tick is not None or near == grid:
            return tick
        ticks_per_day = max(1, DAY // grid.step)
        days = Grid(
            ceil_div(grid.first, ticks_per_day),
            ceil_div(grid.last, ticks_per_day),
            grid.step * ticks_per_day,
            grid.offset,
        )
        while (day := self._tick_with_samples(selector, days, last)) is not None:
            inside = grid.cut((day - 1) * ticks_per_day + 1, day * ticks_per_day)
            tick = self._tick_with_samples(selector, inside, last)
            if tick is not None:
                return tick
            days = days.cut(days.first, day - 1) if last else days.cut(day + 1, days.last)
        return None

    def _tick_with_samples(self, selector: str, grid: Grid, last: bool) -> int | None:
        """The first or last tick of a grid that has a sample in the step before it."""
        # A millisecond short, since Prometheus 2 includes a range's left edge and 3 does not.
        expr = f"count(last_over_time({selector}[{max(1, grid.step - 1)}ms]))"
        size = _FIRST_DAYS if grid.step >= DAY / 2 else self._most_ticks
        while len(grid):
            part = _end_of(grid, size, last)
            ticks = [
                int(tick)
                for _, chunk in self._fetch(expr, part)
                for series in chunk
                for tick in series.ticks
            ]
            if ticks:
                return max(ticks) if last else min(ticks)
            if last:
                grid = grid.cut(grid.first, part.first - 1)
            else:
                grid = grid.cut(part.last + 1, grid.last)
            size = min(size * _GROWTH, self._most_ticks)
        return None


def _end_of(grid: Grid, size: int, last: bool) -> Grid:
    """The first `size` ticks of a grid, or the last."""
    if last:
        return grid.cut(grid.last - size + 1, grid.last)
    return grid.cut(grid.first, grid.first + size - 1)

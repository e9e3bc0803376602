"""Which part of a range has history, and in which part a rule's metrics exist."""

from collections.abc import Sequence

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.promql.syntax import selectors
from alertscore.core.rules.dead_selectors import dead_selectors_of_all
from alertscore.core.rules.rule import Rule, selectors_of
from alertscore.core.scoring.counts import Window
from alertscore.core.times import MINUTE, Millis, format_duration, format_time
from alertscore.service.errors import NoMetricsError
from alertscore.service.replay.engine import Engine, FiredRule

# A range that is shorter than asked for by no more than this gets no note.
_UNREMARKABLE = 5 * MINUTE
_MOSTLY = 0.9  # a selector that exists for less of the range than this gets a note


def available(engine: Engine, rules: Sequence[Rule], notes: list[str]) -> Window:
    """Cut the range to the time in which the rules' metrics exist. Raises if they never do."""
    asked = engine.window
    grid = min((engine.grid(rule, asked) for rule in rules), key=lambda grid: grid.step)
    if not len(grid):
        raise InputError(f"the range holds no multiple of the step, {format_duration(grid.step)}")
    read = selectors_of(rules)
    extent = engine.history.extent(read or None, grid)
    if extent is None:
        raise NoMetricsError(
            f"its metrics do not exist between {format_time(asked.start)} and "
            f"{format_time(asked.end)} ({', '.join(read)}); check the range and the names",
        )
    if len(extent) > engine.limits.replay_steps:
        raise InputError(
            f"{len(extent):,} steps exceed the limit of {engine.limits.replay_steps:,}; "
            "narrow --start and --end, or raise --step or limits.replay_steps"
        )
    start = asked.start if extent.first == grid.first else grid.time(extent.first)
    end = asked.end if extent.last == grid.last else grid.time(extent.last)
    remarkable = max(_UNREMARKABLE, grid.step)
    if engine.asked.start is not None and start - asked.start > remarkable:
        hint = "" if engine.history.bounds() else "; Prometheus keeps 15 days by default"
        notes.append(f"history starts later than you asked, at {format_time(start)}{hint}")
    if engine.asked.end is not None and engine.asked.end - end > remarkable:
        notes.append(f"history ends earlier than you asked, at {format_time(end)}")
    return Window(start, end, closed=True)


def covered(engine: Engine) -> Window | None:
    """The part of the range for which there is any history at all."""
    grid = Grid.within(engine.window.start, engine.window.end, MINUTE)
    extent = engine.history.extent(["up"], grid)
    if not extent:
        return None
    return Window(extent.time(extent.first), extent.time(extent.last), closed=True)


def observed(engine: Engine, expr: str, window: Window) -> Millis:
    """For how much of the window an expression had its metrics, and so could have fired."""
    grid = Grid.within(window.start, window.end, MINUTE)
    extents = (engine.history.series_extent(selector, grid) for selector in selectors(expr) or ())
    ticks = min((len(extent or ()) for extent in extents), default=len(grid))
    return min(ticks * grid.step, window.end - window.start)


def require_metrics(engine: Engine, fired: Sequence[FiredRule], notes: list[str]) -> None:
    """Raise if these rules were silent only because none of their metrics exists."""
    if any(len(part.stretches.first) for part in fired):
        return
    extents = _extents(engine, fired)
    missing = [selector for selector, (extent, _) in extents.items() if extent is None]
    if missing and len(missing) == len(extents):
        raise NoMetricsError(f"its metrics do not exist in this range ({', '.join(missing)})")
    if missing:
        notes.append(f"no series matches {', '.join(missing)} in this range")


def empty_selectors(engine: Engine, fired: Sequence[FiredRule]) -> list[str]:
    """The selectors that match nothing in the range, if that keeps all these rules from firing."""
    extents = _extents(engine, fired)
    empty = {selector for selector, (extent, _) in extents.items() if extent is None}
    return dead_selectors_of_all([part.rule for part in fired], empty.__contains__, {})


def short_series(engine: Engine, fired: Sequence[FiredRule]) -> list[str]:
    """A note for each selector that exists for only a part of the range."""
    return [
        f"{selector} exists only from {format_time(grid.time(extent.first))} to "
        f"{format_time(grid.time(extent.last))}; the rule could not fire at other times"
        for selector, (extent, grid) in _extents(engine, fired).items()
        if extent and len(extent) < _MOSTLY * len(grid)
    ]


def _extents(engine: Engine, fired: Sequence[FiredRule]) -> dict[str, tuple[Grid | None, Grid]]:
    """For each selector: the part of its rule's grid in which it exists, and that grid."""
    return {
        selector: (engine.history.series_extent(selector, part.grid), part.grid)
        for part in fired
        for selector in selectors(part.rule.expr) or []
    }

"""Making a rule ready to run on a history, which may lack what its recording rules would write."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.promql.metricsql import with_windows
from alertscore.core.promql.syntax import MAX_EXPRESSION, selectors
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import HOUR
from alertscore.service.history import History
from alertscore.service.replay.engine import Engine

_MAX_SUBSTITUTIONS = 50


def prepare(
    engine: Engine,
    rule: Rule,
    recordings: Sequence[Rule] = (),
    notes: list[str] | None = None,
    changed: Collection[str] = (),
) -> Rule:
    """Check a rule, give it the server's settings, and make it read only series with history.

    A recording rule is written out in place of its name if it was not recorded throughout, or is
    among those `changed`. Each such step is added to `notes`.
    """
    rule.check()
    ruler = engine.history.ruler()
    rule = ruler.running(rule)
    grid = engine.grid(rule, engine.window)
    unsettled = by_name(recordings, records=True)
    expr = rule.expr
    substitutions = 0
    while name := next((n for n in unsettled if n in expr and recording.uses(expr, n)), None):
        definitions = [ruler.running(definition) for definition in unsettled[name]]
        if name not in changed and _is_recorded_throughout(engine.history, definitions, grid):
            del unsettled[name]
            continue
        try:
            expr = recording.substitute(expr, definitions, grid.step)
        except InputError as error:
            raise InputError(f"{name} has no history, and cannot be substituted: {error}") from None
        if notes is not None:
            why = (
                "differs from the baseline's" if name in changed else "was not recorded throughout"
            )
            notes.append(f"{name} {why}, so its expression was substituted")
        substitutions += 1
        if substitutions > _MAX_SUBSTITUTIONS or len(expr) > MAX_EXPRESSION:
            raise InputError(
                "its recording rules have no history, and are too large to write out or refer to "
                "each other without end"
            )
    return replace(rule, expr=with_windows(expr) if ruler.is_vmalert else expr)


def _is_recorded_throughout(history: History, definitions: list[Rule], grid: Grid) -> bool:
    name = definitions[0].name
    recorded = history.series_extent(name, grid)
    if recorded is None:
        return False
    inputs = [selector for rule in definitions for selector in selectors(rule.expr) or []]
    whole = history.extent([name, *inputs], grid) or grid
    return (len(whole) - len(recorded)) * grid.step <= max(HOUR, definitions[0].interval)

"""The values that a loaded rule compares with its threshold, for the chart on its page."""

import threading
from functools import partial

from msgspec.structs import replace

from alertscore.core.firing.grid import Grid
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.times import MINUTE, Millis, ceil_div
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_in_subprocess

_MOST_STEPS = 45_000  # a month of minutes
_MOST_SERIES = 12
_FRESH = 5 * MINUTE

_one_at_a_time = threading.Lock()  # each reading is a process, and a query over the whole window


def rule_values(service: Service, name: str, length: Millis) -> Json | None:
    """The chart of a rule's values over the window that ends now. None if it has no threshold."""
    known = service.scoreboard.inputs().rules.get(name)
    if not (known and known.current and main_threshold(known.current[0].expr)):
        return None
    now = service.clock()
    asked = (known.current[0].expr, length, now // _FRESH)
    with _one_at_a_time:
        if service.last_chart is None or service.last_chart[0] != asked:
            task = Task(partial(_read, name, length), service.config, service.samples, now)
            service.last_chart = asked, run_in_subprocess(task, lambda _: True)
        return service.last_chart[1]


def _read(name: str, length: Millis, run: Run, _: Progress) -> Json | None:
    from alertscore.service.replay.diagnostics import chart, worse_sign
    from alertscore.service.replay.engine import prepare
    from alertscore.service.replay.replay_json import chart_json

    engine, known = run.require_engine("a chart"), run.scorer.inputs.rules[name]
    rule = prepare(engine, known.current[0], known.recordings)
    threshold = main_threshold(rule.expr)
    if threshold is None:
        return None
    window = run.scorer.window(length)
    step = rule.interval * ceil_div(length, rule.interval * _MOST_STEPS)
    # The server leaves out all but the worst series, so a large fleet costs little to send.
    worst = "topk" if worse_sign(threshold) > 0 else "bottomk"
    expr = f"{worst}({_MOST_SERIES}, {threshold.value_expr or threshold.operand}\n)"
    grid = Grid.within(max(0, window.start), window.end, step)
    drawn = chart(engine, replace(threshold, value_expr=expr), grid)
    return chart_json(drawn) if drawn else None

"""What each kind of run does, given its request as JSON."""

from collections.abc import Callable

from alertscore.service.files.rules import read_rule_paths
from alertscore.service.history import History
from alertscore.service.replay.basis import Basis
from alertscore.service.replay.engine import Engine, Progress, Range
from alertscore.service.replay.replay import Replay, run_replay
from alertscore.service.replay.tune import Tuning
from alertscore.service.replay.tune_result import tuning_json
from alertscore.service.runs.requests import ReplayRequest, TuningRequest
from alertscore.service.shapes import Json


def _replay(data: Json, history: History, basis: Basis, progress: Progress) -> Json:
    request = ReplayRequest.model_validate(data, context=basis.config.times(basis.now))
    replay = Replay(
        rules=[entry.rule for entry in request.entries()],
        only=[request.rule] if request.rule else [],
        baseline=request.baseline_rules(),
        replaces=request.replaces,
        verify=request.verify,
        chart=request.chart,
    )
    engine = Engine(history, basis, Range(request.start, request.end, request.step), progress)
    return run_replay(replay, engine, basis)


def _tuning(data: Json, history: History, basis: Basis, progress: Progress) -> Json:
    request = TuningRequest.model_validate(data, context=basis.config.times(basis.now))
    entries = request.entries()
    engine = Engine(history, basis, Range(request.start, request.end, request.step), progress)
    tuning = Tuning([entry.rule for entry in entries], request.rule, request, engine, basis)
    return tuning_json(tuning, entries, request.chart)[0]


def _shadow(_: Json, history: History, basis: Basis, progress: Progress) -> Json:
    shadow = basis.config.shadow
    windows = {name: n for name, n in basis.config.window_lengths.items() if n <= shadow.range}
    rules = [entry.rule for entry in read_rule_paths(shadow.files)]
    engine = Engine(history, basis, Range(basis.now - shadow.range, basis.now), progress)
    result = run_replay(Replay(rules=rules, windows=windows, explain=False), engine, basis)
    return {
        "rules": {
            entry["rule"]: entry["windows"] for entry in result["rules"] if "windows" in entry
        },
        "problems": [f"{e['rule']}: {e['message']}" for e in result["rules"] if "start" not in e],
    }


KINDS: dict[str, Callable[[Json, History, Basis, Progress], Json]] = {
    "replay": _replay,
    "tuning": _tuning,
    "shadow": _shadow,
}

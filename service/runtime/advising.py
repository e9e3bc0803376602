"""The job that keeps advice ready for the overview."""

from collections.abc import Callable
from hashlib import blake2b

from alertscore.core.scoring.inputs import ScoringInputs, last_loaded
from alertscore.core.times import DAY, HOUR, format_time
from alertscore.service.errors import SourceError
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_apart
from alertscore.service.scores.scoreboard import Scorecard
from alertscore.service.store import checkpoints
from alertscore.service.store.database import to_json

CHECKPOINT = "patch"
MOST_RULES = 200  # replaying more is too much to ask of a server unbidden
_REST = 2  # times as long as the last turn took


def refresh(service: Service, should_stop: Callable[[], bool]) -> None:
    """Work out the advice: daily, and when what it rests on has changed."""
    card, now = service.scoreboard.refresh(), service.clock()
    if not is_wanted(card):
        return
    basis = _basis(card.inputs)
    if last := checkpoints.get(service.db, CHECKPOINT):
        wait = HOUR if last["error"] else DAY
        if last["basis"] != basis:
            wait = _REST * last["took"]
        if 0 <= now - last["at"] < wait:
            return
    result, error = None, None
    try:
        task = Task(_advise, service.config, service.samples, now)
        if (result := run_apart(task, lambda _: not should_stop())) is None:
            return
    except SourceError as failure:
        error = str(failure)
    done = service.clock()
    stored = {"at": done, "took": done - now, "basis": basis, "result": result, "error": error}
    with service.db.write() as tx:
        checkpoints.put(tx, CHECKPOINT, stored)


def is_wanted(card: Scorecard) -> bool:
    """Whether the loaded rules are known, and few enough. A habit need not be a finding."""
    return 0 < sum(rule.loaded for rule in card.inputs.rules.values()) <= MOST_RULES


def latest(service: Service) -> Json | None:
    card = service.scoreboard.card
    if not (service.has_history and is_wanted(card)):
        return None
    stored = checkpoints.get(service.db, CHECKPOINT) or {}
    return {
        "at": format_time(stored.get("at")),
        "current": stored.get("basis") == _basis(card.inputs),
        "error": stored.get("error"),
        "result": stored.get("result"),
    }


def _basis(inputs: ScoringInputs) -> str:
    """A digest of all that the user can change and that the advice depends on."""
    versions = {
        name: known.versions[-1].at
        for name, known in inputs.rules.items()
        if known.loaded and known.versions
    }
    verdicts = {
        name: [table.ids[rows].tolist(), table.verdict[rows].tolist()]
        for name, table in sorted(inputs.alerts.items())
        if len(rows := table.verdict.nonzero()[0])
    }
    parts = (
        inputs.record.incidents.events,
        inputs.record.planned,
        versions,
        inputs.answers,
        verdicts,
    )
    return blake2b(to_json((*parts, inputs.paging.routing)).encode(), digest_size=8).hexdigest()


def _advise(run: Run, progress: Progress) -> Json:
    from alertscore.service.advice.advise import AdviceRequest, run_advice
    from alertscore.service.present.advice import advice_json

    request = AdviceRequest(rules=last_loaded(run.scorer.inputs))
    return advice_json(run_advice(request, run, progress))

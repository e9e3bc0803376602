"""Work on the loaded rules that the service keeps ready: advice, drills, and the watch."""

from collections.abc import Callable
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.record.answers import rejected_holes, said
from alertscore.core.scoring.inputs import ScoringInputs, last_loaded
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, format_time
from alertscore.service.errors import SourceError
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.run import Run
from alertscore.service.runtime.service import Service
from alertscore.service.runtime.worker import Task, run_in_subprocess
from alertscore.service.scores.scorecards import Scorecard
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database, to_json

MOST_RULES = 500  # with more, replaying them all in the background would overload the server
_RETRY = 2 * MINUTE
_REST = 2  # the least pause after a run, as a multiple of its duration
_OVERDUE = 2  # intervals without a run, after which no other process is taken to be doing it


class Recurring(Struct, frozen=True):
    """Work that is repeated in the background, with its last result stored as a checkpoint."""

    checkpoint: str
    work: Callable[[Run, Progress], Json]
    depends_on: Callable[[ScoringInputs], object]  # the inputs whose change makes it run again
    every: Millis = DAY

    def refresh(self, service: Service, should_stop: Callable[[], bool]) -> None:
        """Do the work if its interval has passed, or its inputs have changed."""
        card, now = service.scoreboard.refresh(), service.clock()
        if not _is_wanted(card):
            return
        basis = self._basis(card.inputs)
        last = self._last(service.db)
        if last:
            wait = self.every if last["basis"] == basis else _REST * last["took"]
            if last["error"]:
                wait = max(_RETRY, _REST * last["took"])
            tried: Millis = last.get("tried") or last["at"]
            if 0 <= now - tried < wait:
                return
        try:
            task = Task(self.work, service.config, service.samples, now)
            if (result := run_in_subprocess(task, lambda _: not should_stop())) is None:
                return
            outcome = {"at": service.clock(), "basis": basis, "result": result, "error": None}
        except SourceError as failure:
            # What was found before is still the best that is known, so it stays, with its age.
            outcome = {"at": None, "basis": None, "result": None, **last, "error": str(failure)}
        done = service.clock()
        with service.db.write() as tx:
            checkpoints.put(tx, self.checkpoint, outcome | {"tried": done, "took": done - now})

    def latest(self, service: Service) -> Json | None:
        """The last result, and whether it is current. None where the work is not done at all."""
        card = service.scoreboard.card
        if not _is_wanted(card):
            return None
        last = self._last(service.db)
        # The `digest` command may have no server, while the service keeps the result fresh.
        is_done_elsewhere = service.clock() - last.get("tried", 0) < _OVERDUE * self.every
        if service.has_history or is_done_elsewhere:
            return self._json(last, card.inputs)
        return None

    def stored(self, db: Database, inputs: ScoringInputs) -> Json:
        """The last result in a store, and whether it was made from these inputs."""
        return self._json(self._last(db), inputs)

    def _last(self, db: Database) -> Json:
        return checkpoints.get(db, self.checkpoint) or {}

    def _json(self, last: Json, inputs: ScoringInputs) -> Json:
        return {
            "at": format_time(last.get("at")),
            "current": last.get("basis") == self._basis(inputs),
            "error": last.get("error"),
            "result": last.get("result"),
        }

    def _basis(self, inputs: ScoringInputs) -> str:
        return blake2b(to_json(self.depends_on(inputs)).encode(), digest_size=8).hexdigest()


def _is_wanted(card: Scorecard) -> bool:
    """Whether the loaded rules are known, and few enough."""
    return 0 < sum(rule.loaded for rule in card.inputs.rules.values()) <= MOST_RULES


def _rules_routes_and_incidents(inputs: ScoringInputs) -> object:
    versions = {
        name: (known.versions[-1].at, [rule.expr for rule in known.recordings])
        for name, known in inputs.rules.items()
        if known.loaded and known.versions
    }
    return versions, inputs.paging.routing, inputs.record.incidents.events, inputs.record.planned


def _rules_routes_incidents_and_holes(inputs: ScoringInputs) -> object:
    return _rules_routes_and_incidents(inputs), sorted(rejected_holes(inputs.answers))


def _all_judgements(inputs: ScoringInputs) -> object:
    verdicts = {
        name: [table.ids[rows].tolist(), table.verdict[rows].tolist()]
        for name, table in sorted(inputs.alerts.items())
        if len(rows := table.verdict.nonzero()[0])
    }
    return _rules_routes_and_incidents(inputs), inputs.answers, verdicts


def _advise(run: Run, progress: Progress) -> Json:
    from alertscore.service.advice.advice_text import advice_json
    from alertscore.service.advice.advise import AdviceRequest, run_advice

    request = AdviceRequest(rules=last_loaded(run.scorer.inputs))
    if run.scorer.config.prometheus.url:  # as the command does, so that both give one patch
        request = AdviceRequest.of([], run)
    return advice_json(run_advice(replace(request, pictures=True), run, progress))


def _drill(run: Run, progress: Progress) -> Json:
    from alertscore.service.drills.drill import run_drills
    from alertscore.service.drills.drill_report import drills_json

    return drills_json(run_drills(last_loaded(run.scorer.inputs), run, progress))


def _watch(run: Run, progress: Progress) -> Json:
    from alertscore.service.advice.watch import watch, watch_json

    return watch_json(watch(last_loaded(run.scorer.inputs), run, progress))


WATCH = Recurring("watch", _watch, _rules_routes_and_incidents, every=6 * HOUR)
ADVICE = Recurring("patch", _advise, _all_judgements)
DRILLS = Recurring("drill results", _drill, _rules_routes_incidents_and_holes)


def latest_drills(service: Service) -> Json | None:
    """The latest drills. A hole that was rejected since is set aside, without another run."""
    latest = DRILLS.latest(service)
    if latest and (result := latest["result"]):
        rejected = rejected_holes(service.scoreboard.card.inputs.answers)
        listed = [*result["alerting"], *result["holes"], *result["rejected"]]
        still_open = [hole for hole in listed if hole["id"] not in rejected]
        result["alerting"] = [hole for hole in still_open if "failure" not in hole]
        result["holes"] = [hole for hole in still_open if "failure" in hole]
        result["rejected"] = [hole for hole in listed if hole["id"] in rejected]
    return latest


def latest_changes(service: Service) -> list[Json]:
    """The latest watch on changed rules, less what the user has answered or accepted since."""
    latest = WATCH.latest(service)
    changes: list[Json] = latest["result"]["changes"] if latest and latest["result"] else []
    answers = service.scoreboard.card.inputs.answers.get("", {})
    for change in changes:
        change["questions"] = [q for q in change["questions"] if said(answers, q["id"]) is None]
        if said(answers, change.get("loss_id") or "") is False:
            change["lost"] = []
    return changes

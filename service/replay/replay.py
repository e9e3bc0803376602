"""A replay from start to finish: rules in, the report's JSON out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.replay import recording
from alertscore.core.replay.compare import compare
from alertscore.core.replay.firing import combine
from alertscore.core.replay.gates import Gates
from alertscore.core.replay.rules import Rule, by_name
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.windows import Score, Window, count, score
from alertscore.core.times import Millis, format_time
from alertscore.service import shapes
from alertscore.service.errors import SourceError
from alertscore.service.history.http import UnreachableError
from alertscore.service.replay import evidence
from alertscore.service.replay.basis import Basis
from alertscore.service.replay.engine import Engine, Fired, NothingToScoreError
from alertscore.service.shapes import Json


@dataclass(frozen=True, kw_only=True)
class Replay:
    rules: Sequence[Rule]
    only: Sequence[str] = ()
    baseline: Sequence[Rule] | None = None
    replaces: Mapping[str, str] = field(default_factory=dict)
    gates: Gates = field(default_factory=Gates)
    verify: bool = False
    chart: bool = False
    windows: Mapping[str, Millis] = field(default_factory=dict)  # also count these, at its end
    explain: bool = True  # the reasons for misses and the forecasts cost further queries

    @cached_property
    def changed_recordings(self) -> set[str]:
        """What was recorded under these names cannot stand for both versions."""
        return recording.changed(self.baseline or [], self.rules)


def require_rule(name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise InputError(f"there is no alerting rule {quoted(name)}; {suggest(name, known)}")


def run_replay(request: Replay, engine: Engine, basis: Basis) -> Json:
    candidates, old = by_name(request.rules), by_name(request.baseline or [])
    if not candidates and not old:
        raise InputError("there are no alerting rules to replay")
    for name in (*request.only, *request.replaces):
        require_rule(name, candidates)
    replaces = {
        n: new
        for n, rules in candidates.items()
        for r in rules
        if (new := r.annotation("replaces"))
    }
    replaces |= request.replaces
    if request.baseline is not None:
        for name in request.replaces.values():
            require_rule(name, old)
    # A rule that the change deletes is compared with silence.
    removed = [name for name in old if name not in candidates and name not in replaces.values()]
    names = list(dict.fromkeys(request.only)) or [
        name for name in (*candidates, *removed) if name not in basis.config.exclude_rules
    ]
    entries = []
    for done, name in enumerate(names):
        job = _Job(request, engine, basis, name, replaces.get(name), (done, len(names)))
        entries.append(
            job.run(
                candidates.get(name, []), old.get(replaces.get(name, name)) or old.get(name, [])
            )
        )
        engine.progress((done + 1) / len(names))
    scored = [entry for entry in entries if "start" in entry]
    notes = (
        []
        if len(basis.snapshot.record.incidents)
        else [
            "no incident is recorded, so alerts that match nothing are unreviewed rather than false"
        ]
    )
    return {
        "start": min(
            (entry["start"] for entry in scored), default=format_time(engine.window.start)
        ),
        "end": max((entry["end"] for entry in scored), default=format_time(engine.window.end)),
        "notes": notes if basis.config.scoring.unmatched == "auto" else [],
        "rules": entries,
    }


def replayed_json(
    judgement: Judgement, window: Window, reasons: Mapping[int, str] = {}
) -> tuple[Score, Json]:
    result = score(judgement, window)
    unscoped = shapes.is_unscoped(judgement, window)
    entry = shapes.score_json(judgement.alerts.rule, result, judgement.settings, unscoped)
    entry |= {
        "status": "scored",
        "start": format_time(window.start),
        "end": format_time(window.end),
    }
    return result, entry | shapes.details_json(judgement, window, reasons)


@dataclass
class _Job:
    """The rules of one name, and the ones they take the place of."""

    request: Replay
    engine: Engine
    basis: Basis
    name: str
    replaces: str | None
    place: tuple[int, int]
    notes: list[str] = field(default_factory=list)

    def run(self, rules: list[Rule], old: list[Rule]) -> Json:
        try:
            entry = self._score(rules, old)
        except UnreachableError:
            raise
        except (InputError, SourceError) as error:
            entry = {
                "rule": self.name,
                "status": error.status if isinstance(error, NothingToScoreError) else "error",
                "message": str(error),
                "events": dict.fromkeys(("tp", "fp", "fn", "precision", "recall", "f1")),
                "time": dict.fromkeys(("tp", "fp", "fn", "tn")),
                "alerts": [],
                "incidents": [],
                "notes": [],
                "gates": [asdict(gate) for gate in self.request.gates.check(None, None)],
            }
        entry["notes"] = list(dict.fromkeys([*self.notes, *entry["notes"]]))
        return entry

    def _score(self, rules: list[Rule], old: list[Rule]) -> Json:
        engine, request = self.engine, self.request
        rules = self._prepare(rules, request.rules)
        try:
            old = self._prepare(old, request.baseline or [])
        except InputError as error:
            raise InputError(f"in the baseline: {error}") from None
        window = engine.available([*rules, *old], self.notes)
        fired = [engine.fire(rule, window, self._progress) for rule in rules]
        before = fired if old == rules else [engine.fire(rule, window) for rule in old]
        try:
            engine.require_metrics(fired or before, self.notes)
        except NothingToScoreError as error:
            # A misspelt metric silences a rule that used to work, and the comparison must show it.
            if not any(len(part.alerts) for part in before):
                raise
            self.notes.append(str(error))

        judgement = self._judge(self.name, fired, window, self.replaces)
        reasons = (
            evidence.explain_misses(engine, fired, judgement) if request.explain and fired else {}
        )
        result, entry = replayed_json(judgement, window, reasons)
        if not rules:
            entry |= {
                "status": "removed",
                "message": "is in the baseline only, so it would never fire",
            }
        elif not len(judgement.alerts):
            entry |= {"status": "never_fired", "message": "never fired in this range"}

        for label, length in request.windows.items():
            counts = count(judgement, Window.ending(window.end, length))
            entry.setdefault("windows", {})[label] = shapes.counts_json(counts)
        self.notes += shapes.circular_notes(self.basis.config, rules)

        lost = None if request.baseline is None else 0
        if old:
            baseline = self._judge(old[0].name, before, window, None)
            comparison = compare(baseline, judgement, window)
            entry["baseline"] = replayed_json(baseline, window)[1]
            entry["comparison"] = shapes.comparison_json(comparison, baseline, judgement)
            lost = len(comparison.lost)
        elif request.baseline is not None:
            self.notes.append("is not in the baseline; if it was renamed, pass --replaces NEW=OLD")
        if not (len(judgement.record.incidents) or judgement.implied):
            lost = None
        gates = request.gates.check(
            result, lost, judged=not result.outcomes[AlertOutcome.UNREVIEWED]
        )
        entry["gates"] = [asdict(gate) for gate in gates if rules or gate.gate == "no_new_misses"]
        if fired:
            self._add_evidence(entry, fired, judgement, window)
        return entry

    def _add_evidence(
        self, entry: Json, fired: list[Fired], judgement: Judgement, window: Window
    ) -> None:
        if self.request.verify:
            entry["verify"] = evidence.verification(self.engine, fired, judgement, window)
        try:
            self.engine.note_short_series(fired, self.notes)
            if self.request.explain and (forecasts := evidence.forecasts(self.engine, fired)):
                entry["forecasts"] = forecasts
            if self.request.chart:
                threshold = main_threshold(fired[0].rule.expr)
                entry["chart"] = evidence.chart(self.engine, threshold, fired[0].grid)
        except (InputError, SourceError) as error:
            self.notes.append(f"its underlying values could not be read: {error}")

    def _prepare(self, rules: list[Rule], file: Sequence[Rule]) -> list[Rule]:
        recordings = [rule for rule in file if rule.records]
        changed = self.request.changed_recordings
        return [self.engine.prepare(rule, recordings, self.notes, changed) for rule in rules]

    def _judge(
        self, name: str, fired: list[Fired], window: Window, replaces: str | None
    ) -> Judgement:
        standard = self.basis.standard(name, [part.rule for part in fired], replaces)
        return standard.judge(combine(name, [part.alerts for part in fired]), window)

    def _progress(self, share: float) -> None:
        self.engine.progress((self.place[0] + share) / self.place[1])

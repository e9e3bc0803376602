"""A replay from start to finish."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.replay.firing import combine
from alertscore.core.replay.gates import Gates
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Score, Window
from alertscore.core.wording import some
from alertscore.service.errors import SourceError
from alertscore.service.history import History
from alertscore.service.history.http import UnreachableError
from alertscore.service.replay import diagnostics
from alertscore.service.replay.engine import Engine, Fired, NoMetricsError, Progress, Range
from alertscore.service.replay.results import Replayed, ReplayResult, RuleReplay, Status
from alertscore.service.scores.results import INFERRED, circular_notes
from alertscore.service.scores.scorer import Scorer, settled_by

_UNJUDGED = "no incident is recorded, so alerts that match nothing are unreviewed rather than false"


@dataclass(frozen=True, kw_only=True)
class ReplayRequest:
    rules: Sequence[Rule]
    range: Range = field(default_factory=Range)
    only: Sequence[str] = ()
    baseline: Sequence[Rule] | None = None
    replaces: Mapping[str, str] = field(default_factory=dict)
    gates: Gates = field(default_factory=Gates)
    verify: bool = False
    chart: bool = False

    explain: bool = True  # the reasons for misses and the forecasts cost further queries

    @cached_property
    def changed_recordings(self) -> set[str]:
        """What was recorded under these names cannot stand for both versions."""
        return recording.changed(self.baseline or [], self.rules)


def require_rule(name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise InputError(f"there is no alerting rule {quoted(name)}; {suggest(name, known)}")


def run_replay(
    request: ReplayRequest, history: History, scorer: Scorer, progress: Progress = lambda _: None
) -> ReplayResult:
    engine = Engine(history, scorer, request.range, progress)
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
        name for name in (*candidates, *removed) if name not in scorer.config.exclude_rules
    ]
    replays = []
    for done, name in enumerate(names):
        job = _Job(
            request, engine, scorer, RuleReplay(name), replaces.get(name), (done, len(names))
        )
        before = old.get(replaces.get(name, name)) or old.get(name, [])
        replays.append(job.run(candidates.get(name, []), before))
        progress((done + 1) / len(names))
    windows = [r.candidate.result.window for r in replays if r.candidate] or [engine.window]
    whole = Window(min(w.start for w in windows), max(w.end for w in windows), closed=True)
    unjudged = scorer.settings().unmatched == "auto" and not len(scorer.inputs.record.incidents)
    return ReplayResult(whole, [_UNJUDGED] if unjudged else [INFERRED] * scorer.infers(), replays)


@dataclass
class _Job:
    """Fills in one rule's replay."""

    request: ReplayRequest
    engine: Engine
    scorer: Scorer
    replay: RuleReplay
    replaces: str | None
    place: tuple[int, int]

    def run(self, rules: list[Rule], old: list[Rule]) -> RuleReplay:
        self.replay.rules = given = [*rules, *recording.read_by(rules, self.request.rules)]
        try:
            self._score(rules, old)
        except UnreachableError:
            raise
        except (InputError, SourceError) as error:
            status: Status = "no_metrics" if isinstance(error, NoMetricsError) else "error"
            gates = self.request.gates.check(None, None)
            return RuleReplay(
                self.replay.rule, status, str(error), self.replay.notes, gates=gates, rules=given
            )
        return self.replay

    def _score(self, rules: list[Rule], old: list[Rule]) -> None:
        request, replay = self.request, self.replay
        window, fired, before = self._fire(rules, old)
        judgement, baseline = self._judge(old[0].name if old else None, fired, before, window)
        explain = request.explain and fired
        reasons = diagnostics.explain_misses(self.engine, fired, judgement) if explain else {}
        replay.candidate = Replayed.of(judgement, window, reasons)
        replay.step = min(part.grid.step for part in fired or before)
        if not rules:
            replay.status = "removed"
            replay.message = "is in the baseline only, so it would never fire"
        elif replay.lacks_metrics:
            replay.status = "never_fired"
        elif not len(judgement.alerts):
            replay.status, replay.message = "never_fired", "never fired in this range"
        replay.notes += circular_notes(self.scorer.config, [part.rule for part in fired])
        if baseline:
            replay.compare_with(baseline)
        elif request.baseline is not None:
            replay.notes.append(
                "is not in the baseline; if it was renamed, pass --replaces NEW=OLD"
            )
        if replay.gained and not baseline:
            gained = some([f'"{incident.name}"' for incident in replay.gained], 3)
            replay.notes.append(f"also catches what the live rule does not answer for: {gained}")
        self._check_gates(judgement, replay.candidate.result.score)
        if fired:
            self._diagnose(fired, judgement, window)

    def _fire(self, rules: list[Rule], old: list[Rule]) -> tuple[Window, list[Fired], list[Fired]]:
        engine, request, notes = self.engine, self.request, self.replay.notes
        rules = self._prepare(rules, request.rules)
        try:
            old = self._prepare(old, request.baseline or [])
        except InputError as error:
            raise InputError(f"in the baseline: {error}") from None
        window = engine.available([*rules, *old], notes)
        fired = [engine.fire(rule, window, self._progress) for rule in rules]
        before = fired if old == rules else [engine.fire(rule, window) for rule in old]
        try:
            engine.require_metrics(fired or before, notes)
        except NoMetricsError as error:
            # A misspelt metric silences a rule that used to work, and the comparison must show it.
            if not any(len(part.alerts) for part in before):
                raise
            notes.append(str(error))
            self.replay.lacks_metrics, self.replay.message = True, f"cannot fire, since {error}"
        return window, fired, before

    def _check_gates(self, judgement: Judgement, score: Score) -> None:
        replay, lost = self.replay, None
        if self.request.baseline is not None and (judgement.recorded or judgement.implied):
            lost = len(replay.comparison.lost) if replay.comparison else 0
        gates = self.request.gates.check(score, lost, not score.unreviewed)
        replay.gates = [g for g in gates if replay.status != "removed" or g.gate == "no_new_misses"]

    def _diagnose(self, fired: list[Fired], judgement: Judgement, window: Window) -> None:
        engine, replay = self.engine, self.replay
        if self.request.verify:
            replay.verification = diagnostics.verification(engine, fired, judgement, window)
        try:
            engine.note_short_series(fired, replay.notes)
            if self.request.explain:
                replay.forecasts = diagnostics.forecasts(engine, fired)
            if self.request.chart:
                threshold = main_threshold(fired[0].rule.expr)
                replay.chart = diagnostics.chart(engine, threshold, fired[0].grid)
                replay.charted = True
        except (InputError, SourceError) as error:
            replay.notes.append(f"its underlying values could not be read: {error}")

    def _prepare(self, rules: list[Rule], file: Sequence[Rule]) -> list[Rule]:
        recordings = [rule for rule in file if rule.records]
        changed = self.request.changed_recordings
        return [self.engine.prepare(r, recordings, self.replay.notes, changed) for r in rules]

    def _judge(
        self, old_name: str | None, fired: list[Fired], before: list[Fired], window: Window
    ) -> tuple[Judgement, Judgement | None]:
        """The candidate and its baseline, held to the same incidents."""
        name, baseline = self.replay.rule, None
        expected = self.scorer.expectations(name, [part.rule for part in fired], self.replaces)
        if old_name:
            alerts = combine(old_name, [part.alerts for part in before])
            own = self.scorer.expectations(old_name, [part.rule for part in before])
            baseline = own.judge(alerts, window)
            if own.inferrer:
                expected = settled_by(expected, baseline)
                baseline = settled_by(own, baseline).judge(alerts, window)
        return expected.judge(combine(name, [part.alerts for part in fired]), window), baseline

    def _progress(self, share: float) -> None:
        self.engine.progress((self.place[0] + share) / self.place[1])

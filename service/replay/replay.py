"""A replay from start to finish."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.replay.firing import combine
from alertscore.core.replay.gates import GateResult, Gates
from alertscore.core.rules import recording
from alertscore.core.rules.routing import Routing
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.ruler import Ruler
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Window
from alertscore.core.wording import some
from alertscore.service.errors import MissingProgramError, SourceError
from alertscore.service.history.http import UnreachableError
from alertscore.service.history.past import Past
from alertscore.service.replay import diagnostics
from alertscore.service.replay.cases import CaseReplayer, SnapshotReplay
from alertscore.service.replay.engine import Engine, Fired, NoMetricsError, Progress, Range
from alertscore.service.replay.notifying import with_notifications
from alertscore.service.replay.regressions import regressions_of
from alertscore.service.replay.results import Replayed, ReplayResult, RuleReplay
from alertscore.service.scores.results import INFERRED, circular_notes
from alertscore.service.scores.scorer import Scorer, settled_by

_REMOVED = "is in the baseline only, so it would never fire"
_UNJUDGED = "no incident is recorded, so alerts that match nothing are unreviewed rather than false"


@dataclass(frozen=True, kw_only=True)
class ReplayRequest:
    rules: Sequence[Rule]
    range: Range = field(default_factory=Range)
    only: Sequence[str] = ()
    baseline: Sequence[Rule] | None = None
    replaces: Mapping[str, str] = field(default_factory=dict)
    gates: Gates = field(default_factory=Gates)
    old_routing: Routing | None = None  # the baseline's, if that differs too
    notes: Sequence[str] = ()  # on how the rules were read, for whoever sees only the result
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
    request: ReplayRequest, past: Past, scorer: Scorer, progress: Progress = lambda _: None
) -> ReplayResult:
    engine = Engine(past.history, scorer, request.range, progress) if past.history else None
    if request.verify:
        past.unbroken("--verify")

    @cache
    def replayer_beside(window: Window | None) -> CaseReplayer | None:
        return (
            CaseReplayer(past.snapshots, scorer, request.range, window) if past.snapshots else None
        )

    if engine:
        whole = engine.window
    elif alone := replayer_beside(None):
        whole = alone.window
    else:
        raise InputError("no snapshot lies between --start and --end")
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
        replay, rules = RuleReplay(name, "snapshots_only"), candidates.get(name, [])
        before = old.get(replaces.get(name, name)) or old.get(name, [])
        if engine:
            replay.status = "scored"
            job = _Job(request, engine, scorer, replay, replaces.get(name), (done, len(names)))
            replay = job.run(rules, before)
        window = replay.candidate.result.window if replay.candidate else None
        if past.snapshots and engine and not window:
            window = engine.covered()
        if replayer := replayer_beside(window):
            _add_cases(replay, replayer, request, scorer, rules, before)
        replay.is_changed = request.baseline is not None and _differ(rules, before, request)
        replay.gates = _gates(replay, request)
        replays.append(replay)
        progress((done + 1) / len(names))

    windows = [r.candidate.result.window for r in replays if r.candidate] or [whole]
    whole = Window(min(w.start for w in windows), max(w.end for w in windows), closed=True)
    unjudged = scorer.settings().unmatched == "auto" and not len(scorer.inputs.record.incidents)
    notes = [_UNJUDGED] if unjudged else [INFERRED] * scorer.infers()
    source = past.history or past.snapshots
    result = with_notifications(
        ReplayResult(whole, [*notes, *dict.fromkeys(request.notes)], replays),
        scorer,
        source.ruler() if source else Ruler(),
        request.baseline is not None,
        request.old_routing,
    )
    if margins := request.gates.no_regressions:
        return replace(result, regressions=regressions_of(result, margins))
    return result


def _differ(rules: Sequence[Rule], old: Sequence[Rule], request: ReplayRequest) -> bool:
    """In what decides when they fire, and what they are routed by."""
    read = {
        rule.name for rule in recording.read_by(rules, [*request.rules, *(request.baseline or [])])
    }
    read -= by_name(request.rules, records=True).keys() - request.changed_recordings
    return bool(read) or len(rules) != len(old) or not all(any(map(r.is_like, old)) for r in rules)


def _add_cases(
    replay: RuleReplay,
    replayer: CaseReplayer,
    request: ReplayRequest,
    scorer: Scorer,
    rules: list[Rule],
    old: list[Rule],
) -> None:
    def run(
        name: str, own: list[Rule], file: Sequence[Rule], side: Replayed | None
    ) -> SnapshotReplay:
        expected = scorer.expectations(name, own, old[0].name if old else None)
        known = side.listing.judgement.alerts if side else None
        recordings = [rule for rule in file if rule.records]
        return replayer.replay(name, own, recordings, expected, known, request.changed_recordings)

    if replay.status == "error":
        return
    replay.rules = replay.rules or [*rules, *recording.read_by(rules, request.rules)]
    try:
        new = run(replay.rule, rules, request.rules, replay.candidate)
        before = run(old[0].name, old, request.baseline or [], replay.baseline) if old else None
    except (InputError, SourceError) as error:
        if replay.status != "snapshots_only":
            replay.notes.append(f"was not replayed on the snapshots: {error}")
            return
        if isinstance(error, UnreachableError | MissingProgramError):
            raise
        replay.status, replay.message = "error", str(error)
        return
    replay.on_snapshots, replay.baseline_on_snapshots = new, before
    if replay.status == "snapshots_only" and new.absent:
        replay.dead = f"nothing in any snapshot matches {some(new.absent, 2)}"
    elif replay.status == "snapshots_only" and not rules:
        replay.status, replay.message = "removed", _REMOVED
    elif replay.status == "no_metrics" and not new.absent:  # the server has lost them since
        replay.dead = None
    for case in new.cases if before else ():
        if case.outcome == "not_responsible" and case in replay.lost_on_snapshots:
            missed = replace(case, outcome="missed", reason="the baseline caught it")
            new.cases[new.cases.index(case)] = missed


def _gates(replay: RuleReplay, request: ReplayRequest) -> list[GateResult]:
    score, lost = replay.candidate.result.score if replay.candidate else None, None
    if not (score or replay.on_snapshots):
        return request.gates.check(None, None)
    if not replay.incidents:
        return request.gates.without_incidents()
    if request.baseline is not None:
        lost = len(replay.lost_on_snapshots) + len(
            replay.comparison.lost if replay.comparison else ()
        )
    gates = request.gates.check(score, lost, bool(score and not score.unreviewed))
    return [g for g in gates if replay.status != "removed" or g.gate == "no_new_misses"]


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
            notes, text = self.replay.notes, str(error)
            if isinstance(error, NoMetricsError):
                dead = text if rules else None
                return RuleReplay(
                    self.replay.rule, "no_metrics", text, notes, rules=given, dead=dead
                )
            return RuleReplay(self.replay.rule, "error", text, notes, rules=given)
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
            replay.status, replay.message = "removed", _REMOVED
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
        silent = request.gates.no_regressions and not len(judgement.alerts)
        if silent and (absent := self.engine.dead_selectors(fired)):
            replay.dead = f"nothing in this range matches {some(absent, 2)}"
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

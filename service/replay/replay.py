"""A replay from start to finish."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.replay.firing import combine
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.rules.ruler import Ruler
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Window
from alertscore.core.wording import some
from alertscore.service.errors import SourceError, UnreachableError, noting
from alertscore.service.history.past import Past
from alertscore.service.progress import Progress
from alertscore.service.replay import diagnostics
from alertscore.service.replay.beside import add_cases
from alertscore.service.replay.cases import CaseReplayer
from alertscore.service.replay.engine import Engine, Fired, NoMetricsError
from alertscore.service.replay.notifying import with_notifications
from alertscore.service.replay.regressions import gates_of, regressions_of, starved
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import REMOVED, Replayed, ReplayResult, RuleReplay
from alertscore.service.scores.results import INFERRED, circular_notes
from alertscore.service.scores.scorer import Scorer, settled_by

_UNJUDGED = "no incident is recorded, so alerts that match nothing are unreviewed rather than false"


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
            add_cases(replay, replayer, request, scorer, rules, before)
        replay.is_changed = request.changes(rules, before)
        replay.dead = starved(rules, request) or replay.dead
        replay.gates = gates_of(replay, request)
        replays.append(replay)
        progress((done + 1) / len(names))

    windows = [r.candidate.result.window for r in replays if r.candidate] or [whole]
    whole = Window(min(w.start for w in windows), max(w.end for w in windows), closed=True)
    unjudged = scorer.settings().unmatched == "auto" and not len(scorer.inputs.record.incidents)
    notes = [_UNJUDGED] if unjudged else [INFERRED] * scorer.infers()
    source = past.history or past.snapshots
    result = with_notifications(
        ReplayResult(
            whole, [*notes, *request.unread.values()], replays, unread=list(request.unread.values())
        ),
        scorer,
        source.ruler() if source else Ruler(),
        request.baseline is not None,
        request.old_routing,
    )
    if margins := request.gates.no_regressions:
        known = request.unread if request.unread_before is None else request.unread_before
        unread = {name: text for name, text in request.unread.items() if name not in known}
        return replace(result, regressions=regressions_of(result, margins, unread))
    return result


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
            replay.status, replay.message = "removed", REMOVED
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
        rules, old = self._prepare(rules, request.rules), old[:]
        with self._in_baseline(old):
            old[:] = self._prepare(old, request.baseline or [])
        window = engine.available([*rules, *old], notes)
        fired, before = [engine.fire(rule, window, self._progress) for rule in rules], []
        with self._in_baseline(old):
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

    @contextmanager
    def _in_baseline(self, old: list[Rule]) -> Iterator[None]:
        """Under the gate, mending a rule that could not run is a change from silence."""
        problems: list[str] = []
        with noting(problems.append, "in the baseline: "):
            yield
        if problems and not (self.request.gates.no_regressions and self.replay.rules):
            raise InputError(problems[0])
        if problems:
            self.replay.baseline_error = problems[0]
            old.clear()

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

"""Today's rules replayed, and judged as if they had been live all along."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from alertscore.core.errors import InputError
from alertscore.core.record.events import Incident
from alertscore.core.replay.firing import combine
from alertscore.core.replay.regressions import Catch, catches_of
from alertscore.core.rules import recording
from alertscore.core.rules.known import KnownRule, Version, annotated
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.tables import REAL, Record
from alertscore.core.scoring.windows import Window, score
from alertscore.core.times import HOUR
from alertscore.service.errors import noting
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.engine import Engine
from alertscore.service.scores.scorer import Scorer
from alertscore.service.sources.incident_evidence import Searcher
from alertscore.service.sources.rule_evidence import Surveyor

_MOST_SEARCHES = 30
_EARLIER = 2 / 3  # of the history: changes are chosen on it, and tested on the rest


@dataclass(frozen=True)
class Today:
    engine: Engine
    scorer: Scorer
    window: Window
    recordings: list[Rule]
    rules: dict[str, list[Rule]]  # as they are written; only those that could be replayed
    skipped: dict[str, str]

    @property
    def earlier(self) -> Window:
        length = self.window.end - self.window.start
        return Window(self.window.start, self.window.start + round(length * _EARLIER), closed=True)

    @property
    def later(self) -> Window:
        return Window(self.earlier.end, self.window.end)

    @cached_property
    def judgements(self) -> dict[str, Judgement]:
        return {name: self.scorer.judge(name) for name in self.rules}

    @cached_property
    def findings(self) -> dict[str, Finding]:
        return {
            name: self.scorer.finding(judgement, score(judgement, self.window), self.window)
            for name, judgement in self.judgements.items()
        }

    @cached_property
    def catches(self) -> dict[str, list[Catch]]:
        return {name: catches_of(each, self.window) for name, each in self.judgements.items()}

    @cached_property
    def uncaught(self) -> list[Incident]:
        record = self.scorer.inputs.record
        counts = self.window.holds(record.incidents.start) & ~record.incidents_in_maintenance
        caught = {catch.incident.id for own in self.catches.values() for catch in own}
        pairs = zip(record.incidents.events, counts, strict=True)
        return [incident for incident, own in pairs if own and incident.id not in caught]


def replay_today(given: Sequence[Rule], engine: Engine, live: Scorer, progress: Progress) -> Today:
    recordings, skipped = [rule for rule in given if rule.records], dict[str, str]()
    named = {n: own for n, own in by_name(given).items() if n not in live.config.exclude_rules}
    if not named:
        raise InputError("there are no alerting rules to advise on")
    prepared, alerts = {}, {}
    for name, own in named.items():
        with noting(partial(skipped.__setitem__, name)):
            prepared[name] = [engine.prepare(rule, recordings, []) for rule in own]
    if not prepared:
        raise InputError(f"no rule can be replayed: {next(iter(skipped.values()))}")
    window = engine.available([rule for own in prepared.values() for rule in own], [])
    for done, (name, own) in enumerate(prepared.items(), 1):
        with noting(partial(skipped.__setitem__, name)):
            alerts[name] = combine(name, [engine.fire(rule, window).alerts for rule in own])
        progress(0.5 * done / len(prepared))

    known = {}
    for name in alerts:
        running = tuple(map(engine.history.ruler().running, named[name]))
        version = Version(window.start, running, tuple(recording.read_by(running, recordings)))
        rule = KnownRule(rule=name, loaded=True, since=window.start, versions=(version,))
        known[name] = annotated(rule, running, live.warn)
    # An alert that the user labelled real is an incident here, since replayed ones have no labels.
    record = live.inputs.record
    implied = [
        i
        for name, table in live.inputs.alerts.items()
        if (table.verdict == REAL).any()
        for i in live.judge(name).implied
    ]
    record = Record([*record.incidents.events, *implied], record.planned)
    inputs = replace(
        live.inputs,
        alerts=alerts,
        record=record,
        rules=known,
        rule_evidence={},
        incident_evidence={},
    )
    config = live.config.model_copy(update={"retention": None})
    scorer = Scorer(config, inputs, window.end)
    found = Today(engine, scorer, window, recordings, {n: named[n] for n in alerts}, skipped)
    if not scorer.infers():
        return found
    inputs = _with_evidence(found, share_of(progress, 1, 2))
    return replace(found, scorer=Scorer(config, inputs, window.end))


def _with_evidence(found: Today, progress: Progress) -> ScoringInputs:
    """Which rules are dead or reminders, and which nearly fired where nothing did."""
    inputs, history, window = found.scorer.inputs, found.engine.history, found.window
    surveyor, surveyed, searched = Surveyor(history, window.start, window.end), {}, {}
    for name, known in inputs.rules.items():
        alerts = inputs.alerts[name]
        has_stood = bool((alerts.end.clip(max=window.end) - alerts.start > 6 * HOUR).any())
        with noting(lambda _: None):
            surveyed[name] = surveyor.survey(known, has_stood)
    lead, ended = found.scorer.config.scoring.lead, [i for i in found.uncaught if i.end is not None]
    searcher = Searcher(history, inputs.rules, inputs.record, window, lead)
    for done, incident in enumerate(ended[-_MOST_SEARCHES:], 1):
        searched[incident.id] = searcher.search(incident.start, incident.end or window.end)
        progress(done / min(len(ended), _MOST_SEARCHES))
    return replace(inputs, rule_evidence=surveyed, incident_evidence=searched)

"""Running a rule set through drills."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import OWN_BREACH, TWO_AT_ONCE, Drill, Failure
from alertscore.core.drills.past import AGAIN, PAST_INCIDENT
from alertscore.core.drills.results import Drilled
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.reach import Reading
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.failure_files import read_failures
from alertscore.service.history import History
from alertscore.service.history.evaluator import program
from alertscore.service.progress import Progress
from alertscore.service.replay.drills import planning
from alertscore.service.replay.drills.batches import DrillHistory
from alertscore.service.replay.drills.judging import DrillJudge
from alertscore.service.replay.drills.reading import RuleReader
from alertscore.service.replay.drills.responses import Remembered, Responder
from alertscore.service.replay.drills.stretch import CalmHints, CalmStretch
from alertscore.service.replay.engine import Range
from alertscore.service.scores.scorer import Scorer


class Driller:
    """It remembers what each rule did in each drill, so a second rule set costs only its edits."""

    def __init__(
        self, sources: Sequence[History], scorer: Scorer, asked: Range, hints: CalmHints
    ) -> None:
        """The calm stretch comes from the first source, and past incidents from any."""
        program("prometheus")
        self._sources = sources
        self._scorer = scorer
        self.failures: Sequence[Failure] = read_failures(scorer.config.failures)
        self.stretch = CalmStretch(sources[0], scorer.inputs.record, asked, scorer.at, hints)
        self._history = DrillHistory(self.stretch, scorer)
        self._remembered = Remembered()
        self._plans: dict[object, list[Drill]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._history.__exit__()

    def plan(self, *rule_sets: Sequence[Rule], only: Collection[str] = ()) -> list[Drill]:
        """The drills for a baseline and the rules beside it, of all failures or of some."""
        names = [*(each.name for each in self.failures), TWO_AT_ONCE, PAST_INCIDENT, OWN_BREACH]
        for name in only:
            if name not in names:
                raise InputError(f"there is no failure {quoted(name)}; {suggest(name, names)}")
        read = self.read_by(rule_sets)
        key = repr(rule_sets[0]), frozenset(reading.selector for reading in read)
        if key not in self._plans:
            singles = self._on_every_subject
            groups = planning.alike(singles, read, self.stretch)
            if len(singles) > heuristics.MOST_DRILLS:
                singles = [replace(group[0], stands_for=len(group)) for group in groups]
            results = self.run(rule_sets[0], singles, Paging()).results
            told = {each.drill.id for each in results if each.firsts}
            pairs = planning.pairs_among(groups, told)
            self._plans[key] = [*singles, *pairs, *self._from_incidents(rule_sets[0], read)]
        return [drill for drill in self._plans[key] if not only or drill.failure in only]

    def run(
        self,
        rules: Sequence[Rule],
        drills: Sequence[Drill],
        paging: Paging,
        progress: Progress = lambda _: None,
    ) -> Drilled:
        judge = DrillJudge(
            rules=[self.running(rule) for rule in rules if not rule.records],
            unheard=self._scorer.config.exclude_rules,
            responder=self.responder(rules),
            paging=paging,
        )
        results, at_other_hours = judge.results(drills, progress)
        return Drilled(
            results=[result for result in results if result.drill.failure != OWN_BREACH],
            breaches=[result for result in results if result.drill.failure == OWN_BREACH],
            at_other_hours=at_other_hours,
            calm=(self.stretch.window.start, self.stretch.window.end),
            unjudged=sorted(judge.unjudged.items()),
            without_subjects=self.without_subjects,
        )

    def running(self, rule: Rule) -> Rule:
        """A rule with the settings that the samples' server gives it."""
        return self._history.ruler().running(rule)

    def responder(self, rules: Sequence[Rule]) -> Responder:
        """For running single rules among these recording rules."""
        reader = RuleReader([self.running(rule) for rule in rules if rule.records], self.stretch)
        return Responder(reader, self._history, self.stretch, self._remembered)

    @cached_property
    def without_subjects(self) -> list[str]:
        """The user's own failures for which `subjects` has no result."""
        applying = {drill.failure for drill in self._on_every_subject}
        return [each.name for each in self.failures if each.source and each.name not in applying]

    def _from_incidents(self, rules: Sequence[Rule], read: Sequence[Reading]) -> list[Drill]:
        """Build drills from past incidents, skipping those that the rules miss today."""
        record = self._scorer.inputs.record
        drills = list(planning.from_incidents(record, read, self.stretch, self._sources))
        unchanged = [drill for drill in drills if drill.subject["variant"] == AGAIN]
        results = self.run(rules, unchanged, Paging()).results
        noticed = {result.drill.group[0] for result in results if result.is_noticed}
        return [drill for drill in drills if drill.group[0] in noticed]

    @cached_property
    def _on_every_subject(self) -> list[Drill]:
        return planning.on_every_subject(self.failures, self.stretch)

    def read_by(self, rule_sets: Sequence[Sequence[Rule]]) -> list[Reading]:
        """The selectors of raw series that some rule sets read."""
        read: dict[str, Reading] = {}
        for rules in rule_sets:
            reader = RuleReader(rules, self.stretch)
            for rule in (rule for rule in rules if not (rule.records or rule.problem)):
                with suppress(InputError):  # it is named when it is run
                    for reading in reader.inputs(rule).raw:
                        read[reading.selector] = replace(reading, back=0, ahead=0)
        return [reading for _, reading in sorted(read.items())]

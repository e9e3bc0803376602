"""Running a rule set through drills."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

from alertscore.core.drills.failures import Drill, Failure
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
from alertscore.service.replay.drills.firing import DrillHistory
from alertscore.service.replay.drills.judging import DrillJudge, Remembered
from alertscore.service.replay.drills.reading import RuleReader
from alertscore.service.replay.drills.stretch import CalmStretch
from alertscore.service.replay.engine import Range
from alertscore.service.scores.scorer import Scorer


class Driller:
    """It remembers what each rule did in each drill, so a second rule set costs only its edits."""

    def __init__(self, sources: Sequence[History], scorer: Scorer, asked: Range) -> None:
        """The calm stretch comes from the first source, and past incidents from any."""
        program("prometheus")
        self._sources = sources
        self._scorer = scorer
        self.failures: Sequence[Failure] = read_failures(scorer.config.failures)
        self._stretch = CalmStretch(sources[0], scorer.inputs.record, asked, scorer.at)
        self._history = DrillHistory(self._stretch, scorer)
        self._remembered = Remembered()
        self._plans: dict[object, list[Drill]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._history.__exit__()

    def plan(self, *rule_sets: Sequence[Rule], only: Collection[str] = ()) -> list[Drill]:
        """The drills for a baseline and the rules beside it, of all failures or of some."""
        names = [*(failure.name for failure in self.failures), PAST_INCIDENT]
        for name in only:
            if name not in names:
                raise InputError(f"there is no failure {quoted(name)}; {suggest(name, names)}")
        read = self._read_by(rule_sets)
        key = repr(rule_sets[0]), frozenset(reading.selector for reading in read)
        if key not in self._plans:
            self._plans[key] = [
                *planning.one_of_each(self._on_every_subject, read, self._stretch),
                *self._from_incidents(rule_sets[0], read),
            ]
        return [drill for drill in self._plans[key] if not only or drill.failure in only]

    def run(
        self,
        rules: Sequence[Rule],
        drills: Sequence[Drill],
        paging: Paging,
        progress: Progress = lambda _: None,
    ) -> Drilled:
        running = list(map(self._history.ruler().running, rules))
        judge = DrillJudge(
            rules=[rule for rule in running if not rule.records],
            unheard=self._scorer.config.exclude_rules,
            reader=RuleReader(running, self._stretch),
            history=self._history,
            stretch=self._stretch,
            paging=paging,
            remembered=self._remembered,
        )
        results, at_other_hours = [], []
        for done, drill in enumerate(drills, 1):
            usual, worst = judge.results(drill)
            results.append(usual)
            at_other_hours += [worst] if worst else []
            progress(done / len(drills))
        return Drilled(
            results=results,
            at_other_hours=at_other_hours,
            calm=(self._stretch.window.start, self._stretch.window.end),
            unjudged=sorted(judge.unjudged.items()),
            without_subjects=self.without_subjects,
        )

    @cached_property
    def without_subjects(self) -> list[str]:
        """The user's own failures for which `subjects` has no result."""
        applying = {drill.failure for drill in self._on_every_subject}
        return [each.name for each in self.failures if each.source and each.name not in applying]

    def _from_incidents(self, rules: Sequence[Rule], read: Sequence[Reading]) -> list[Drill]:
        """Only of those that these rules notice as they were. The others are known misses."""
        record = self._scorer.inputs.record
        drills = list(planning.from_incidents(record, read, self._stretch, self._sources))
        unchanged = [drill for drill in drills if drill.subject["variant"] == AGAIN]
        results = self.run(rules, unchanged, Paging()).results
        noticed = {result.drill.group[0] for result in results if result.is_noticed}
        return [drill for drill in drills if drill.group[0] in noticed]

    @cached_property
    def _on_every_subject(self) -> list[Drill]:
        return planning.on_every_subject(self.failures, self._stretch)

    def _read_by(self, rule_sets: Sequence[Sequence[Rule]]) -> list[Reading]:
        read: dict[str, Reading] = {}
        for rules in rule_sets:
            reader = RuleReader(rules, self._stretch)
            for rule in (rule for rule in rules if not (rule.records or rule.problem)):
                with suppress(InputError):  # it is named when it is run
                    for reading in reader.inputs(rule).raw:
                        read[reading.selector] = replace(reading, back=0, ahead=0)
        return [reading for _, reading in sorted(read.items())]

"""Choosing the drills to run, and running a rule set through them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import Self

from msgspec.structs import replace

from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import (
    ALL_LABELS,
    OWN_BREACH,
    PLACEHOLDER,
    TWO_AT_ONCE,
    Drill,
    Failure,
    at_once,
)
from alertscore.core.drills.past import AGAIN, PAST_INCIDENT, departure, past_drills
from alertscore.core.drills.results import DrillResults
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.labels import SUBJECT_LABELS, Labels, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.subjects import SAME, Subjects
from alertscore.core.scoring.tables import NEAR_INCIDENT, Record
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.formats.rules.failure_files import read_failures
from alertscore.service.history import History
from alertscore.service.history.evaluator import program
from alertscore.service.progress import Progress
from alertscore.service.replay.engine import Range
from alertscore.service.replay.simulation.batches import DrillHistory
from alertscore.service.replay.simulation.calm_stretch import CalmHints, CalmStretch
from alertscore.service.replay.simulation.judge import DrillJudge
from alertscore.service.replay.simulation.responses import Responder, ResponseCache
from alertscore.service.replay.simulation.rule_inputs import RuleReader, is_changed_by
from alertscore.service.scores.scorer import Scorer


def on_every_subject(failures: Sequence[Failure], stretch: CalmStretch) -> list[Drill]:
    """Build a drill for each failure and subject.

    A failure that the user wrote replaces the catalogue's of the same name.
    """
    user_written = {failure.name for failure in failures if failure.source}
    drills: dict[str, Drill] = {}
    for failure in failures:
        if not failure.source and (failure.name in user_written or not stretch.has_targets):
            continue
        try:
            of_failure = _on_subjects_of(failure, stretch)
        except (UnreachableError, MissingProgramError):
            raise
        except SourceError as error:
            raise InputError(
                f"the subjects of {failure.name} could not be found: {error}"
            ) from None
        if failure.source and of_failure:
            _refuse_unknown_names(failure, of_failure, stretch)
        for drill in of_failure:
            drills.setdefault(drill.id, drill)
    return list(drills.values())


def _on_subjects_of(failure: Failure, stretch: CalmStretch) -> list[Drill]:
    subjects = list(stretch.results_of(failure.subjects))
    exprs = {pattern.of for pattern in failure.patterns if pattern.of and subjects}
    related = {expr: list(stretch.results_of(expr)) for expr in exprs}
    return [failure.on_subject(labels, value, related) for labels, value in subjects]


def _refuse_unknown_names(failure: Failure, drills: Sequence[Drill], stretch: CalmStretch) -> None:
    """Raise if a user's failure names a label or metric that does not exist.

    It would otherwise change nothing, and be reported as a hole.
    """
    known = sorted({name for drill in drills for name in drill.labels})
    for name in (*failure.by, *PLACEHOLDER.findall(failure.title)):
        if name not in (*known, "job", "instance", ALL_LABELS):
            raise InputError(
                f"{failure.source}: no result of `subjects` has the label {quoted(name)}; "
                + suggest(name, known)
            )
    for changes in zip(*(drill.changes for drill in drills), strict=False):
        selectors = [format_selector(change.matchers) for change in changes]
        if not (changes[0].creates or any(map(stretch.has_result, selectors))):
            raise InputError(
                f"{failure.source}: nothing matches {selectors[0]}; check `series` and `matching`"
            )


def alike(
    drills: Sequence[Drill], read: Sequence[Reading], stretch: CalmStretch
) -> list[list[Drill]]:
    """Group the drills that the rules cannot tell apart: same failure, same selectors affected."""
    groups: dict[object, list[Drill]] = {}
    for drill in drills:
        affected = tuple(is_changed_by(drill, reading, stretch) for reading in read)
        groups.setdefault((drill.failure, drill.title, affected), []).append(drill)
    return list(groups.values())


def pairs_among(groups: Sequence[Sequence[Drill]], noticed_ids: Collection[str]) -> list[Drill]:
    """For each failure, a drill on two subjects at once, if it is noticed on one alone.

    The subjects come from the first group that has two.
    """
    pairs: dict[str, Drill] = {}
    for group in groups:
        if len(group) > 1 and group[0].id in noticed_ids:
            pairs.setdefault(group[0].failure, at_once(group[0], group[1]))
    return list(pairs.values())


def from_incidents(
    record: Record, read: Sequence[Reading], stretch: CalmStretch, sources: Sequence[History]
) -> Iterator[Drill]:
    """Drills from the latest incidents that name a subject, and that one of the sources holds."""
    incidents = compress(record.incidents.events, ~record.incidents_in_maintenance)
    usable = [incident for incident in incidents if incident.labels and incident.end]
    if not usable:
        return
    today = {label_key(s): s for reading in read for s in stretch.index(reading).series}
    for incident in usable[-heuristics.PAST_INCIDENTS :]:
        if naming := _subject_matcher(incident, list(today.values())):
            yield from _drills_repeating(incident, naming, list(today.values()), sources)


def _subject_matcher(incident: Incident, today: Sequence[Labels]) -> Matcher | None:
    """A matcher for the series about an incident's subject."""
    subjects = Subjects([incident.labels])
    for name in dict.fromkeys([*incident.labels, *SUBJECT_LABELS]):
        values = sorted({labels[name] for labels in today if name in labels})
        if same := [value for value in values if subjects.relations({name: value})[0] == SAME]:
            return any_of(name, same)
    return None


def _drills_repeating(
    incident: Incident, naming: Matcher, today: Sequence[Labels], sources: Sequence[History]
) -> Iterator[Drill]:
    on_subject = [labels for labels in today if naming.accepts(labels.get(naming.name, ""))]
    if len(on_subject) > heuristics.MOST_SERIES:
        return
    metrics = sorted({labels["__name__"] for labels in on_subject})
    matchers = [any_of("__name__", metrics), naming]
    calm_until = incident.start - NEAR_INCIDENT
    end = min(incident.end or 0, incident.start + heuristics.LONGEST_PAST_INCIDENT)
    for source in sources:
        samples = source.select(matchers, calm_until - heuristics.CALM_LENGTH, end)
        departures = {
            label_key({"__name__": metric, **series.labels}): effect
            for series in samples
            if (effect := departure(series, calm_until, incident.start, end))
            for metric in metrics  # a file's series that has no name stands for each of them
        }
        if departures:
            yield from past_drills(incident, naming.name, departures, today)
        if samples:
            return


class Driller:
    """Plans drills and runs rule sets through them.

    Results are cached by rule, so a second rule set costs only its edited rules.
    """

    def __init__(
        self, sources: Sequence[History], scorer: Scorer, asked: Range, hints: CalmHints
    ) -> None:
        """Find the calm stretch in the first source. Past incidents may come from any."""
        program("prometheus")
        self._sources = sources
        self._scorer = scorer
        self.failures: Sequence[Failure] = read_failures(scorer.config.failures)
        self.stretch = CalmStretch(sources[0], scorer.inputs.record, asked, scorer.at, hints)
        self._history = DrillHistory(self.stretch, scorer.config.limits)
        self._cache = ResponseCache()
        self._plans: dict[object, list[Drill]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._history.__exit__()

    def plan(self, *rule_sets: Sequence[Rule], only: Collection[str] = ()) -> list[Drill]:
        """Choose the drills for these rule sets, the baseline first. `only` names failures."""
        names = [*(each.name for each in self.failures), TWO_AT_ONCE, PAST_INCIDENT, OWN_BREACH]
        for name in only:
            if name not in names:
                raise InputError(f"there is no failure {quoted(name)}; {suggest(name, names)}")
        read = self.read_by(rule_sets)
        key = repr(rule_sets[0]), frozenset(reading.selector for reading in read)
        if key not in self._plans:
            singles = self._on_every_subject
            groups = alike(singles, read, self.stretch)
            if len(singles) > heuristics.MOST_DRILLS:
                singles = [replace(group[0], stands_for=len(group)) for group in groups]
            results = self.run(rule_sets[0], singles, Paging()).results
            noticed_ids = {result.drill.id for result in results if result.firsts}
            largest_first = sorted(groups, key=len, reverse=True)
            if len(rule_sets) > 1:  # an edit that singles out a subject must not remove a drill
                before = alike(self._on_every_subject, self.read_by(rule_sets[:1]), self.stretch)
                largest_first += sorted(before, key=len, reverse=True)
            pairs = pairs_among(largest_first, noticed_ids)
            self._plans[key] = [*singles, *pairs, *self._from_incidents(rule_sets[0], read)]
        return [drill for drill in self._plans[key] if not only or drill.failure in only]

    def run(
        self,
        rules: Sequence[Rule],
        drills: Sequence[Drill],
        paging: Paging,
        progress: Progress = lambda _: None,
    ) -> DrillResults:
        judge = DrillJudge(
            rules=[self.running(rule) for rule in rules if not rule.records],
            excluded=self._scorer.config.exclude_rules,
            responder=self.responder(rules),
            paging=paging,
        )
        results, at_other_hours = judge.results(drills, progress)
        return DrillResults(
            results=[result for result in results if result.drill.failure != OWN_BREACH],
            breaches=[result for result in results if result.drill.failure == OWN_BREACH],
            at_other_hours=at_other_hours,
            calm=(self.stretch.window.start, self.stretch.window.end),
            unjudged=dict(sorted(judge.unjudged.items())),
            without_subjects=self.without_subjects,
        )

    def running(self, rule: Rule) -> Rule:
        """A rule with the settings that the samples' server gives it."""
        return self._history.ruler().running(rule)

    def responder(self, rules: Sequence[Rule]) -> Responder:
        """A responder that runs single rules, with the recording rules among `rules`."""
        reader = RuleReader([self.running(rule) for rule in rules if rule.records], self.stretch)
        return Responder(reader, self._history, self.stretch, self._cache)

    @cached_property
    def without_subjects(self) -> list[str]:
        """The user's own failures for which `subjects` has no result."""
        applying = {drill.failure for drill in self._on_every_subject}
        return [each.name for each in self.failures if each.source and each.name not in applying]

    def _from_incidents(self, rules: Sequence[Rule], read: Sequence[Reading]) -> list[Drill]:
        """Build drills from past incidents, skipping those that the rules miss today."""
        record = self._scorer.inputs.record
        drills = list(from_incidents(record, read, self.stretch, self._sources))
        unchanged = [drill for drill in drills if drill.subject["variant"] == AGAIN]
        results = self.run(rules, unchanged, Paging()).results
        noticed = {result.drill.group[0] for result in results if result.is_noticed}
        return [drill for drill in drills if drill.group[0] in noticed]

    @cached_property
    def _on_every_subject(self) -> list[Drill]:
        return on_every_subject(self.failures, self.stretch)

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

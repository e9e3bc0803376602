"""Which drills there are to run: each failure on each of its subjects, and the past incidents."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress

from alertscore.core.attribution.subjects import SAME, Subjects
from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import ALL_LABELS, PLACEHOLDER, Drill, Failure, at_once
from alertscore.core.drills.past import departure, past_drills
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.labels import SUBJECT_LABELS, Labels, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.record.events import Incident
from alertscore.core.scoring.tables import Record
from alertscore.service.errors import MissingProgramError, SourceError, UnreachableError
from alertscore.service.history import History
from alertscore.service.replay.drills.reading import changed_by
from alertscore.service.replay.drills.stretch import CalmStretch


def on_every_subject(failures: Sequence[Failure], stretch: CalmStretch) -> list[Drill]:
    """The drills of all failures. The user's own take the place of the catalogue's namesakes."""
    own = {failure.name for failure in failures if failure.source}
    drills: dict[str, Drill] = {}
    for failure in failures:
        if not failure.source and (failure.name in own or not stretch.has_targets):
            continue
        try:
            found = _on_subjects_of(failure, stretch)
        except (UnreachableError, MissingProgramError):
            raise
        except SourceError as error:
            raise InputError(
                f"the subjects of {failure.name} could not be found: {error}"
            ) from None
        if failure.source and found:
            _refuse_slips(failure, found, stretch)
        for drill in found:
            drills.setdefault(drill.id, drill)
    return list(drills.values())


def _on_subjects_of(failure: Failure, stretch: CalmStretch) -> list[Drill]:
    subjects = list(stretch.results_of(failure.subjects))
    exprs = {pattern.of for pattern in failure.patterns if pattern.of and subjects}
    related = {expr: [labels for labels, _ in stretch.results_of(expr)] for expr in exprs}
    return [failure.on_subject(labels, value, related) for labels, value in subjects]


def _refuse_slips(failure: Failure, drills: Sequence[Drill], stretch: CalmStretch) -> None:
    """A misspelt label or metric would change nothing, and then be reported as a hole."""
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
    """The drills of one failure whose series the same selectors find, in groups."""
    groups: dict[object, list[Drill]] = {}
    for drill in drills:
        finding = tuple(bool(changed_by(drill, reading, stretch)) for reading in read)
        groups.setdefault((drill.failure, drill.title, finding), []).append(drill)
    return list(groups.values())


def pairs_among(groups: Sequence[Sequence[Drill]], told: Collection[str]) -> list[Drill]:
    """For each failure, two subjects at once of which someone would hear singly."""
    pairs: dict[str, Drill] = {}
    for group in sorted(groups, key=len, reverse=True):
        if len(group) > 1 and group[0].id in told:
            pairs.setdefault(group[0].failure, at_once(group[0], group[1]))
    return list(pairs.values())


def from_incidents(
    record: Record, read: Sequence[Reading], stretch: CalmStretch, sources: Sequence[History]
) -> Iterator[Drill]:
    """Drills from the latest incidents that name a subject, and that one of the sources holds."""
    incidents = compress(record.incidents.events, ~record.incidents_in_maintenance)
    usable = [each for each in incidents if each.labels and each.end]
    if not usable:
        return
    today = {label_key(s): s for reading in read for s in stretch.index(reading).series}
    for incident in usable[-heuristics.PAST_INCIDENTS :]:
        if naming := _naming(incident, list(today.values())):
            yield from _again(incident, naming, list(today.values()), sources)


def _naming(incident: Incident, today: Sequence[Labels]) -> Matcher | None:
    """A matcher for the series about an incident's subject."""
    subjects = Subjects([incident.labels], frozenset(), frozenset())
    for name in dict.fromkeys([*incident.labels, *SUBJECT_LABELS]):
        values = sorted({labels[name] for labels in today if name in labels})
        if same := [value for value in values if subjects.relations({name: value})[0] == SAME]:
            return any_of(name, same)
    return None


def _again(
    incident: Incident, naming: Matcher, today: Sequence[Labels], sources: Sequence[History]
) -> Iterator[Drill]:
    own = [labels for labels in today if naming.accepts(labels.get(naming.name, ""))]
    if len(own) > heuristics.MOST_SERIES:
        return
    matchers = [any_of("__name__", sorted({labels["__name__"] for labels in own})), naming]
    calm_until = incident.start - heuristics.CALM_MARGIN
    end = min(incident.end or 0, incident.start + heuristics.LONGEST_PAST_INCIDENT)
    for source in sources:
        samples = source.select(matchers, calm_until - heuristics.CALM_LENGTH, end)
        departures = {
            label_key(series.labels): effect
            for series in samples
            if (effect := departure(series, calm_until, incident.start, end))
        }
        if departures:
            yield from past_drills(incident, naming.name, departures, today)
        if samples:
            return

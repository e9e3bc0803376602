"""Which drills there are to run: each failure on each of its subjects, and the past incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

from alertscore.core.attribution.subjects import SAME, Subjects
from alertscore.core.attribution.suggestions import SUBJECT_LABELS
from alertscore.core.drills import heuristics
from alertscore.core.drills.failures import PLACEHOLDER, Drill, Failure
from alertscore.core.drills.past import departure, past_drills
from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.selector import Matcher, any_of, format_selector
from alertscore.core.record.events import Incident
from alertscore.core.scoring.tables import Record
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history import History
from alertscore.service.replay.drills.reading import changed_by
from alertscore.service.replay.drills.stretch import CalmStretch


def on_every_subject(failures: Sequence[Failure], stretch: CalmStretch) -> list[Drill]:
    drills: dict[str, Drill] = {}
    for failure in failures:
        try:
            results = list(stretch.results_of(failure.subjects))
        except UnreachableError:
            raise
        except SourceError as error:
            raise InputError(
                f"the subjects of {failure.name} could not be found: {error}"
            ) from None
        if failure.source and results:
            _refuse_slips(failure, results, stretch)
        for labels, value in results:
            drill = failure.on_subject(labels, value)
            drills.setdefault(drill.id, drill)
    return list(drills.values())


def _refuse_slips(
    failure: Failure, results: Sequence[tuple[Labels, float]], stretch: CalmStretch
) -> None:
    """A misspelt label or metric would change nothing, and then be reported as a hole."""
    known = sorted({name for labels, _ in results for name in labels})
    for name in (*failure.by, *PLACEHOLDER.findall(failure.title)):
        if name not in (*known, "job", "instance"):
            raise InputError(
                f"{failure.source}: no result of `subjects` has the label {quoted(name)}; "
                + suggest(name, known)
            )
    drills = [failure.on_subject(*result) for result in results]
    for edits in zip(*(drill.edits for drill in drills), strict=True):
        selectors = [format_selector(edit.matchers) for edit in edits]
        if not (edits[0].creates or any(map(stretch.has_result, selectors))):
            raise InputError(
                f"{failure.source}: nothing matches {selectors[0]}; check `series` and `matching`"
            )


def one_of_each(drills: list[Drill], read: Sequence[Reading], stretch: CalmStretch) -> list[Drill]:
    """All drills if they are few, or else one for each set of selectors that find its series."""
    if len(drills) <= heuristics.MOST_DRILLS:
        return drills
    alike: dict[object, list[Drill]] = {}
    for drill in drills:
        finding = tuple(any(changed_by(drill, reading, stretch)) for reading in read)
        alike.setdefault((drill.failure, drill.title, finding), []).append(drill)
    return [replace(group[0], stands_for=len(group)) for group in alike.values()]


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

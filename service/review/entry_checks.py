"""Warns of likely mistakes in an incident or a maintenance, however it was entered."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, chain

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import quoted, suggest
from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.labels import Labels, agree, comparable, names_host
from alertscore.core.record.events import Event, EventType, Incident
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import record_of
from alertscore.core.scoring.subjects import SAME, Subjects, named_by, vocabulary
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, describe_duration, format_time
from alertscore.core.wording import counted
from alertscore.service.config import Config
from alertscore.service.formats.events.event_files import EventFile
from alertscore.service.formats.events.reports import AlertReport, EventReport, new_event
from alertscore.service.record import event_edits
from alertscore.service.record.file_import import ImportRequest, ImportResult, import_files
from alertscore.service.record.undo import undoably
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store.database import Database

_MOST_REMARKS = 8
_COMPARED_IN_SLOT = 20  # so that a file of simultaneous incidents takes no quadratic time
_NEARLY_A_DAY = 20 * HOUR  # as from 14:00 to 13:00, since that end is read as the next day's


class Doubt(Struct, frozen=True):
    kind: str  # the doubts of one kind in a file are told together
    text: str


class EntryChecks:
    """Checks events against what is on record. A doubt never keeps one from being stored."""

    def __init__(self, scorer: Scorer, further_rules: Iterable[str] = ()) -> None:
        """`further_rules` arrive together with the events, and so count as known."""
        inputs = scorer.inputs
        self._scorer = scorer
        self._rules = {*inputs.alerts, *inputs.rules, *scorer.config.rules}
        self._further_rules = set(further_rules)
        self._label_doubt = cache(self._doubt_about_label)
        self._checked: dict[int, list[Incident]] = {}  # new incidents, by their slot of time
        self._starts_by_title: dict[str, list[Millis]] = {}
        for incident in inputs.record.incidents.events:
            self._starts_by_title.setdefault(incident.title, []).append(incident.start)

    def doubts(self, event: Event) -> list[Doubt]:
        """Return the likely mistakes in one event."""
        texts = (self._label_doubt(event.type, *label) for label in event.labels.items())
        return [
            *(self._about_times(event) if event.type == "incident" else ()),
            *(Doubt(text, text) for text in self.unknown_rules(event.rules)),
            *(Doubt(text, text) for text in texts if text),
        ]

    def unknown_rules(self, names: Iterable[str]) -> list[str]:
        """Warn of each name that no rule has, since it would be scored as missing everything."""
        return [
            f"no rule {quoted(name)} has fired or is loaded; {suggest(name, self._rules)}"
            for name in names
            if self._rules and name not in self._rules and name not in self._further_rules
        ]

    def _about_times(self, incident: Event) -> Iterator[Doubt]:
        now = self._scorer.at
        if incident.start > now + MINUTE:
            text = "it begins in the future; check its date and zone, or add it as maintenance"
            yield Doubt("future start", text)
        elif incident.end is not None and incident.end > now + MINUTE:
            length = describe_duration(incident.end - incident.start)
            yield Doubt("future end", f"it lasts {length} and ends in the future; check its end")
        elif incident.end is not None and _NEARLY_A_DAY < incident.end - incident.start < DAY:
            length = describe_duration(incident.end - incident.start)
            yield Doubt("swapped", f"it lasts {length}; check that its times are not swapped")
        if incident.end is None and incident.start < now - DAY:
            text = "it began over a day ago and has no end; if it is over, give a rough one"
            yield Doubt("no end", text)
        if (incident.end or incident.start + DAY) < self._known_since:
            text = (
                f"it is older than the alerts on record, which begin at "
                f"{format_time(self._known_since)}, so it is not scored"
            )
            yield Doubt("too old", text)
        is_counted = not (incident.merged_into or incident.dismissed)
        if is_counted and incident.id not in self._scorer.inputs.record.rows:
            yield from self._about_repeats(incident)
            self._checked.setdefault(incident.start // TIME_TOLERANCE, []).append(
                Incident(
                    id=incident.id,
                    title=incident.title,
                    labels=incident.labels,
                    start=incident.start,
                )
            )

    def _about_repeats(self, incident: Event) -> Iterator[Doubt]:
        """Doubt a new incident that seems to be on record already."""
        starts = self._starts_by_title.get(incident.title, [])
        first, last = (bisect_left(starts, incident.start + away) for away in (-DAY, DAY))
        # A monitor gives all its outages one title, and has its own way to tell them apart.
        has_twin = first < last and incident.id == incident.key
        other = None if has_twin and incident.title else self._same_outage(incident)
        if other:
            text = (
                f"it may be the same outage as {quoted(other.name)}, and would then count twice; "
                "if so, merge them on the Incidents page or with `alertscore incident merge`"
            )
            yield Doubt("same outage", text)
        elif has_twin:
            text = (
                "it may be on record already, since one with the same title begins within a day; "
                "check the start and the time zone"
            )
            yield Doubt("twin", text)

    def _same_outage(self, incident: Event) -> Incident | None:
        """A stored or checked incident that begins with this one, and names no other subject."""
        incidents = self._scorer.inputs.record.incidents
        near = Window(incident.start - TIME_TOLERANCE, incident.start + TIME_TOLERANCE, closed=True)
        slot = incident.start // TIME_TOLERANCE
        checked = (
            other
            for each in (slot - 1, slot, slot + 1)
            for other in self._checked.get(each, [])[-_COMPARED_IN_SLOT:]
            if near.start <= other.start <= near.end and other.id != incident.id
        )
        alike = (
            other
            for other in chain(incidents.events[near.rows(incidents.start)], checked)
            if incident.id not in other.merged_ids
            if agree(comparable(incident.labels), comparable(other.labels))
            if not incident.title or other.title != incident.title
        )
        return next(alike, None)

    @cached_property
    def _known_since(self) -> Millis:
        """From when the alerts are known, or 0 if no server has said so or more are coming."""
        inputs = self._scorer.inputs
        is_known = all(rule.since for rule in inputs.rules.values())
        if not is_known or inputs.is_reading_history or self._further_rules:
            return 0
        return inputs.alerts_since if inputs.rules else self._scorer.settings().history_start

    @cached_property
    def _carried(self) -> frozenset[tuple[str, str]]:
        tables = self._scorer.inputs.alerts.values()
        return frozenset().union(*(vocabulary(table.label_sets) for table in tables))

    def _doubt_about_label(self, kind: EventType, name: str, value: str) -> str | None:
        carried, scorer = self._carried, self._scorer
        if kind == "maintenance":
            carried |= {("host", comparable({n: v})[n]) for n, v in carried if n == "instance"}
        # `ignore_labels` does not apply to a maintenance, but no alert stores `alertname`.
        is_ignored = name in scorer.config.scoring.ignore_labels and (
            kind == "incident" or name == "alertname"
        )
        compares_host = names_host(name) and scorer.is_exact_by_default(scorer.settings())
        by_value = kind == "incident" and (scorer.infers() or compares_host)
        is_ignored |= by_value and not named_by(value)  # such as host=all
        if not carried or is_ignored or _fits_an_alert({name: value}, carried, by_value):
            return None
        values = {comparable({name: text})[name] for label, text in carried if label == name}
        if kind == "incident" and not (values or by_value):
            return f"no alert so far has the label {name}, so any alert can match {name}={value}"
        hint = f"; {suggest(value, values)}" if values else ""
        return f"no alert so far is about {name}={value}{hint}"


class AddedEvent(Struct, frozen=True):
    event: Event
    repeat: str | None  # what to say if it was already on record
    remarks: list[str]
    undo: int | None


def add_with_remarks(report: EventReport, source: str, db: Database, scorer: Scorer) -> AddedEvent:
    """Store an event that the user typed, and say what is doubtful about it.

    `scorer` has the record as it was before, in which the same outage may already stand.
    """
    receipt, undo = undoably(db, lambda tx: event_edits.add(tx, [report], source))
    event = event_edits.find(db, receipt.ids[0])
    repeat = None if receipt.new else "that was already on record"
    if receipt.changed and not receipt.new:
        repeat = "that was already on record, and now has the end and details that you gave"
    return AddedEvent(event, repeat, remarks_on(event, scorer), undo)


def remarks_on(event: Event, scorer: Scorer) -> list[str]:
    """The doubts about an event that was just typed, and what a maintenance leaves out."""
    remarks = [doubt.text for doubt in EntryChecks(scorer).doubts(event)]
    if event.type == "maintenance":
        record = record_of([event])
        covered = sum(
            int(record.in_maintenance(table.label_sets, table.series, table.start).sum())
            for table in scorer.inputs.alerts.values()
        )
        until = ", and every later one until it is closed" if event.end is None else ""
        remarks.append(f"it leaves out {counted(covered, 'alert')} so far{until}")
    return remarks


def remarks_on_merge(reports: Sequence[Event]) -> list[str]:
    """A remark if the reports of a merged incident lie too far apart to be of one outage."""
    ordered = sorted(reports, key=lambda report: report.start)
    ends = accumulate((report.end or report.start for report in ordered), max)
    gap = max((later.start - end for later, end in zip(ordered[1:], ends, strict=False)), default=0)
    if gap <= DAY:
        return []
    return [
        f"those reports lie {describe_duration(gap)} apart, and all that time now counts as one "
        "outage; split it if that is not intended"
    ]


def _fits_an_alert(label: Labels, carried: Iterable[tuple[str, str]], by_value: bool) -> bool:
    """Whether some alert has this label, or with `by_value` any label that names its subject."""
    if by_value:
        subjects = Subjects([label])
        return any(subjects.relations({name: value})[0] == SAME for name, value in carried)
    return any(comparable({name: value}) == comparable(label) for name, value in carried)


class FileDoubts(Struct, frozen=True):
    rows: list[tuple[EventReport, list[str]]]  # the doubtful events, each with the reasons
    remarks: list[str]  # each kind of doubt once


def _check_files(files: Sequence[EventFile], scorer: Scorer) -> FileDoubts:
    """What is doubtful about the files' incidents and maintenance, given what is on record."""
    rules: set[str] = set()
    reports = []
    for entry in (entry for file in files for entry in file.entries()):
        if isinstance(entry, AlertReport):
            rules.add(entry.rule)
        elif isinstance(entry, EventReport):
            reports.append(entry)
    checks = EntryChecks(scorer, rules)
    rows: list[tuple[EventReport, list[str]]] = []
    by_kind: dict[str, list[tuple[str, str]]] = {}
    for report in reports:
        event = new_event(report, "import")
        doubts = checks.doubts(event)
        if doubts:
            rows.append((report, [doubt.text for doubt in doubts]))
        for doubt in doubts:
            by_kind.setdefault(doubt.kind, []).append((event.title or "Untitled", doubt.text))
    remarks = []
    for (title, text), *others in list(by_kind.values())[:_MOST_REMARKS]:
        alike = f", and {counted(len(others), 'other')}" if others else ""
        remarks.append(f"{quoted(title)}{alike}: {text}")
    if len(by_kind) > _MOST_REMARKS:
        remarks.append(f"there are {len(by_kind) - _MOST_REMARKS} more such warnings")
    return FileDoubts(rows, remarks)


def import_with_doubts(
    request: ImportRequest, db: Database, config: Config, now: Millis, scorer: Callable[[], Scorer]
) -> tuple[ImportResult, FileDoubts]:
    """Import files, and say what is doubtful about their incidents and maintenance.

    `scorer` is called before anything is stored, and only if the files hold such events.
    """
    doubts = FileDoubts([], [])
    if any(summary.incidents or summary.maintenance for summary in request.summaries):
        doubts = _check_files(request.files, scorer())
    return replace(import_files(request, db, config, now), remarks=doubts.remarks), doubts

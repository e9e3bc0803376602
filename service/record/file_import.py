"""Importing whole files into the store, and saying what was stored."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Self, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.record.sightings import SENDERS, Sighting
from alertscore.core.record.updates import Reported, key_of
from alertscore.core.rules.versions import KnownRule, combined
from alertscore.core.scoring.contact import Contact
from alertscore.core.times import Millis, format_time
from alertscore.service.config import Config
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Table, Text
from alertscore.service.formats.events.event_files import Entry, EventFile
from alertscore.service.formats.events.reports import AlertReport, EventReport, reported
from alertscore.service.formats.events.state_reports import (
    AnswerReport,
    BlockReport,
    CheckpointReport,
    EventState,
    EvidenceReport,
    RuleReport,
    SnapshotReport,
)
from alertscore.service.formats.text import Json
from alertscore.service.record import event_edits
from alertscore.service.record.event_edits import Receipt
from alertscore.service.record.intake import sighting
from alertscore.service.record.monitor_outages import matched_to_stored
from alertscore.service.record.undo import undoably
from alertscore.service.store import (
    answers,
    checkpoints,
    event_rows,
    evidence,
    listening,
    rules,
    sightings,
    snapshots,
)
from alertscore.service.store.database import Database, Transaction, exists

_BATCH = 2000
_Form = TypeVar("_Form")


class FileSummary(Struct, frozen=True):
    file: str
    format: str
    alerts: int
    incidents: int
    maintenance: int
    first: Millis | None
    last: Millis | None
    labels: list[str]

    @classmethod
    def of(cls, file: EventFile) -> "FileSummary":
        """Summarise a file. This reads all of it, so any mistake shows here."""
        kinds = Counter[str]()
        labels: set[str] = set()
        first = None
        last = None
        for report in file.entries():
            if isinstance(report, EventReport):
                kinds[report.type] += 1
                first = report.start if first is None else min(first, report.start)
                last = report.start if last is None else max(last, report.start)
                labels.update(report.labels)
        return cls(
            file=file.name,
            format=file.format,
            alerts=kinds["alert"],
            incidents=kinds["incident"],
            maintenance=kinds["maintenance"],
            first=first,
            last=last,
            labels=sorted(labels),
        )


class ImportResult(Struct, frozen=True):
    files: list[FileSummary]
    new: int
    changed: int
    unchanged: int
    deleted: int  # earlier, by the user; they stay so
    dry_run: bool
    remarks: Sequence[str] = ()
    undo: int | None = None  # the number by which to take it back


class ImportRequest(Struct, frozen=True):
    files: Sequence[EventFile]
    summaries: list[FileSummary]
    overwrite: bool = False  # also undo the user's corrections and deletions
    dry_run: bool = False

    @classmethod
    def of(cls, files: Sequence[EventFile], overwrite: bool = False, dry_run: bool = False) -> Self:
        """Check the files, which takes long enough to be done before the store is locked."""
        return cls(files, [FileSummary.of(file) for file in files], overwrite, dry_run)

    def warnings(self) -> Iterator[str]:
        """What was odd about the files, though they could be read."""
        for file, summary in zip(self.files, self.summaries, strict=True):
            yield from file.warnings()
            if summary.first is None and not file.rules:
                yield f"{file.name} holds no events"


@contextmanager
def open_without_creating(config: Config) -> Iterator[Database]:
    """Open the database for a dry run, or a temporary one if there is none yet."""
    with TemporaryDirectory() as scratch:
        url = config.db if exists(config.db) else f"{scratch}/empty.db"
        with Database.open(url, config.limits.rules) as db:
            yield db


def import_files(request: ImportRequest, db: Database, config: Config, now: Millis) -> ImportResult:
    """Store all the files in one transaction, or with `dry_run` only count what would change."""
    store = partial(_store, request, config, now)
    if request.dry_run:
        with db.write() as tx:
            return store(tx)
    imported, undo = undoably(db, store)
    return replace(imported, undo=undo)


def _store(request: ImportRequest, config: Config, now: Millis, tx: Transaction) -> ImportResult:
    ids: set[str] = set()
    new = 0
    changed = 0
    deleted = 0
    entries = _less_snapshots(
        tx, (entry for file in request.files for entry in file.entries()), now
    )
    while batch := list(islice(entries, _BATCH)):
        # A state entry must be in the same batch as the event after it.
        while isinstance(batch[-1], EventState):
            following = next(entries, None)
            if following is None:
                break
            batch.append(following)
        receipt = _put(tx, batch, config, now, request.overwrite)
        ids.update(receipt.ids)
        new += receipt.new
        changed += receipt.changed
        deleted += receipt.deleted
    if request.dry_run:
        tx.connection.rollback()
    unchanged = max(0, len(ids) - new - changed - deleted)
    return ImportResult(request.summaries, new, changed, unchanged, deleted, request.dry_run)


def _less_snapshots(tx: Transaction, entries: Iterator[Entry], now: Millis) -> Iterator[Entry]:
    """Store snapshots as they pass, and yield the other entries.

    A batch of their blocks would not fit in memory.
    """
    for entry in entries:
        if isinstance(entry, BlockReport):
            snapshots.save_block(tx, entry.snapshot, entry.value, entry.data, now)
        elif isinstance(entry, SnapshotReport):
            snapshots.restore(tx, entry.value)
        else:
            yield entry


def _put(
    tx: Transaction, batch: list[Entry], config: Config, now: Millis, overwrite: bool
) -> Receipt:
    """Store one batch of entries."""
    _put_rules(tx, [entry.known() for entry in batch if isinstance(entry, RuleReport)], overwrite)
    states = {entry.id: entry for entry in batch if isinstance(entry, EventState)}
    present = {event.id for event in event_rows.load(tx.connection, states)}
    reports = [entry for entry in batch if isinstance(entry, EventReport)]
    folding = [_as_exported(report, states.get(report.id or "")) for report in reports]
    folding = matched_to_stored(tx, _with_former_keys(tx, folding))
    receipt = event_edits.put(tx, folding, keep_edits=not overwrite)

    arrived = set(receipt.ids)
    fresh = [
        state
        for state in states.values()
        if state.id not in present and (state.deleted or state.id in arrived)
    ]
    event_rows.save(tx, (replace(state.deleted, deleted=True) for state in fresh if state.deleted))
    sightings.restore(tx, ((seen, state.id) for state in fresh for seen in state.sightings))
    sent = {
        alert_id: report
        for report, alert_id in zip(reports, receipt.ids, strict=True)
        if isinstance(report, AlertReport) and report.source in SENDERS
    }
    # An alert that a sender reported needs a sighting, so that its next report finds it.
    sighted = sightings.alert_ids(tx.connection, sent)
    unsighted = [
        (_sighting(report, config, now), alert_id)
        for alert_id, report in sent.items()
        if alert_id not in sighted
    ]
    sightings.restore(tx, unsighted)
    for entry in batch:
        _put_state(tx, entry)
    return receipt


def _put_rules(tx: Transaction, imported: list[KnownRule], overwrite: bool) -> None:
    """Store what a file knows of rules, without undoing what the store has learned."""
    stored = rules.known(tx.connection) if imported and not overwrite else {}
    rules.remember(tx, (combined(stored[r.rule], r) if r.rule in stored else r for r in imported))


def _put_checkpoint(tx: Transaction, entry: CheckpointReport) -> None:
    """Add a checkpoint to what the store knows of webhooks, or store one that it lacks."""
    if entry.name.startswith(checkpoints.READINGS):
        _value_as(entry, checkpoints.ReadingProgress)
    if entry.name == listening.FIRST_HEARD:
        listening.add_first_heard(tx, _value_as(entry, listening.FirstHeard))
    elif entry.name == listening.LISTENING:
        listening.add_listening(tx, _value_as(entry, listening.Listening))
    elif program := listening.CONTACTS.get(entry.name):
        listening.add_contact(tx, program, _value_as(entry, Contact))
    elif not checkpoints.read(tx.connection, entry.name):
        checkpoints.put(tx, entry.name, entry.value)


def _value_as(entry: CheckpointReport, form: type[_Form]) -> _Form:
    """Refuse a damaged record of when alerts were read, since every score depends on it."""
    try:
        return msgspec.convert(entry.value, form)
    except msgspec.ValidationError:
        name = quoted(entry.name)
        raise InputError(f"the checkpoint {name} is damaged; remove the entry") from None


def _put_state(tx: Transaction, entry: Entry) -> None:
    """Store a checkpoint, evidence or an answer, without undoing what the store has learned."""
    if isinstance(entry, CheckpointReport):
        _put_checkpoint(tx, entry)
    elif isinstance(entry, EvidenceReport):
        from_metrics = entry.of_rule or entry.of_incident
        if from_metrics:
            evidence.save(tx, entry.name, from_metrics)
        elif entry.of_paging:
            stored = evidence.paging(tx.connection) or entry.of_paging
            silences = {**entry.of_paging.silences, **stored.silences}
            routing = stored.routing or entry.of_paging.routing
            evidence.save(tx, "", replace(stored, routing=routing, silences=silences))
    elif isinstance(entry, AnswerReport):
        answers.save(tx, entry.rule or "", entry.about, entry.yes, entry.at, unless_later=True)


def _as_exported(report: EventReport, state: EventState | None) -> Reported:
    """A report's event with the id and key that it had, unless it was edited into another alert."""
    event, given = reported(report, "import")
    if state and event.type != "alert":
        event = replace(event, key=state.key)
    elif state and state.key == event.key and re.fullmatch("[0-9a-f]{16}", state.id):
        event = replace(event, id=state.id)
    return event, given


def _with_former_keys(tx: Transaction, folding: list[Reported]) -> list[Reported]:
    """Give events the ids that format 0001 gave them, where the store has those.

    That format stored a column of remarks as a label, which was part of the event's key. Without
    this, importing the same file again would store every event twice.
    """
    former = {
        key_of(
            event.type, event.rule, event.title, {**event.labels, name: event.notes}, event.start
        ): event.id
        for event, _ in folding
        if event.notes and event.id == event.key
        for name in ("notes", "note", "remarks", "remark", "comments", "comment", "description")
    }
    # It also took a title's column under any other name for one.
    former |= {
        key_of(
            event.type, event.rule, "", {**event.labels, name: event.title}, event.start
        ): event.id
        for event, _ in folding
        if event.title and event.id == event.key
        for name in ("name", "summary", "description", "incident", "outage", "what", "subject")
    }
    ids = {former[event.id]: event.id for event in event_rows.load(tx.connection, former)}
    return [
        (replace(event, id=ids[event.id]) if event.id in ids else event, given)
        for event, given in folding
    ]


def _sighting(alert: AlertReport, config: Config, now: Millis) -> Sighting:
    """A sighting for an imported alert.

    One that was still firing gets as long to resolve as after a webhook.
    """
    seen = max(alert.start, now) if alert.end is None else alert.end
    labels = {**alert.labels, "alertname": alert.rule}
    expires = seen + config.stale_after
    return sighting(
        config.replica_labels,
        sightings.IMPORTED,
        labels,
        alert.start,
        alert.end,
        seen=seen,
        expires=expires,
        link=alert.link,
    )


def import_json(result: ImportResult) -> Json:
    """An import's result as JSON."""
    files = [
        asdict(file) | {"first": format_time(file.first), "last": format_time(file.last)}
        for file in result.files
    ]
    return asdict(result) | {"files": files}


def import_blocks(result: ImportResult) -> list[Block]:
    """A table of the files that were read, and a line on what was stored."""
    rows = [
        [
            file.file,
            file.alerts,
            file.incidents,
            file.maintenance,
            f.moment(file.first),
            f.moment(file.last),
            ", ".join(file.labels),
        ]
        for file in result.files
    ]
    counts = f"{result.new} new, {result.changed} changed, {result.unchanged} unchanged"
    if result.deleted:
        counts += f"; {result.deleted} that you deleted stay deleted, unless you pass --overwrite"
    return [
        Table(
            ["File", "Alerts", "Incidents", "Maintenance", "First (UTC)", "Last", "Labels"], rows
        ),
        Text(f"Dry run, nothing stored: {counts}." if result.dry_run else f"Stored: {counts}."),
        *(Text(f"Note: {remark}.") for remark in result.remarks),
    ]

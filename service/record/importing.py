"""Whole files into the store."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from msgspec.structs import replace

from alertscore.core.record.sightings import Sighting
from alertscore.core.record.updates import Reported, key_of
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats.event_files import Entry, EventFile
from alertscore.service.formats.reports import AlertReport, EventReport, reported
from alertscore.service.formats.rule_reports import RuleReport
from alertscore.service.formats.state_reports import (
    AnswerReport,
    BlockReport,
    CheckpointReport,
    EventState,
    EvidenceReport,
    SnapshotReport,
)
from alertscore.service.record import editing
from alertscore.service.record.editing import Receipt
from alertscore.service.record.intake import sighting
from alertscore.service.store import (
    answers,
    checkpoints,
    event_rows,
    evidence,
    rules,
    sightings,
    snapshots,
)
from alertscore.service.store.database import Database, Transaction

_BATCH = 2000


@dataclass(frozen=True, slots=True)
class FileSummary:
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
        """Reads all of it, so any mistake shows here."""
        kinds, starts, labels = Counter[str](), list[Millis](), set[str]()
        for report in file.entries():
            if isinstance(report, EventReport):
                kinds[report.type] += 1
                starts = [min([*starts, report.start]), max([*starts, report.start])]
                labels.update(report.labels)
        first, last = starts or (None, None)
        counts = kinds["alert"], kinds["incident"], kinds["maintenance"]
        return cls(file.name, file.format, *counts, first, last, sorted(labels))


@dataclass(frozen=True, slots=True)
class Imported:
    files: list[FileSummary]
    new: int
    changed: int
    unchanged: int
    deleted: int  # earlier, by the user; they stay so
    dry_run: bool


@dataclass(frozen=True, slots=True)
class ImportRequest:
    files: Sequence[EventFile]
    summaries: list[FileSummary]
    overwrite: bool = False  # also undo the user's corrections and deletions
    dry_run: bool = False

    @classmethod
    def of(cls, files: Sequence[EventFile], overwrite: bool = False, dry_run: bool = False) -> Self:
        """Checks the files, which takes long enough to be done before the store is locked."""
        return cls(files, [FileSummary.of(file) for file in files], overwrite, dry_run)


def import_files(request: ImportRequest, db: Database, config: Config, now: Millis) -> Imported:

    ids, new, changed, deleted = set[str](), 0, 0, 0
    with db.write() as tx:
        entries = _less_snapshots(tx, (e for file in request.files for e in file.entries()), now)
        while batch := list(islice(entries, _BATCH)):
            while isinstance(batch[-1], EventState) and (following := next(entries, None)):
                batch.append(following)
            receipt = _put(tx, batch, config, now, request.overwrite)
            ids.update(receipt.ids)
            new, changed, deleted = (
                new + receipt.new,
                changed + receipt.changed,
                deleted + receipt.deleted,
            )
        if request.dry_run:
            tx.connection.rollback()
    unchanged = max(0, len(ids) - new - changed - deleted)
    return Imported(request.summaries, new, changed, unchanged, deleted, request.dry_run)


def _less_snapshots(tx: Transaction, entries: Iterator[Entry], now: Millis) -> Iterator[Entry]:
    """Those are stored as they pass, since a batch of their blocks would not fit in memory."""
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
    limit = config.limits.rules
    rules.remember(tx, (e.known() for e in batch if isinstance(e, RuleReport)), limit)
    states = {entry.id: entry for entry in batch if isinstance(entry, EventState)}
    present = {event.id for event in event_rows.load(tx.connection, states)}
    reports = [entry for entry in batch if isinstance(entry, EventReport)]
    folding = [_as_exported(report, states.get(report.id or "")) for report in reports]
    receipt = editing.put(tx, _with_former_keys(tx, folding), limit, keep_edits=not overwrite)

    arrived = set(receipt.ids)
    fresh = [s for s in states.values() if s.id not in present and (s.deleted or s.id in arrived)]
    event_rows.save(tx, (replace(s.deleted, deleted=True) for s in fresh if s.deleted))
    sightings.restore(tx, ((seen, state.id) for state in fresh for seen in state.sightings))
    sent = {
        alert_id: report
        for report, alert_id in zip(reports, receipt.ids, strict=True)
        if isinstance(report, AlertReport) and report.source in sightings.SENDERS
    }
    known = sightings.alert_ids(tx.connection, sent)
    sightings.restore(
        tx, ((_sighting(r, config, now), i) for i, r in sent.items() if i not in known)
    )
    for entry in batch:
        if isinstance(entry, CheckpointReport) and not checkpoints.read(tx.connection, entry.name):
            checkpoints.put(tx, entry.name, entry.value)
        elif isinstance(entry, EvidenceReport) and (found := entry.of_rule or entry.of_incident):
            evidence.save(tx, entry.name, found)
        elif isinstance(entry, EvidenceReport) and (given := entry.of_paging):
            own = evidence.paging(tx.connection) or given
            silences, routing = {**given.silences, **own.silences}, own.routing or given.routing
            evidence.save(tx, "", dataclasses.replace(own, routing=routing, silences=silences))
        elif isinstance(entry, AnswerReport):
            answers.save(tx, entry.rule or "", entry.about, entry.yes, entry.at, unless_later=True)
    return receipt


def _as_exported(report: EventReport, state: EventState | None) -> Reported:
    """With the id and the key that it had, unless its row was edited into another alert."""
    event, given = reported(report, "import")
    if state and event.type != "alert":
        event = replace(event, key=state.key)
    elif state and state.key == event.key and re.fullmatch("[0-9a-f]{16}", state.id):
        event = replace(event, id=state.id)
    return event, given


def _with_former_keys(tx: Transaction, folding: list[Reported]) -> list[Reported]:
    """Format 0001 stored a column of remarks as a label, which was part of the event's key."""
    former = {
        key_of(e.type, e.rule, e.title, {**e.labels, name: e.notes}, e.start): e.id
        for e, _ in folding
        if e.notes and e.id == e.key
        for name in ("notes", "note", "remarks", "remark", "comments", "comment", "description")
    }
    # It also took a title's column under any other name for one.
    former |= {
        key_of(e.type, e.rule, "", {**e.labels, name: e.title}, e.start): e.id
        for e, _ in folding
        if e.title and e.id == e.key
        for name in ("name", "summary", "description", "incident", "outage", "what", "subject")
    }
    ids = {former[event.id]: event.id for event in event_rows.load(tx.connection, former)}
    return [(replace(e, id=ids[e.id]) if e.id in ids else e, given) for e, given in folding]


def _sighting(alert: AlertReport, config: Config, now: Millis) -> Sighting:
    """One that was still firing gets as long to resolve as after a webhook."""
    seen = max(alert.start, now) if alert.end is None else alert.end
    labels, expires = {**alert.labels, "alertname": alert.rule}, seen + config.stale_after
    return sighting(
        config,
        sightings.IMPORTED,
        labels,
        alert.start,
        alert.end,
        seen=seen,
        expires=expires,
        link=alert.link,
    )

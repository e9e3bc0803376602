"""Whole files into the store, and the whole store out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alertscore.core.record.sightings import Sighting
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.formats.event_files import EventFile
from alertscore.service.formats.reports import AlertReport, event_json
from alertscore.service.formats.rule_reports import known_json
from alertscore.service.record import editing
from alertscore.service.record.intake import sighting
from alertscore.service.store import rules, sightings
from alertscore.service.store.database import Database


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
        kinds, starts = Counter(r.type for r in file.reports), [r.start for r in file.reports]
        return cls(
            file.name,
            file.format,
            kinds["alert"],
            kinds["incident"],
            kinds["maintenance"],
            min(starts, default=None),
            max(starts, default=None),
            sorted({name for report in file.reports for name in report.labels}),
        )


@dataclass(frozen=True, slots=True)
class Imported:
    files: list[FileSummary]
    new: int
    changed: int
    unchanged: int
    dry_run: bool


def import_files(
    db: Database, files: Sequence[EventFile], config: Config, now: Millis, dry_run: bool = False
) -> Imported:
    with db.write() as tx:
        rules.remember(tx, (rule for file in files for rule in file.rules), db.max_rules)
        reports = [report for file in files for report in file.reports]
        receipt = editing.put(tx, reports, "import", db.max_rules)
        sent = {
            alert_id: report
            for report, alert_id in zip(reports, receipt.ids, strict=True)
            if isinstance(report, AlertReport) and report.source in sightings.SENDERS
        }
        known = sightings.alert_ids(tx.connection, sent)
        sightings.restore(
            tx, ((_sighting(r, config, now), i) for i, r in sent.items() if i not in known)
        )
        if dry_run:
            tx.connection.rollback()
    unchanged = len(set(receipt.ids)) - receipt.new - receipt.changed
    summaries = [FileSummary.of(file) for file in files]
    return Imported(summaries, receipt.new, receipt.changed, unchanged, dry_run)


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


def export_items(db: Database) -> list[dict[str, Any]]:
    """What is known of rules comes too, since `covers`, `lead` and `since` shape the scores."""
    with db.read() as connection:
        known = [known_json(rule) for _, rule in sorted(rules.known(connection).items())]
    return known + [event_json(event) for event in reversed(editing.search(db, editing.Filter()))]

"""Whole files into the store, and the whole store out."""

from collections.abc import Sequence
from typing import Any

from alertscore.core.sightings import Sighting
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.events import AlertReport
from alertscore.service.files.events import EventFile
from alertscore.service.sources.intake import sighting
from alertscore.service.store import events, rules, sightings
from alertscore.service.store.database import Database


def import_files(
    db: Database, files: Sequence[EventFile], config: Config, now: Millis, dry_run: bool = False
) -> events.Receipt:
    with db.write() as tx:
        rules.remember(tx, (rule for file in files for rule in file.rules), db.max_rules)
        reports = [report for file in files for report in file.reports]
        receipt = events.put(tx, reports, "import", db.max_rules)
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
    return receipt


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
        known = [rule.as_json() for _, rule in sorted(rules.known(connection).items())]
    return known + [event.as_json() for event in reversed(events.search(db, events.Filter()))]

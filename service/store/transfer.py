"""Whole files into the store, and the whole store out."""

from collections.abc import Sequence
from typing import Any

from alertscore.service.files.events import EventFile
from alertscore.service.store import events, rules
from alertscore.service.store.database import Database


def import_files(db: Database, files: Sequence[EventFile], dry_run: bool = False) -> events.Receipt:
    with db.write() as tx:
        rules.remember(tx, (rule for file in files for rule in file.rules), db.max_rules)
        reports = [report for file in files for report in file.reports]
        receipt = events.put(tx, reports, "import", db.max_rules)
        if dry_run:
            tx.connection.rollback()
    return receipt


def export_items(db: Database) -> list[dict[str, Any]]:
    """What is known of rules comes too, since `covers`, `lead` and `since` shape the scores."""
    with db.read() as connection:
        known = [rule.as_json() for _, rule in sorted(rules.known(connection).items())]
    return known + [event.as_json() for event in reversed(events.search(db, events.Filter()))]

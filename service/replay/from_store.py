"""What a replay takes from the store."""

from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


def stored_snapshots(db: Database) -> SnapshotHistory | None:
    store = StoredSnapshots(db)
    return SnapshotHistory(store) if store.snapshots else None

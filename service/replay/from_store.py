"""What a replay takes from the store."""

from collections.abc import Callable

from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from alertscore.service.store.snapshots import StoredSnapshots


def stored_scorer(
    db: Database,
    config: Config,
    now: Millis,
    warn: Callable[[str], None] = lambda _: None,
    infers_by_default: bool | None = None,
) -> Scorer:
    """Build a scorer of everything in the store."""
    return Scorer(config, Mirror(db).sync(), now, warn, infers_by_default)


def stored_snapshots(db: Database) -> SnapshotHistory | None:
    store = StoredSnapshots(db)
    return SnapshotHistory(store) if store.snapshots else None

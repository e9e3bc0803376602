"""What a replay takes from the store."""

from collections.abc import Callable
from dataclasses import replace

from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.scores.scorer import Scorer
from alertscore.service.sources.routing import is_configured
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from alertscore.service.store.snapshots import StoredSnapshots


def scorer_for_replays(
    db: Database, config: Config, now: Millis, warn: Callable[[str], None] = lambda _: None
) -> Scorer:
    """Without inference, a replay needs only those live alerts that imply an incident."""
    scorer = Scorer(config, Mirror(db, only_real=True).sync(), now, warn)
    infers = scorer.infers() or any(own.infer == "on" for own in config.rules.values())
    routes = scorer.inputs.paging.routing or is_configured(config)  # any alert may inhibit another
    return replace(scorer, inputs=Mirror(db).sync()) if infers or routes else scorer


def stored_snapshots(db: Database) -> SnapshotHistory | None:
    store = StoredSnapshots(db)
    return SnapshotHistory(store) if store.snapshots else None

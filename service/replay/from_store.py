"""What a replay takes from the store."""

from collections.abc import Callable

from msgspec.structs import replace

from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.scores.scorer import Scorer
from alertscore.service.sources.routing import is_configured
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror
from alertscore.service.store.snapshots import StoredSnapshots


def scorer_for_replays(
    db: Database,
    config: Config,
    now: Millis,
    warn: Callable[[str], None] = lambda _: None,
    infers_by_default: bool | None = None,
) -> Scorer:
    """Build a scorer that loads only as many of the stored alerts as a replay needs.

    Inference needs them all, and so do routes, since any alert may inhibit another. Otherwise
    those that imply an incident will do.
    """
    scorer = Scorer(config, Mirror(db, only_real=True).sync(), now, warn, infers_by_default)
    infers = scorer.infers() or any(scoring.infer == "on" for scoring in config.rules.values())
    has_routes = scorer.inputs.paging.routing or is_configured(config)
    return replace(scorer, inputs=Mirror(db).sync()) if infers or has_routes else scorer


def stored_snapshots(db: Database) -> SnapshotHistory | None:
    store = StoredSnapshots(db)
    return SnapshotHistory(store) if store.snapshots else None

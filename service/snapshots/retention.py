"""Deleting stored snapshots, and saving their cases before the alerts expire."""

from collections.abc import Sequence

from alertscore.core.errors import quoted
from alertscore.core.inference.heuristics import EARLIEST_WARNING
from alertscore.core.times import DAY
from alertscore.service.errors import NotFoundError
from alertscore.service.replay.snapshot_cases import cases_in
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store import snapshots as store
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


def delete_snapshots(db: Database, ids: Sequence[str]) -> None:
    stored = {snapshot.id for snapshot in StoredSnapshots(db).snapshots}
    for snapshot_id in ids:
        if snapshot_id not in stored:
            raise NotFoundError(
                f"there is no snapshot {quoted(snapshot_id)}; see `alertscore snapshot list`"
            )
    with db.write() as tx:
        for snapshot_id in ids:
            store.delete(tx, snapshot_id)


def settle_cases(db: Database, scorer: Scorer) -> None:
    """Store which rules are responsible for each incident, before its alerts expire."""
    if not scorer.infers():  # there is nothing to store, and what was stored cannot be made again
        return
    due = scorer.config.kept_since(scorer.at) + EARLIEST_WARNING + DAY
    snapshots = [snapshot for snapshot in StoredSnapshots(db).snapshots if snapshot.start <= due]
    cases = cases_in(scorer.without_retention(), snapshots) if snapshots else []
    for snapshot in snapshots:
        settled = tuple(
            case
            for case in cases
            if snapshot.holds(case.incident) and (case.answering or case.coinciding)
        )
        if settled != snapshot.cases:
            with db.write() as tx:
                store.save_cases(tx, snapshot.id, settled)

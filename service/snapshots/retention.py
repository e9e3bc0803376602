"""Care of the snapshots in the store."""

from collections.abc import Sequence
from dataclasses import replace

from alertscore.core.attribution.pairs import EARLIEST_WARNING
from alertscore.core.errors import quoted
from alertscore.core.times import DAY
from alertscore.service.errors import NotFoundError
from alertscore.service.replay.cases import cases_in
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store import snapshots as store
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


def delete_snapshots(db: Database, ids: Sequence[str]) -> None:
    known = [snapshot.id for snapshot in StoredSnapshots(db).snapshots]
    for unknown in (each for each in ids if each not in known):
        raise NotFoundError(
            f"there is no snapshot {quoted(unknown)}; see `alertscore snapshot list`"
        )
    with db.write() as tx:
        for each in ids:
            store.delete(tx, each)


def settle_cases(db: Database, scorer: Scorer) -> None:
    """Note who answers for each incident, while the alerts that show it are still there."""
    due = scorer.config.kept_since(scorer.at) + EARLIEST_WARNING + DAY
    held = [snapshot for snapshot in StoredSnapshots(db).snapshots if snapshot.start <= due]
    whole = replace(scorer, config=scorer.config.model_copy(update={"retention": None}))
    cases = cases_in(whole, held) if held and scorer.infers() else []
    for snapshot in held:
        own = tuple(
            case
            for case in cases
            if snapshot.holds(case.incident) and case.answering + case.coinciding
        )
        if own != snapshot.cases:
            with db.write() as tx:
                store.save_cases(tx, snapshot.id, own)

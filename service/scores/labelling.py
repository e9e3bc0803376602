"""Giving alerts their verdict, by id or in bulk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from alertscore.core.record.events import Verdict
from alertscore.core.record.stored import Event
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.record import editing
from alertscore.service.record.editing import Filter
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelRequest:
    verdict: Verdict | None
    ids: Sequence[str] = ()
    where: Filter | None = None
    overwrite: bool = False  # in bulk, also change earlier verdicts
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Labelled:
    alerts: list[Event]
    kept: int  # passed over, since they have another verdict
    matched: int  # of those called noise, how many had matched an incident


def label_alerts(request: LabelRequest, db: Database, config: Config, now: Millis) -> Labelled:
    verdict = request.verdict
    found = editing.search(db, request.where) if request.where else []
    chosen = [
        e for e in found if request.overwrite or verdict is None or e.verdict in (None, verdict)
    ]
    kept = len(found) - len(chosen)
    chosen += [editing.find(db, event_id) for event_id in request.ids]
    matched = _matched(Scorer(config, Mirror(db).sync(), now), chosen) if verdict == "noise" else 0
    if not request.dry_run:
        editing.label(db, [(event.id, verdict) for event in chosen])
        chosen = [replace(event, verdict=verdict) for event in chosen]
    return Labelled(chosen, kept, matched)


def _matched(scorer: Scorer, alerts: Sequence[Event]) -> int:
    ids, matched = {event.id for event in alerts}, 0
    for rule in {str(event.rule) for event in alerts}:
        j = scorer.judge(rule)
        rows = np.flatnonzero((j.alert_incident >= 0) & (j.alert_incident < j.recorded))
        matched += sum(j.alerts.id(row) in ids for row in rows.tolist())
    return matched

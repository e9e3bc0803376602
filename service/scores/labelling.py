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
    """Give a verdict to the alerts with these ids, and to those that pass the filter."""
    verdict = request.verdict
    matching = editing.search(db, request.where) if request.where else []
    chosen = [
        event
        for event in matching
        if request.overwrite or verdict is None or event.verdict in (None, verdict)
    ]
    passed_over = len(matching) - len(chosen)
    chosen += [editing.find(db, event_id) for event_id in request.ids]
    matched = _matched(Scorer(config, Mirror(db).sync(), now), chosen) if verdict == "noise" else 0
    if not request.dry_run:
        editing.label(db, [(event.id, verdict) for event in chosen])
        chosen = [replace(event, verdict=verdict) for event in chosen]
    return Labelled(chosen, passed_over, matched)


def _matched(scorer: Scorer, alerts: Sequence[Event]) -> int:
    """How many of these alerts match a recorded incident."""
    ids = {event.id for event in alerts}
    matched = 0
    for rule in {str(event.rule) for event in alerts}:
        judgement = scorer.judge(rule)
        rows = np.flatnonzero(
            (judgement.alert_incident >= 0) & (judgement.alert_incident < judgement.recorded)
        )
        matched += sum(judgement.alerts.id(row) in ids for row in rows.tolist())
    return matched

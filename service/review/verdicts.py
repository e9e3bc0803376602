"""Giving verdicts on alerts, and finding the alert that a verdict is meant for."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import ints
from alertscore.core.labels import Labels, agree, carries, label_key, without
from alertscore.core.record.events import Event, Verdict
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.reasons import JudgedAlert, Listing
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.errors import NotFoundError
from alertscore.service.record import event_edits
from alertscore.service.record.event_edits import Filter
from alertscore.service.record.undo import undoably
from alertscore.service.scores.scorer import Scorer, stored_scorer
from alertscore.service.store.database import Database


def find_alert(
    alerts: AlertTable, start: Millis | None, labels: Labels, replicas: Sequence[str]
) -> str:
    """The id of the alert that a notification was about.

    The notification may have external labels that the stored alert lacks, and a replica's or a
    restarted server's start, which lies inside the merged alert.
    """
    wanted = without(labels, ["alertname", *replicas])
    stored = [without(stored_labels, replicas) for stored_labels in alerts.label_sets.labels]
    # A link that Alertmanager wrote has every label, alertname included. A typed one may not.
    fitting = [
        carries(wanted, stored_labels) if "alertname" in labels else agree(wanted, stored_labels)
        for stored_labels in stored
    ]
    fits = np.array(fitting, dtype=bool)[alerts.series]
    if start is not None:
        fits &= (alerts.start <= start + MINUTE) & ((alerts.end > start) | (alerts.start >= start))
    rows = np.flatnonzero(fits)
    if not len(rows):
        raise NotFoundError("that alert has not arrived here yet; reload in a minute")
    shared = ints([len(wanted.keys() & stored[series].keys()) for series in alerts.series[rows]])
    rows = rows[shared == shared.max()]
    if len({label_key(stored[series]) for series in alerts.series[rows]}) > 1:
        raise NotFoundError("several alerts fit that link; give all of the alert's labels")
    if start is None:
        return str(alerts.id(rows[-1]))
    nearest = np.argmin(abs(alerts.start[rows] - start))
    return str(alerts.id(rows[nearest]))


def judged_alert(scorer: Scorer, event: Event) -> JudgedAlert:
    """A stored alert with its outcome and the reason for it."""
    if event.rule is None:
        raise NotFoundError("that id is not an alert's")
    judgement = replace(scorer, at=max(scorer.at, event.start)).judge(event.rule)
    rows = np.flatnonzero(judgement.alerts.ids == np.uint64(int(event.id, 16))).tolist()
    if not rows:
        raise NotFoundError("that alert has just been removed")
    return Listing(judgement, Window(0, judgement.at)).alert(rows[0])


def give_verdicts(db: Database, verdicts: Sequence[tuple[str, Verdict | None]]) -> list[Event]:
    """Give each alert, by its id, a verdict of its own. Returns the alerts as they were.

    No undo is stored, since a review gives hundreds, and giving the old verdicts takes them back.
    """
    with db.write() as tx:
        return event_edits.label(tx, verdicts)


class LabelRequest(Struct, frozen=True, kw_only=True):
    verdict: Verdict | None
    ids: Sequence[str] = ()
    where: Filter | None = None
    overwrite: bool = False  # in bulk, also change earlier verdicts
    dry_run: bool = False


class Labelled(Struct, frozen=True):
    alerts: list[Event]
    kept: int  # passed over, since they have another verdict
    matched: int  # of those called noise, how many had matched an incident
    undo: int | None = None  # the number by which to take it back


def label_alerts(request: LabelRequest, db: Database, config: Config, now: Millis) -> Labelled:
    """Give a verdict to the alerts with these ids, and to those that pass the filter."""
    verdict = request.verdict
    matching = event_edits.search(db, request.where) if request.where else []
    chosen = [
        event
        for event in matching
        if request.overwrite or verdict is None or event.verdict in (None, verdict)
    ]
    passed_over = len(matching) - len(chosen)
    chosen += [event_edits.find(db, event_id) for event_id in request.ids]
    matched = _matched(stored_scorer(db, config, now), chosen) if verdict == "noise" else 0
    undo = None
    if not request.dry_run:
        verdicts = [(event.id, verdict) for event in chosen]
        _, undo = undoably(db, lambda tx: event_edits.label(tx, verdicts))
        chosen = [replace(event, verdict=verdict) for event in chosen]
    return Labelled(chosen, passed_over, matched, undo)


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

"""Verdicts on alerts: which alerts wait for one, finding an alert, and giving them in bulk."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints, ints
from alertscore.core.labels import Labels, agree, carries, label_key, without
from alertscore.core.record.events import Event, Verdict
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.reasons import JudgedAlert, Listing
from alertscore.core.scoring.tables import UNLABELLED, AlertTable
from alertscore.core.times import MINUTE, Millis
from alertscore.service.config import Config
from alertscore.service.errors import NotFoundError
from alertscore.service.record import event_edits
from alertscore.service.record.event_edits import Filter
from alertscore.service.record.undo import undoably
from alertscore.service.scores.scoreboard import Scorecard
from alertscore.service.scores.scorecards import RuleCard
from alertscore.service.scores.scorer import Scorer, stored_scorer
from alertscore.service.store.database import Database

_ALERTS_PER_ROW = 80  # how many alerts are read for each row of a page, since flaps share a row


class Flaps(Struct, frozen=True):
    """Firings of one series, each within `grace` of the next."""

    rule: str
    first: JudgedAlert
    end: Millis | None
    ids: list[str]


Shown = Literal["open", "unlabelled", "labelled"]


def waiting(card: RuleCard, shown: Shown) -> Ints:
    """The rows of a rule's alerts to show. Open ones have no verdict and no incident."""
    if shown == "open":
        return card.unexplained
    return np.flatnonzero((card.alerts.verdict == UNLABELLED) == (shown == "unlabelled"))


def review(config: Config, card: Scorecard, rows: dict[str, Ints], wanted: slice) -> list[Flaps]:
    """One page of the alerts in `rows`, which is by rule, with flaps folded and newest first."""
    folded = _fold(card, rows, wanted.stop * _ALERTS_PER_ROW)[wanted]
    listings = {}
    for rule in {rule for rule, _ in folded}:
        rule_card = card.rules[rule]
        # The rows are those of the rule's own card, which in a large store may lack new alerts.
        inputs = replace(card.inputs, alerts={**card.inputs.alerts, rule: rule_card.alerts})
        scorer = replace(card.scorer(config, rule_card.at), inputs=inputs)
        listings[rule] = Listing(scorer.judge(rule, rule_card.inferred), Window(0, rule_card.at))
    return [
        Flaps(
            rule,
            listings[rule].alert(flaps[-1]),
            listings[rule].alert(flaps[0]).end,
            [str(card.rules[rule].alerts.id(row)) for row in flaps],
        )
        for rule, flaps in folded
    ]


def _fold(card: Scorecard, waiting: dict[str, Ints], most: int) -> list[tuple[str, list[int]]]:
    """Group about the `most` latest alerts into runs of flaps, each a rule and its rows.

    Both the runs and their rows are newest first.
    """
    names = list(waiting)
    starts = [card.rules[name].alerts.start[waiting[name][-most:]] for name in names]
    owner = np.repeat(np.arange(len(names)), ints([len(times) for times in starts]))
    rows = np.concatenate([ints(), *(waiting[name][-most:] for name in names)])
    times = np.concatenate([ints(), *starts])
    cutoff = np.partition(times, -most)[-most] if len(times) > most else 0
    recent = np.flatnonzero(times >= cutoff)
    folded: list[tuple[str, list[int]]] = []
    latest: dict[tuple[str, int, int], list[int]] = {}
    for at in recent[np.argsort(-times[recent], kind="stable")].tolist():
        name = names[owner[at]]
        row = int(rows[at])
        alerts = card.rules[name].alerts
        grace = card.rules[name].settings.grace
        key = (name, int(alerts.series[row]), int(alerts.verdict[row]))
        flaps = latest.get(key)
        if flaps is None or alerts.start[flaps[-1]] - alerts.end[row] > grace:
            latest[key] = flaps = []
            folded.append((name, flaps))
        flaps.append(row)
    return folded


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

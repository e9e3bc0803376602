"""The JSON that `report`, `replay` and the API share."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from alertscore.core.events import Incident
from alertscore.core.promql.syntax import same_expression
from alertscore.core.replay.compare import Comparison
from alertscore.core.replay.rules import Rule
from alertscore.core.scoring.figures import EventMatrix, wilson
from alertscore.core.scoring.findings import diagnose
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import Overall
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import VERDICTS, Record
from alertscore.core.scoring.windows import Counts, Delay, Score, Window
from alertscore.core.times import format_time, seconds
from alertscore.service.config import Config

Json = dict[str, Any]

NO_COVERS = (
    "has no `covers`, so it is judged against every unassigned incident, which lowers its "
    "recall; set rules.NAME.covers, or name the responsible rules on incidents"
)
NO_RECORD = "no incident is recorded, so recall and F1 are undefined and only verdicts count"


def circular_notes(config: Config, rules: Sequence[Rule]) -> list[str]:
    return [
        f"is judged by its own expression, the signal {signal.name}, so a good score proves nothing"
        for signal in config.signals
        if any(same_expression(signal.expr, rule.expr) for rule in rules)
    ]


def events_json(matrix: EventMatrix) -> Json:
    names = ("tp", "fp", "fn", "precision", "recall", "f1", "precision_interval", "recall_interval")
    return {name: getattr(matrix, name) for name in names}


def counts_json(counts: Counts) -> Json:
    time = counts.time
    return {
        "events": events_json(counts.events),
        "time": {cell: seconds(millis) for cell, millis in asdict(time).items()},
        "false_pages": counts.false_pages,
        "paged_f1": counts.paged_f1,
        "false_alarms_per_week": counts.false_alarms_per_week,
    }


def score_json(rule: str, score: Score, settings: Settings, unscoped: bool) -> Json:
    """`unscoped`: the rule has no `covers` and missed incidents that were assigned to nobody."""
    data = {"rule": rule, **counts_json(score)}
    data["events"] |= {"fp_confirmed": score.confirmed_fp, "tp_implied": score.implied_tp}
    time = score.time
    return data | {
        "time_ratios": {
            "accuracy": time.accuracy,
            "specificity": time.specificity,
            "false_positive_rate": time.false_positive_rate,
        },
        "false_alarms_per_week_interval": score.false_alarms_per_week_interval,
        "firing_share": score.firing_share,
        "outcomes": {outcome.name.lower(): score.outcomes[outcome] for outcome in AlertOutcome},
        "pending_incidents": score.pending_incidents,
        "detection_seconds": _delay_json(score.detection),
        "reset_seconds": _delay_json(score.reset),
        "little_evidence": score.little_evidence,
        "finding": asdict(diagnose(score)),
        "covers": settings.covers.text if settings.covers else None,
        "since": format_time(settings.since),
        "notes": [NO_COVERS] if unscoped else [],
    }


def is_unscoped(judgement: Judgement, window: Window) -> bool:
    rows = window.rows(judgement.record.incidents.start)
    missed = judgement.incident_outcome[rows] == IncidentOutcome.MISSED
    return judgement.settings.covers is None and bool(
        (missed & judgement.record.unassigned[rows]).any()
    )


def alert_json(judgement: Judgement, row: int, reasons: Reasons) -> Json:
    alerts, incident = judgement.alerts, int(judgement.alert_incident[row])
    return {
        "id": alerts.id(row),
        "labels": alerts.labels(row),
        "start": format_time(int(alerts.start[row])),
        "end": format_time(int(alerts.end[row])) if alerts.end[row] <= judgement.at else None,
        "verdict": VERDICTS[alerts.verdict[row]],
        "outcome": AlertOutcome(judgement.alert_outcome[row]).name.lower(),
        "reason": reasons.alert(row),
        "incident": judgement.incident(incident).id if incident >= 0 else None,
    }


def incident_json(incident: Incident) -> Json:
    return {
        "id": incident.id,
        "title": incident.title,
        "labels": incident.labels,
        "start": format_time(incident.start),
        "end": format_time(incident.end),
    }


def judged_incident_json(judgement: Judgement, row: int, reasons: Reasons) -> Json:
    return incident_json(judgement.incident(row)) | {
        "implied": row >= judgement.recorded,
        "outcome": IncidentOutcome(judgement.incident_outcome[row]).name.lower(),
        "reason": reasons.incident(row),
    }


def details_json(
    judgement: Judgement, window: Window, miss_reasons: Mapping[int, str] = {}
) -> Json:
    """Every event behind the counts. A replay also lists the incidents outside its range."""
    reasons, inside = Reasons(judgement), window.holds(judgement.incident_start)
    listed = np.flatnonzero(judgement.incident_charged & (inside | judgement.replayed))
    incidents = []
    for row in listed[np.argsort(judgement.incident_start[listed], kind="stable")].tolist():
        item = judged_incident_json(judgement, row, reasons)
        if not inside[row]:
            item |= {"outcome": "outside_range", "reason": "starts outside the replayed range"}
        incidents.append(item | ({"reason": miss_reasons[row]} if row in miss_reasons else {}))
    rows = range(len(judgement.alerts))[window.rows(judgement.alerts.start)]
    return {"alerts": [alert_json(judgement, row, reasons) for row in rows], "incidents": incidents}


def comparison_json(comparison: Comparison, old: Judgement, new: Judgement) -> Json:
    before, after = Reasons(old), Reasons(new)
    return {
        "incidents_gained": [incident_json(incident) for incident in comparison.gained],
        "incidents_lost": [incident_json(incident) for incident in comparison.lost],
        "false_alarms_removed": [alert_json(old, row, before) for row in comparison.false_removed],
        "false_alarms_added": [alert_json(new, row, after) for row in comparison.false_added],
        "f1_change": comparison.f1_change,
        "f1_change_interval": comparison.f1_interval,
        "conclusion": comparison.conclusion,
    }


def overall_json(overall: Overall, record: Record) -> Json:
    return {
        "macro": overall.macro,
        "micro": events_json(overall.micro),
        "coverage": {
            "matched": overall.matched,
            "incidents": overall.incidents,
            "ratio": overall.coverage,
            "interval": wilson(overall.matched, overall.incidents),
            "uncaught": [record.incidents.events[row].id for row in overall.uncaught.tolist()],
        },
    }


def _delay_json(delay: Delay | None) -> Json:
    if delay is None:
        return {"median": None, "worst": None, "median_interval": None}
    interval = delay.median_interval and [seconds(bound) for bound in delay.median_interval]
    return {
        "median": seconds(delay.median),
        "worst": seconds(delay.worst),
        "median_interval": interval,
    }

"""A replay as JSON. That is also how runs are stored, and what their pages are drawn from."""

from typing import TYPE_CHECKING

from msgspec.structs import asdict

from alertscore.core.arrays import for_chart
from alertscore.core.gate.compare import RuleChange
from alertscore.core.gate.score_change import ScoreChange
from alertscore.core.labels import format_labels
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.scoring.reasons import Listing
from alertscore.core.times import format_time, seconds
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.formats.text import Json
from alertscore.service.replay.result import (
    ForecastCheck,
    RangeReplay,
    Replay,
    RuleReplay,
    ValueChart,
    Verification,
)
from alertscore.service.scores.messages import notified_json
from alertscore.service.scores.score_json import alert_json, incident_json, listing_json, rule_json

if TYPE_CHECKING:
    from alertscore.service.replay.snapshot_replay import SnapshotReplay


def replay_json(replay: Replay) -> Json:
    data = span_json(replay.window.start, replay.window.end) | {
        "notes": replay.notes,
        "rules": [rule_replay_json(rule, replay) for rule in replay.rules],
        **notified_json(replay.notified, replay.notified_before),
    }
    if replay.check.policy.no_regressions:
        from alertscore.service.replay.gate_text import regressions_json  # which loads drills

        data["regressions"] = regressions_json(replay.change, replay.check)
        data["notes"] = [*replay.notes, *replay.drills.notes]
    return data


def rule_replay_json(rule: RuleReplay, replay: Replay) -> Json:
    new = rule.candidate.in_range
    old = rule.baseline.in_range if rule.baseline else None
    data = _range_json(new) if new else _unscored_json(rule.name)
    data |= {"status": rule.status, "notes": rule.all_notes}
    data |= snapshot_replay_json(rule)
    if rule.finding and not new:
        data["finding"] = asdict(rule.finding)
    if rule.status == "snapshots_only" and "snapshots" in data:
        data |= {name: data["snapshots"][name] for name in ("alerts", "incidents")}
    if rule.candidate.rules:
        data["rule_file"] = rule_file([*rule.candidate.rules, *rule.recordings])
    if rule.lacks_metrics:
        data["lacks_metrics"] = True
    if rule.gained:
        data["gained"] = [incident_json(incident) for incident in rule.gained]
    if rule.step:
        data["step_seconds"] = seconds(rule.step)
    if rule.message:
        data["message"] = rule.message
    change = replay.change.rules[rule.name]
    if old and new and change.scores:
        data["baseline"] = _range_json(old)
        data["comparison"] = _comparison_json(change, change.scores, old.listing, new.listing)
    data["gates"] = [asdict(gate) for gate in replay.check.gates[rule.name]]
    further = rule.diagnostics
    if further.verification:
        data["verify"] = _verification_json(further.verification)
    if further.forecasts:
        data["forecasts"] = [_forecast_json(check) for check in further.forecasts]
    if further.charted:
        data["chart"] = further.chart and chart_json(further.chart)
    return data


def _range_json(side: RangeReplay) -> Json:
    scored = {"status": "scored", **span_json(side.window.start, side.window.end)}
    return rule_json(side.result) | scored | listing_json(side.listing)


def _unscored_json(rule: str) -> Json:
    return {
        "rule": rule,
        "events": dict.fromkeys(("tp", "fp", "fn", *FIGURES)),
        "time": dict.fromkeys(("tp", "fp", "fn", "tn")),
        "alerts": [],
        "incidents": [],
    }


def _comparison_json(change: RuleChange, scores: ScoreChange, old: Listing, new: Listing) -> Json:
    return {
        "incidents_gained": [incident_json(incident) for incident in change.gained],
        "incidents_lost": [incident_json(incident) for incident in change.lost],
        "false_alarms_removed": [alert_json(old.alert(row)) for row in scores.false_removed],
        "false_alarms_added": [alert_json(new.alert(row)) for row in scores.false_added],
        "f1_change": scores.f1_change,
        "f1_change_interval": scores.f1_interval,
        "conclusion": scores.conclusion,
    }


def _verification_json(check: Verification) -> Json:
    differences = [
        {
            "kind": d.kind,
            "labels": d.labels,
            "replayed": d.replayed and span_json(*d.replayed),
            "fired": d.fired and span_json(*d.fired),
        }
        for d in check.differences
    ]
    return {"fired": check.fired, "agreed": check.agreed, "differences": differences}


def _forecast_json(check: ForecastCheck) -> Json:
    return {
        "expr": check.forecast.expr,
        "horizon_seconds": seconds(check.forecast.horizon),
        "samples": check.samples,
        "forecast": asdict(check.errors),
        "unchanged": asdict(check.unchanged),
    }


def chart_json(chart: ValueChart) -> Json:
    """The values that a rule compares with its threshold, for drawing."""
    return {
        "expr": chart.expr,
        "threshold": chart.threshold,
        "start": format_time(chart.start),
        "step_seconds": seconds(chart.step),
        "series_total": chart.series_total,
        "series": [
            {
                "name": format_labels(dict(key)),
                "values": for_chart(line, 5),
            }
            for key, line in chart.lines.items()
        ],
    }


def snapshot_replay_json(replay: RuleReplay) -> Json:
    data = {}
    for key, side in (("snapshots", replay.candidate), ("baseline_snapshots", replay.baseline)):
        if side and side.on_snapshots:
            data[key] = _snapshots_json(side.on_snapshots)
    return data


def _snapshots_json(side: "SnapshotReplay") -> Json:
    return {
        **{name: side.counted(name) for name in ("caught", "missed", "not_enough_data")},
        "incidents": [
            incident_json(case.incident)
            | {"outcome": case.outcome, "reason": case.reason}
            | {"first_alert": format_time(case.first_alert)}
            for case in side.cases
        ],
        "alerts": [alert_json(alert) for alert in side.listing.alerts()],
    }

"""A replay as JSON. That is also how runs are stored, and what their pages are drawn from."""

from dataclasses import asdict
from math import isfinite

from alertscore.core.labels import format_labels
from alertscore.core.replay.compare import Comparison
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.times import format_time, seconds
from alertscore.service.formats.rule_text import rule_file
from alertscore.service.formats.text import Json
from alertscore.service.present.cases import snapshot_replay_json
from alertscore.service.present.notifications import notified_json
from alertscore.service.present.regressions import regressions_json
from alertscore.service.present.report_json import (
    alert_json,
    incident_json,
    listing_json,
    rule_json,
    span_json,
)
from alertscore.service.replay.results import (
    Chart,
    ForecastCheck,
    Replayed,
    ReplayResult,
    RuleReplay,
    Verification,
)


def replay_json(result: ReplayResult) -> Json:
    rules = [rule_replay_json(replay) for replay in result.rules]
    return span_json(result.window.start, result.window.end) | {
        "notes": result.notes,
        "rules": rules,
        **notified_json(result.notified, result.notified_before),
        **({"regressions": regressions_json(result.regressions)} if result.regressions else {}),
    }


def rule_replay_json(replay: RuleReplay) -> Json:
    data = _replayed_json(replay.candidate) if replay.candidate else _unscored_json(replay.rule)
    data |= {"status": replay.status, "notes": replay.all_notes}
    data |= snapshot_replay_json(replay)
    if replay.status == "snapshots_only" and "snapshots" in data:
        data |= {name: data["snapshots"][name] for name in ("alerts", "incidents")}
    if replay.rules:
        data["rule_file"] = rule_file(replay.rules)
    if replay.lacks_metrics:
        data["lacks_metrics"] = True
    if replay.gained:
        data["gained"] = [incident_json(incident) for incident in replay.gained]
    if replay.step:
        data["step_seconds"] = seconds(replay.step)
    if replay.message:
        data["message"] = replay.message
    if replay.baseline:
        data["baseline"] = _replayed_json(replay.baseline)
    if replay.comparison and replay.baseline and replay.candidate:
        old, new = replay.baseline.listing, replay.candidate.listing
        data["comparison"] = _comparison_json(replay.comparison, old, new)
    data["gates"] = [asdict(gate) for gate in replay.gates]
    if replay.verification:
        data["verify"] = _verification_json(replay.verification)
    if replay.forecasts:
        data["forecasts"] = [_forecast_json(check) for check in replay.forecasts]
    if replay.charted:
        data["chart"] = replay.chart and _chart_json(replay.chart)
    return data


def _replayed_json(replayed: Replayed) -> Json:
    window = replayed.result.window
    scored = {"status": "scored", **span_json(window.start, window.end)}
    return rule_json(replayed.result) | scored | listing_json(replayed.listing)


def _unscored_json(rule: str) -> Json:
    return {
        "rule": rule,
        "events": dict.fromkeys(("tp", "fp", "fn", *FIGURES)),
        "time": dict.fromkeys(("tp", "fp", "fn", "tn")),
        "alerts": [],
        "incidents": [],
    }


def _comparison_json(comparison: Comparison, old: Listing, new: Listing) -> Json:
    return {
        "incidents_gained": [incident_json(incident) for incident in comparison.gained],
        "incidents_lost": [incident_json(incident) for incident in comparison.lost],
        "false_alarms_removed": [alert_json(old.alert(row)) for row in comparison.false_removed],
        "false_alarms_added": [alert_json(new.alert(row)) for row in comparison.false_added],
        "f1_change": comparison.f1_change,
        "f1_change_interval": comparison.f1_interval,
        "conclusion": comparison.conclusion,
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


def _chart_json(chart: Chart) -> Json:
    return {
        "expr": chart.expr,
        "threshold": chart.threshold,
        "start": format_time(chart.start),
        "step_seconds": seconds(chart.step),
        "series_total": chart.series_total,
        "series": [
            {
                "name": format_labels(dict(key)),
                "values": [float(f"{v:.5g}") if isfinite(v) else None for v in line.tolist()],
            }
            for key, line in chart.lines.items()
        ],
    }

"""Remedies for a rule that never resolves, and for one that only repeats another."""

from dataclasses import replace

from alertscore.core.advice.sharpening import on_increase
from alertscore.core.promql.threshold import main_threshold
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.remedies.mending import deletion, mended
from alertscore.service.advice.results import Proposal
from alertscore.service.replay.results import RuleReplay


def fix_stuck(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Use `increase` on a counter that is compared as it is. Otherwise offer to delete the rule."""
    if replay.finding is None or replay.finding.kind != "stuck":
        return None
    for protection in baseline.protections[replay.name]:
        rule = protection.rule
        threshold = main_threshold(rule.expr)
        if threshold and threshold.value_expr and not rule.grafana:
            values = list(protection.signals.signal(rule.expr).values.values())
            if expr := on_increase(rule, threshold, values):
                return mended(rule, replace(rule, expr=expr), "stuck", "counter", baseline)
    return deletion(replay)


def fix_duplicate(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    drilled = baseline.replay.drills.before
    if drilled and any(list(result.rules) == [replay.name] for result in drilled.results):
        return None  # it has only repeated another so far, but alone notices some failure
    return deletion(replay) if replay.finding and replay.finding.kind == "duplicate" else None

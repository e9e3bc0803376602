"""Remedies for a rule that never resolves, and for one that only repeats another."""

from typing import Literal

from msgspec.structs import replace

from alertscore.core.firing.overlap import is_kept
from alertscore.core.gate.heuristics import MAX_DELAY
from alertscore.core.gate.outcome import standing_in
from alertscore.core.inference.expressions import is_countdown
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.scoring.findings import Finding
from alertscore.core.search.miss_edits import on_rise
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.remedies.common import deletion, mended
from alertscore.service.advice.result import Caveat, Proposal
from alertscore.service.replay.result import RuleReplay
from alertscore.service.tuning.protection import Protection


def fix_stuck(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Watch the rise of a count that is compared as it is. Otherwise offer to delete the rule."""
    if replay.finding is None or replay.finding.kind != "stuck":
        return None
    for protection in baseline.protections[replay.name]:
        rule = protection.rule
        threshold = main_threshold(rule.expr)
        if rule.grafana or not (threshold and threshold.value_expr):
            continue
        if expr := on_rise(rule, threshold, protection.signal.breaches(threshold)):
            return _ending_what_stands(protection, expr, "counter", baseline)
    return deletion(replay)


def fix_lapsed(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Report a countdown that ran out before the history began, and pass over a time never set."""
    for protection in baseline.protections.get(replay.name, []):
        rule, window = protection.rule, protection.replayed.window
        threshold = main_threshold(rule.expr)
        if not (is_countdown(rule.expr) and threshold and threshold.value_expr):
            continue
        if not standing_in(protection.replayed.judgement, window, [rule]) or protection.is_rejected(
            "stuck"
        ):
            continue
        breaches = protection.signal.breaches(threshold)
        if not any((threshold.sign * values > 0).all() for _, _, values in breaches.by_series()):
            continue  # there is still time left, or was: it is a reminder like any other
        for selector in [] if rule.grafana else selectors(threshold.operand) or []:
            expr = f"{rule.expr.strip()} and {selector} > 0"
            if len(baseline.alerts_of(replace(rule, expr=expr))) < len(protection.alerts):
                return _ending_what_stands(protection, expr, "unset", baseline)
        summary = "It counts down to a time that had passed before the history begins."
        finding = Finding("stuck", summary, "Renew that, or remove its series.")
        return Proposal(
            rule=rule.name, finding="stuck", basis=[finding], caveat=Caveat("yours_to_decide")
        )
    return None


def _ending_what_stands(
    protection: Protection, expr: str, fault: Literal["counter", "unset"], baseline: Baseline
) -> Proposal:
    """Only the user can say that an alert which has stood all along tells of nothing."""
    new = replace(protection.rule, expr=expr)
    proposal = mended(protection.rule, new, "stuck", fault, baseline)
    if is_kept(protection.protected, baseline.alerts_of(new), MAX_DELAY).all():
        return proposal
    return replace(proposal, caveat=Caveat("yours_to_decide"))


def fix_duplicate(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    drilled = baseline.replay.drills.before
    if drilled and any(list(result.rules) == [replay.name] for result in drilled.results):
        return None  # it has only repeated another so far, but alone notices some failure
    return deletion(replay) if replay.finding and replay.finding.kind == "duplicate" else None

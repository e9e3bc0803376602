"""Remedies for a rule that cannot fire, never resolves, or repeats another."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from msgspec.structs import replace

from alertscore.core.firing.grid import Grid
from alertscore.core.firing.overlap import MAX_DELAY, is_kept
from alertscore.core.gate.outcome import standing_in
from alertscore.core.inference.countdowns import is_countdown
from alertscore.core.inference.flap_groups import is_rare, occasions
from alertscore.core.promql.rewrite import with_selector
from alertscore.core.promql.selector import Matcher, any_of, format_selector, selector_parts
from alertscore.core.promql.syntax import same_expression, selectors
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import Finding
from alertscore.core.search import heuristics
from alertscore.core.search.annotations import with_label_renamed
from alertscore.core.search.repairs import counter_as_increase, with_wider_ranges
from alertscore.core.times import DAY, HOUR, Millis
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import (
    Caveat,
    Proposal,
    Repair,
    Replacement,
    RuleFault,
    together,
)
from alertscore.service.replay.engine import FiredRule, prepare
from alertscore.service.replay.result import RuleReplay
from alertscore.service.search.protection import Protection
from alertscore.service.sources.rule_evidence import comes_with_trouble, same_number

_MOST_SUCCESSORS = 20  # each takes a few queries


def fix_dead(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Mend a selector that matches nothing in all the history, or offer to delete its rule."""
    evidence, finding = replay.evidence, replay.finding
    if not (evidence and finding and finding.kind == "dead"):
        return None
    selector = evidence.dead[0]
    proposals = []
    for rule in replay.candidate.rules:
        expr = with_selector(rule.expr, selector, evidence.instead) if evidence.instead else None
        if expr and rule.grafana:
            caveat = Caveat("in_grafana")
            return Proposal(rule=rule.name, finding="dead", basis=[finding], caveat=caveat)
        if expr and len(evidence.dead) == 1:
            is_guess = not _is_respelling(selector, evidence.instead)
            new = replace(rule, expr=expr)
            if renamed := _renamed_label(selector, evidence.instead):
                new = with_label_renamed(new, *renamed)
            proposals.append(
                repaired(rule, new, "dead", "selector", baseline, selector, is_guess=is_guess)
            )
    if proposals:
        return together(proposals)
    metric = selector_parts(selector)[0]
    metrics = baseline.metrics
    if metric and metric not in metrics and not evidence.instead:
        return deletion(replay, Caveat("not_scraped", _family(metric, metrics)))
    return deletion(replay)


def _renamed_label(old: str, new: str) -> tuple[str, str] | None:
    """The old and the new name, if one selector has one label in place of the other's."""
    before, after = ({m.name for m in selector_parts(each)[1]} for each in (old, new))
    gone, added = list(before - after), list(after - before)
    return (gone[0], added[0]) if len(gone) == len(added) == 1 else None


def fix_stopped(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Report a selector that has stopped matching, and add the series that replaced it, if any."""
    proposals = []
    for rule, fired in _with_firings(replay):
        ended = _ended_selectors(fired.rule, fired.grid, baseline)
        causes = dead_selectors(fired.rule.expr, ended.__contains__, {})
        if not causes:
            continue
        selector, since = causes[0], fired.grid.time(ended[causes[0]].last)
        expr = _with_successor(rule, selector, ended[selector], fired.grid, baseline)
        if expr is None or rule.grafana:
            basis = Repair("stopped", None, selector, since)
            caveat = Caveat("yours_to_decide")
            return Proposal(rule=rule.name, finding="dead", basis=[basis], caveat=caveat)
        new = replace(rule, expr=expr)
        proposals.append(repaired(rule, new, "dead", "stopped", baseline, selector, since))
    return together(proposals) if proposals else None


def fix_empty_range(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Widen a range that holds too few samples for its rate ever to have a value."""
    proposals = []
    for rule, fired in _with_firings(replay):
        wider = list(with_wider_ranges(rule.expr, fired.rule.interval))
        if len(fired.stretches.first) or rule.grafana or not wider or _has_values(rule, baseline):
            continue
        candidates = (replace(rule, expr=expr) for expr in wider)
        if new := next((each for each in candidates if _has_values(each, baseline)), None):
            proposals.append(repaired(rule, new, "dead", "range", baseline))
    return together(proposals) if proposals else None


def _with_firings(replay: RuleReplay) -> Iterator[tuple[Rule, FiredRule]]:
    """Each rule as it is written, beside what it did in the range, if it was run there."""
    side = replay.candidate
    return zip(side.rules, side.in_range.fired if side.in_range else (), strict=False)


def _is_respelling(old: str, new: str) -> bool:
    """Whether the repaired selector only renames a label, or respells a number."""
    (old_metric, old_matchers), (new_metric, new_matchers) = map(selector_parts, (old, new))
    old_only = [matcher for matcher in old_matchers if matcher not in new_matchers]
    new_only = [matcher for matcher in new_matchers if matcher not in old_matchers]
    if old_metric != new_metric or len(old_only) != 1 or len(new_only) != 1:
        return False
    was, now = old_only[0], new_only[0]
    if was.name == now.name:
        return same_number(was.value, now.value)
    # An empty value fits any label, so the new name must then be part of the old: pod_name, pod.
    return was.value == now.value and (bool(was.value) or now.name in was.name.split("_"))


def _family(metric: str, metrics: frozenset[str]) -> str:
    """The shortest prefix of a metric's name that no scraped metric has."""
    ends = [separator.end() for separator in re.finditer(r"[_.:]", metric)]
    prefixes = (metric[:end] for end in ends)
    unknown = (p for p in prefixes if not any(other.startswith(p) for other in metrics))
    return next((f"{prefix}*" for prefix in unknown), metric)


def _ended_selectors(rule: Rule, grid: Grid, baseline: Baseline) -> dict[str, Grid]:
    """The selectors that matched when the history begins, and have not for a long while."""
    ended = {}
    for selector in selectors(rule.expr) or []:
        extent = baseline.engine.history.series_extent(selector, grid)
        if extent is None or comes_with_trouble(selector):
            continue
        was_there = (extent.first - grid.first) * grid.step <= heuristics.SUCCESSION
        if was_there and (grid.last - extent.last) * grid.step >= heuristics.GONE_FOR:
            ended[selector] = extent
    return ended


def _with_successor(
    rule: Rule, selector: str, extent: Grid, grid: Grid, baseline: Baseline
) -> str | None:
    """Extend the expression to the series that replaced an ended selector's.

    Returns None unless exactly one series began when the selector's ended.
    """
    successors = []
    for candidate, both in list(_similar_selectors(selector, baseline))[:_MOST_SUCCESSORS]:
        other = baseline.engine.history.series_extent(candidate, grid)
        if other and abs(other.first - extent.last) * grid.step <= heuristics.SUCCESSION:
            successors.append((candidate, both))
    # All of a histogram's buckets are renamed at once, so prefer the one with the same bound.
    successors = [pair for pair in successors if _is_respelling(selector, pair[0])] or successors
    if len(successors) != 1:
        return None
    successor, both = successors[0]
    if both:
        return with_selector(rule.expr, selector, both)
    moved = with_selector(rule.expr, selector, successor)
    return f"{rule.expr.strip()}\nor {moved.strip()}" if moved else None


def _similar_selectors(selector: str, baseline: Baseline) -> Iterator[tuple[str, str | None]]:
    """Yield selectors that differ from this one in one label, value or metric name.

    Each comes with a selector that matches both the old and the new series, or with None.
    """
    metric, matchers = selector_parts(selector)
    history, since = baseline.engine.history, baseline.window.start

    def written(old: Matcher, new: Matcher) -> str:
        return format_selector([new if matcher is old else matcher for matcher in matchers], metric)

    for matcher in (m for m in matchers if metric and not (m.regex or m.negated)):
        values = history.names(matcher.name, format_selector([], metric), since)
        others = [value for value in values if value != matcher.value]
        respelt = [value for value in others if same_number(value, matcher.value)]
        for value in respelt or get_close_matches(matcher.value, others, cutoff=0):
            both = any_of(matcher.name, [matcher.value, value])
            yield written(matcher, replace(matcher, value=value)), written(matcher, both)
        for label in history.names(None, format_selector([], metric), since):
            if label not in (matcher.name, "__name__"):
                yield written(matcher, replace(matcher, name=label)), None
    for name in get_close_matches(metric, baseline.metrics - {metric}):
        yield format_selector(matchers, name), None


def _has_values(rule: Rule, baseline: Baseline) -> bool:
    """Whether what the rule compares has a value at any time."""
    engine, window = baseline.engine, baseline.window
    threshold = main_threshold(rule.expr)
    if threshold is None:
        return True
    expr = prepare(engine, replace(rule, expr=threshold.operand), baseline.recordings).expr
    hourly = Grid.within(window.start, window.end, HOUR)
    return any(len(series.ticks) for chunk in engine.chunks(expr, hourly) for series in chunk)


def fix_stuck(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Propose to compare a counter's increase instead of its value, or else to delete the rule."""
    if replay.finding is None or replay.finding.kind != "stuck":
        return None
    for protection in baseline.protections[replay.name]:
        rule = protection.rule
        threshold = main_threshold(rule.expr)
        if rule.grafana or not (threshold and threshold.value_expr):
            continue
        if expr := counter_as_increase(rule, threshold, protection.signal.breaches(threshold)):
            return _propose_resolving(protection, expr, "counter", baseline)
    return deletion(replay)


def fix_expired_countdown(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Report a countdown that expired before the history began, or exclude unset timestamps."""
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
                return _propose_resolving(protection, expr, "unset", baseline)
        summary = "It counts down to a time that had passed before the history begins."
        finding = Finding("stuck", summary, "Renew whatever expired, or remove its series.")
        return Proposal(
            rule=rule.name, finding="stuck", basis=[finding], caveat=Caveat("yours_to_decide")
        )
    return None


def _propose_resolving(
    protection: Protection, expr: str, fault: RuleFault, baseline: Baseline
) -> Proposal:
    """Propose an expression that lets a permanently firing alert resolve.

    If that would lose a protected firing, the user has to decide.
    """
    new = replace(protection.rule, expr=expr)
    proposal = repaired(protection.rule, new, "stuck", fault, baseline)
    if is_kept(protection.protected, baseline.alerts_of(new), MAX_DELAY).all():
        return proposal
    return replace(proposal, caveat=Caveat("yours_to_decide"))


def fix_duplicate(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Offer to delete a rule that repeats another."""
    if not (replay.finding and replay.finding.kind == "duplicate"):
        return None
    drilled = baseline.drilled
    if drilled and any(list(result.rules) == [replay.name] for result in drilled.results):
        return None  # it has only repeated another so far, but alone notices some failure
    return deletion(replay)


def repaired(
    old: Rule,
    new: Rule,
    finding: str,
    fault: RuleFault,
    baseline: Baseline,
    selector: str = "",
    since: Millis | None = None,
    is_guess: bool = False,
) -> Proposal:
    """Propose a repaired rule. It is recommended unless it is a guess or fires too often."""
    window, alerts = baseline.window, baseline.alerts_of(new)
    start, end = alerts.start, alerts.end.clip(max=window.end)
    is_outside = baseline.run.scorer.inputs.record.is_outside(start)
    false_occasions = occasions(start[is_outside], end[is_outside])
    is_copy = any(
        same_expression(new.expr, rule.expr) for rule in baseline.rules if rule is not old
    )
    caveat = None
    if is_guess or is_copy:
        caveat = Caveat("guess")
    elif not is_rare(false_occasions, window.end - window.start) or (end - start > DAY).any():
        caveat = Caveat("fires_often")
    basis = Repair(fault, occasions(start, end), selector, since)
    return Proposal.of(finding, old, new, basis, caveat)


def deletion(replay: RuleReplay, caveat: Caveat | None = None) -> Proposal:
    """Offer to delete the rules of a name. That is never recommended."""
    assert replay.finding
    return Proposal(
        rule=replay.name,
        finding=replay.finding.kind,
        basis=[replay.finding],
        replacements=[Replacement(rule) for rule in replay.candidate.rules],
        caveat=caveat or Caveat("yours_to_decide"),
    )

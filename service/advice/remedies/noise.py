"""Remedies for a rule that fires too often: take its habits out, and bridge its flapping."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.advice.exclusions import (
    Exclusion,
    clause_covers,
    with_exclusions,
    without_exclusions,
)
from alertscore.core.advice.planning import plan_exclusions
from alertscore.core.attribution.heuristics import FLAPS
from alertscore.core.promql.selector import format_selector, selector_parts
from alertscore.core.promql.syntax import selectors, try_parse
from alertscore.core.replay.heuristics import MAX_DELAY
from alertscore.core.replay.keeping import is_kept, meets
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.tuning.search import search
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Basis, Caveat, Excluded, Proposal, Steadied
from alertscore.service.replay.results import RuleReplay
from alertscore.service.replay.unseen import may_have_caught
from alertscore.service.tuning.protection import Condition, Protection, alternatives


def fix_noisy(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Quieten each rule of the name that has a habit, and steady each that flaps."""
    old, new = [], []
    basis: list[Basis] = []
    caveat = None
    protections = baseline.protections.get(replay.name, [])
    for protection in protections:
        rule, excluded = _without_habits(protection, baseline)
        if excluded:
            caveat = caveat or _doubt(protection, rule, excluded, baseline)
        rule, steadied = _steadied(protection, rule)
        if excluded or steadied:
            old.append(protection.rule)
            new.append(rule)
            basis += [*excluded, *steadied]
    finding = _finding(basis, protections, replay)
    if finding is None:
        return None
    if not new:
        caveat = Caveat("gaps_too_long" if finding == "flapping" else "inseparable")
    return Proposal(rule=replay.name, finding=finding, basis=basis, old=old, new=new, caveat=caveat)


def _finding(
    basis: Sequence[Basis], protections: Sequence[Protection], replay: RuleReplay
) -> str | None:
    """The replay's finding. Without a log that has none, so the habits then name the fault."""
    kind = replay.finding.kind if replay.finding else None
    if kind in ("routine", "noisy", "flapping"):
        return kind
    exclusions = [each for part in basis if isinstance(part, Excluded) for each in part.exclusions]
    if exclusions:
        return "routine" if all(exclusion.hours for exclusion in exclusions) else "noisy"
    if basis:
        return "flapping"
    has_habit = any(not protection.is_protected.all() for protection in protections)
    return "noisy" if has_habit and kind not in ("blind", "duplicate") else None


def _without_habits(protection: Protection, baseline: Baseline) -> tuple[Rule, list[Excluded]]:
    """The rule with exclusions for its habits, where the server confirms their effect."""
    rule = protection.rule
    if protection.is_protected.all():
        return rule, []
    parts = alternatives(rule.expr)
    best, basis = rule, list[Excluded]()
    for number, part in enumerate(parts):
        base, clauses = without_exclusions(part)
        condition = protection.condition(base)
        signal = condition.signal
        zone = baseline.run.scorer.config.zone
        exclusions = plan_exclusions(signal, condition.firings, condition.habits, zone)
        for candidate in _written(condition, exclusions, clauses, len(parts) == 1, baseline):
            edited = [*parts[:number], candidate.expr, *parts[number + 1 :]]
            joined = replace(candidate, expr="\nor ".join(edited))
            if _is_quieter(protection, best, joined):
                best, parts = joined, edited
                basis.append(Excluded(signal.threshold, rule.hold, exclusions))
                break
    return best, basis


def _written(
    condition: Condition,
    exclusions: Sequence[Exclusion],
    clauses: Sequence[str],
    is_whole_rule: bool,
    baseline: Baseline,
) -> Iterator[Rule]:
    """The ways to write a condition with its exclusions, the plainest first."""
    signal, rule = condition.signal, condition.signal.rule
    if not exclusions:
        return
    first = exclusions[0]
    is_only_a_wait = len(exclusions) == 1 and not (first.matchers or first.hours or clauses)
    if is_whole_rule and is_only_a_wait and first.length and (rule.grafana or first.level is None):
        yield replace(rule, hold=rule.hold + first.length)
    if rule.grafana:  # its expression is ours, and only its numbers stand in the file
        return
    # A new exclusion takes the place of an old one for the same series.
    covered = [labels for labels in signal.labels if any(e.covers(labels) for e in exclusions)]
    others = [c for c in clauses if not any(clause_covers(c, labels) for labels in covered)]
    operand = signal.threshold.operand if signal.threshold else rule.expr
    for selector in selectors(operand) or []:
        if _carries(selector, exclusions, baseline):
            expr = with_exclusions(signal, selector, exclusions, others)
            if expr and try_parse(expr):
                yield replace(rule, expr=expr)


def _carries(selector: str, exclusions: Sequence[Exclusion], baseline: Baseline) -> bool:
    """Whether a selector's series have the labels that the exclusions go by."""
    metric, matchers = selector_parts(selector)
    if any(recording.name == metric for recording in baseline.recordings):
        return True  # it may have no history, and the replay will tell
    history, window = baseline.engine.history, baseline.window
    narrowed = format_selector([*matchers, *exclusions[0].matchers], metric)
    return bool(history.series(narrowed, window.start, window.end))


def _is_quieter(protection: Protection, old: Rule, new: Rule) -> bool:
    """Whether a version removes firings, adds none, and keeps every protected one in time."""
    before, after = protection.signals.alerts(old), protection.signals.alerts(new)
    return bool(
        len(after) <= len(before) - heuristics.FEWEST_REMOVED
        and meets(after, protection.alerts).all()
        and is_kept(protection.protected, after, MAX_DELAY).all()
    )


def _doubt(
    protection: Protection, new: Rule, excluded: Sequence[Excluded], baseline: Baseline
) -> Caveat | None:
    exclusions = [exclusion for part in excluded for exclusion in part.exclusions]
    label_sets = protection.alerts.label_sets
    is_touched = [any(e.covers(labels) for e in exclusions) for labels in label_sets.labels]
    for incident in reversed(baseline.unseen):
        is_concerned = (protection.concerns(incident, label_sets) & np.array(is_touched)).any()
        if is_concerned and may_have_caught(new.name, incident, baseline.run):
            return Caveat("unseen_incident", incident.name)
    if new.hold != protection.rule.hold and new.grafana:
        return Caveat("hides_short_outages")
    return None


def _steadied(protection: Protection, rule: Rule) -> tuple[Rule, list[Steadied]]:
    """The rule with the shortest `keep_firing_for` that makes each incident one alert a series."""
    replayed = protection.replayed

    def most_in_one_incident(alerts: AlertTable) -> int:
        judgement = replayed.expectations.judge(alerts, replayed.window)
        is_own = judgement.alert_outcome <= AlertOutcome.REPEAT
        turns = np.stack((judgement.alert_incident[is_own], judgement.alerts.series[is_own]))
        return int(np.unique(turns, axis=1, return_counts=True)[1].max(initial=0))

    def is_steady(keep: int) -> bool:
        shorter = replace(rule, keep_firing_for=int(keep * heuristics.KEEP_MARGIN))
        return most_in_one_incident(protection.signals.alerts(shorter)) == 1

    before = protection.signals.alerts(rule)
    if len(protection.evidence) < FLAPS or most_in_one_incident(before) < FLAPS:
        return rule, []
    longer = [keep for keep in heuristics.KEEPS if keep > rule.keep_firing_for]
    keep = search(longer, goal=lambda keep: (-keep,), is_allowed=is_steady)
    if keep is None:
        return rule, []
    steady = replace(rule, keep_firing_for=keep)
    return steady, [Steadied((len(before), len(protection.signals.alerts(steady))))]

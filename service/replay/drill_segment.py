"""The third segment of a replay: both rule sets through the same drills."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from alertscore.core.drills import heuristics
from alertscore.core.errors import quoted
from alertscore.core.gate.widening import narrowed_branches
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.rewrite import branches_of
from alertscore.core.promql.selector import format_selector
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules import recording
from alertscore.core.rules.dead_selectors import dead_selectors
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.severity import is_critical
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import NOISE
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.search.heuristics import LONGEST_HABIT
from alertscore.service.errors import NoCalmError, SourceError, UnreachableError, noting
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.request import Pair, ReplayRequest
from alertscore.service.replay.result import DrillSegment, RuleReplay, Side
from alertscore.service.replay.run import Run

if TYPE_CHECKING:
    from alertscore.core.drills.failures import Drill
    from alertscore.core.drills.results import DrillResults
    from alertscore.service.replay.simulation.driller import Driller
    from alertscore.service.replay.simulation.edit_drills import UnmatchedFirings


def drill_both(
    request: ReplayRequest,
    run: Run,
    pairs: Sequence[Pair],
    replays: Sequence[RuleReplay],
    progress: Progress,
) -> DrillSegment:
    """Run the same drills on the baseline and on the new rules.

    If there is no calm stretch, or a query fails, the result holds the reason instead.
    """
    old, new = request.baseline or (), request.rules
    if request.only:
        names = {*request.only, *(request.renames.get(name) for name in request.only)}
        new = [r for r in old if not (r.records or r.name in names)]
        new += [r for r in request.rules if r.records or r.name in names]
    old_paging, paging = run.pagings(request.routing)
    sides = {replay.name: replay.baseline for replay in replays if replay.baseline}
    alerts = [side.listing.judgement.alerts for side in sides.values() if side.listing]
    try:
        driller = run.driller(old, alerts)
        drills, excused = list(driller.plan(old, new)), list[Rule]()
        weakened = {pair.name: request.weakened(pair) for pair in pairs}
        for pair in pairs:
            if rules := weakened[pair.name]:
                excused += [rule for rule in rules if _cannot_fire_today(rule, pair, driller, old)]
                unmatched = _unmatched_firings(sides.get(pair.name), old, run)
                drills += _own_breaches(request, pair, new, driller, unmatched)
        before = driller.run(old, drills, old_paging, share_of(progress, 0, 2))
        after = driller.run(new, drills, paging, share_of(progress, 1, 2))
        untested = {
            pair.name: Unjudged(f"no simulated failure fires its old branch {quoted(branch)}")
            for pair in pairs
            for rule in weakened[pair.name]
            if rule not in excused
            for branch in _untested_branches(rule, pair, before)
        }
        return DrillSegment(before, after, excused=excused, untested=untested)
    except UnreachableError:
        raise
    except (NoCalmError, SourceError) as error:
        return DrillSegment(problem=Unjudged(str(error)))


def _own_breaches(
    request: ReplayRequest,
    pair: Pair,
    new: Sequence[Rule],
    driller: "Driller",
    unmatched: "UnmatchedFirings | None",
) -> Iterator["Drill"]:
    from alertscore.service.replay.simulation.breach_search import BreachFinder
    from alertscore.service.replay.simulation.edit_drills import breach_drills

    old, max_delay = request.baseline or (), request.policy.max_delay
    recordings = [rule for rule in (*old, *new) if rule.records]
    metrics = {each.metric for each in driller.read_by([[*pair.old, *pair.new, *recordings]])}
    on_same_metrics = [each for each in driller.read_by([old, new]) if each.metric in metrics]
    responder = driller.responder(old)
    finder = BreachFinder(
        responder, heuristics.GATE_SUBJECTS, heuristics.REFINEMENTS, on_same_metrics
    )
    severities = [rule.labels for rule in old if not rule.records]
    for place, rule in enumerate(map(driller.running, request.weakened(pair)), 1):
        if responder.reader.problem(rule) or is_heartbeat(rule):
            continue
        with noting(lambda _: None):  # it is then not exercised, which the gate reports
            yield from breach_drills(
                rule, str(place), finder, unmatched, is_critical(rule.labels, severities), max_delay
            )


def _untested_branches(rule: Rule, pair: Pair, drilled: "DrillResults") -> list[str]:
    """The changed or dropped branches of a rule that has several, if they have no breach."""
    if rule.grafana or len(branches_of(rule.expr)) == 1:
        return []
    fired = [r.drill.branch for r in drilled.all_noticed if r.drill.breach_of == rule.name]
    return [branch for branch in narrowed_branches(rule, pair.new) if branch not in fired]


def _unmatched_firings(
    side: Side | None, rules: Sequence[Rule], run: Run
) -> "UnmatchedFirings | None":
    """The firings of an old rule that belong to no incident, and are short enough for a habit."""
    from alertscore.service.replay.simulation.edit_drills import UnmatchedFirings

    if side is None or side.listing is None:
        return None
    judgement, window = side.listing.judgement, side.listing.window
    alerts, ends = judgement.alerts, np.minimum(judgement.alerts.end, window.end)
    may_be_habit = judgement.alert_outcome > AlertOutcome.COLLATERAL
    may_be_habit &= ends - alerts.start <= LONGEST_HABIT
    pending = max(rule.hold for rule in side.rules)
    spans = Spans.union(alerts.start[may_be_habit] - pending, ends[may_be_habit])
    is_said_noise = bool((run.scorer.inputs.alerts_of(side.name).verdict == NOISE).any())
    is_said_noise |= run.scorer.rule_context(side.name).says("noisy") is True
    series = alerts.take(may_be_habit).firing_series()
    unmatched = partial(UnmatchedFirings, spans=spans, series=series, is_said_noise=is_said_noise)
    if side.in_range and run.engine:
        prepared = partial(prepare, run.engine, recordings=[r for r in rules if r.records])
        return unmatched(history=run.engine.history, is_excerpt=False, prepared=prepared)
    assert run.snapshots is not None
    return unmatched(history=run.snapshots, is_excerpt=True, prepared=lambda rule: rule)


def _cannot_fire_today(rule: Rule, pair: Pair, driller: "Driller", old: Sequence[Rule]) -> bool:
    """Whether an old rule cannot fire today, so that no drill has to make it fire.

    That is so if its jobs have no working target, or if it has no value to compare and the new rule
    has one. An absent metric is not enough, since it may appear only with the failure.
    """
    stretch = driller.stretch

    def has_value(rule: Rule) -> bool:
        threshold = main_threshold(rule.expr)
        if threshold and threshold.value_expr and not recording.read_by([rule], old):
            return stretch.has_result(threshold.operand)
        return not dead_selectors(rule.expr, lambda each: not stretch.has_result(each), {})

    def has_no_target(reading: Reading) -> bool:
        if reading.metric != "up" and stretch.has_result(reading.selector):
            return False  # a metric that is pushed has no target of its job
        job = [matcher for matcher in reading.others if matcher.name == "job"]
        return bool(job) and not stretch.has_result(f"{format_selector(job, 'up')} == 1")

    with noting(lambda _: None):
        read = driller.read_by([[rule, *(rule for rule in old if rule.records)]])
        if stretch.has_targets and read and all(map(has_no_target, read)):
            return True
        return not has_value(rule) and any(map(has_value, pair.new))
    return False

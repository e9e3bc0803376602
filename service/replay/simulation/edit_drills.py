"""Drills that test an edit: failures that fire the old rule, steady, dipping, severe or varied."""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints
from alertscore.core.drills import heuristics
from alertscore.core.drills.breaches import beyond_habit
from alertscore.core.drills.effects import Becomes, CountsOn, Effect, Ends, Intermittent
from alertscore.core.drills.failures import OWN_BREACH, Drill, SeriesChange
from alertscore.core.firing import coarse_pass
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.overlap import MAX_DELAY
from alertscore.core.inference.heuristics import FEWEST_FOR_PATTERN
from alertscore.core.labels import Labels, is_virtual_device
from alertscore.core.promql.rewrite import branches_of
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import Spans
from alertscore.core.search.branches import is_about_state
from alertscore.core.search.heuristics import ABOUT_AS_HIGH, FEWEST_HABIT_DAYS
from alertscore.core.times import DAY, MINUTE, Millis, describe_duration
from alertscore.service.history import History
from alertscore.service.replay.simulation.breach_search import Breach, BreachFinder, kind_of
from alertscore.service.replay.simulation.calm_stretch import CalmStretch


class UnmatchedFirings(Struct, frozen=True, kw_only=True):
    """When an old rule fired outside all incidents, and the samples in which it did."""

    history: History
    spans: Spans  # from when each condition began to hold
    series: Sequence[Labels]  # those that fired
    is_excerpt: bool  # the history is snapshots, in which a weekly job may run only once
    is_said_noise: bool  # the user called the rule noisy, or some of its alerts noise
    prepared: Callable[[Rule], Rule]  # prepares a rule for that history


class _BranchHabit(Struct, frozen=True):
    """When one branch fires outside incidents, and how a real failure would differ from that."""

    firings: Spans
    raised: str | None = None  # the branch with its limit raised above the habit's values
    needs_time: bool = False  # a failure differs from the habit only by lasting longer


def breach_drills(
    rule: Rule,
    place: str,
    finder: BreachFinder,
    unmatched: UnmatchedFirings | None,
    is_critical: bool,
    max_delay: Millis,
) -> Iterator[Drill]:
    """Yield the own-breach drills for each branch of a rule.

    `place` tells the rule apart from its namesakes in the drills' ids.
    """
    for number, expr in enumerate([rule.expr] if rule.grafana else branches_of(rule.expr), 1):
        habit = (
            _habit_of(replace(rule, expr=expr), unmatched, finder.responder.stretch)
            if unmatched
            else None
        )
        beyond = finder.breaches(rule, habit.raised) if habit and habit.raised else []
        # A critical rule must still fire for a lasting breach of its old limit, habit or not.
        is_beyond = bool(beyond) and not is_critical
        lasting = beyond if is_beyond else finder.breaches(rule, expr)
        needs_time = (
            habit and not is_critical and (habit.needs_time or (habit.raised and not beyond))
        )
        plan = _RuleBreaches(
            rule, expr, f"{place}.{number}", finder, habit.firings if habit and needs_time else None
        )
        if unmatched and unmatched.is_excerpt and not (habit or is_critical):
            plan = replace(plan, routine=unmatched.spans)
        if habit:
            lasting, beyond = _on_real_devices(lasting), _on_real_devices(beyond)
        yield from plan.steady(lasting)
        yield from plan.with_dips(beyond or lasting, habit is not None, max_delay)
        yield from plan.severe(lasting)
        yield from plan.variants(lasting, habit.raised if habit and is_beyond else None)


class _RuleBreaches(Struct, frozen=True):
    """Turns the breaches of one branch into drills."""

    rule: Rule
    branch: str
    place: str
    finder: BreachFinder
    outlasts: Spans | None
    routine: Spans | None = None

    def steady(self, breaches: Sequence[Breach]) -> Iterator[Drill]:
        for breach in self._one_of_each(breaches):
            drill = self._drill("steady", breach.description, breach.subject, breach.changes())
            yield replace(drill, tries_all_hours=True)

    def with_dips(
        self, breaches: Sequence[Breach], has_habit: bool, max_delay: Millis
    ) -> Iterator[Drill]:
        rule, stretch = self.rule, self.finder.responder.stretch
        inputs = self.finder.responder.reader.inputs(rule)
        pause = max(MINUTE, rule.interval)
        # A range takes as long as it is to recover from a dip.
        recovery = inputs.back + 2 * pause
        lasts = rule.hold + heuristics.BLIP + recovery
        lasts += max(0, max_delay - MAX_DELAY)  # a larger --max-delay must let a longer `for` pass
        if has_habit:
            longest_pause = max(pause, stretch.spacing)
            lasts = max(lasts, heuristics.SAMPLES_BETWEEN_DIPS * longest_pause)
            lasts = max(lasts, heuristics.LONGEST_SAFE_HOLD + recovery + 2 * longest_pause)

        def dipping(effect: Effect) -> Effect:
            if isinstance(effect, Ends | Becomes | CountsOn):
                return Intermittent(effect, lasts, pause)
            return effect

        for breach in self._one_of_each(breaches):
            if (changes := breach.changes(dipping)) != breach.changes():
                every = describe_duration(lasts + pause)
                title = f"{breach.description}, with a short break every {every}"
                yield self._drill("dipping", title, breach.subject, changes)

    def severe(self, breaches: Sequence[Breach]) -> Iterator[Drill]:
        severe = [breach.with_moves(lambda move: move.severe) for breach in breaches]
        if severe:
            where = f" on {len(severe)} subjects at once" if len(severe) > 1 else ""
            changes = [change for breach in severe for change in breach.changes()]
            drill = self._drill("severe", severe[0].description + where, {}, changes)
            yield replace(drill, on_subjects=[breach.subject for breach in severe])

    def variants(self, breaches: Sequence[Breach], raised: str | None) -> Iterator[Drill]:
        """Yield drills of each breach on a single series, and in the other direction.

        `raised` is the branch with its limit above the habit, if the breaches pass that.
        """
        found = self.finder.variants(self.rule, raised or self.branch, self._one_of_each(breaches))
        for number, breach in enumerate(found, 1):
            way = f"variant {number}"
            yield self._drill(way, breach.description, breach.subject, breach.changes())

    def _one_of_each(self, breaches: Sequence[Breach]) -> list[Breach]:
        """Keep one breach for each kind of subject that the selectors can tell apart."""
        kinds = {kind_of(each.subject, self.finder.telling_apart): each for each in breaches[::-1]}
        return list(kinds.values())[::-1]

    def _drill(
        self, way: str, title: str, subject: Labels, changes: Sequence[SeriesChange]
    ) -> Drill:
        return Drill(
            failure=OWN_BREACH,
            title=title,
            subject=subject,
            way=f"{self.rule.name} {self.place} {way}",
            breach_of=self.rule.name,
            branch=self.branch,
            changes=changes,
            tries_all_hours=False,
            outlasts=self.outlasts,
            routine=self.routine or self.outlasts,
        )


def _on_real_devices(breaches: Sequence[Breach]) -> list[Breach]:
    """Drop the breaches on virtual devices, unless there are no others.

    A noisy rule is allowed to leave such devices out.
    """
    real = [each for each in breaches if not any(starmap(is_virtual_device, each.subject.items()))]
    return real or list(breaches)


def _habit_of(
    branch: Rule, unmatched: UnmatchedFirings, stretch: CalmStretch
) -> _BranchHabit | None:
    """Measure the habit of one branch of a rule. None if it has no habit.

    This is more lenient than `core.search.habits`, on purpose. That decides what advice may remove.
    This only sizes a breach, for any edit. Too small a habit would make the gate refuse sound
    advice, and too large a one would let a looser edit pass.
    """
    spans = unmatched.spans
    if not (len(spans.start) and _is_habit(spans.start, unmatched)):
        return None
    threshold = main_threshold(branch.expr)
    asked = unmatched.prepared(branch)
    grid = Grid.within(int(spans.start[0]), int(spans.end[-1]), asked.interval, asked.query_offset)
    # The maximum is taken here, since the search for habits may have cached this very query.
    values = np.full(len(grid), np.nan)
    expr = coarse_pass.focused(asked, asked.expr, unmatched.series)
    sign = threshold.sign if threshold else 1
    for _, chunk in unmatched.history.evaluate(expr, grid):
        for series in chunk:
            rows = series.ticks - grid.first
            values[rows] = np.fmax(values[rows], sign * series.values)
    times = grid.times
    is_unmatched = np.isfinite(values) & (
        times < spans.end[spans.start.searchsorted(times, "right") - 1]
    )
    if not _is_habit(times[is_unmatched], unmatched):
        return None
    if is_about_state(branch.expr, threshold):
        return _BranchHabit(spans)
    if not (threshold and threshold.value_expr) or branch.value_limits or branch.grafana:
        return _BranchHabit(spans, needs_time=True)
    usual = _usual(main_threshold(asked.expr) or threshold, stretch)
    _, day = np.unique(times[is_unmatched] // DAY, return_inverse=True)
    daily = np.full(day.max() + 1, -np.inf)
    np.maximum.at(daily, day, values[is_unmatched])
    peak, second = np.sort(daily)[-1], np.sort(daily)[-min(2, len(daily))]
    if not unmatched.is_said_noise:  # one day that stands out may have been an outage
        peak = min(peak, second + ABOUT_AS_HIGH * (second - usual))
    if {abs(usual), abs(peak)} == {0, 1} and np.isin(np.abs(values[is_unmatched]), (0, 1)).all():
        return _BranchHabit(spans)  # a flag
    limit, is_reached = beyond_habit(threshold, usual, float(peak))
    return _BranchHabit(spans, threshold.with_value(limit), is_reached)


def _is_habit(times: Ints, unmatched: UnmatchedFirings) -> bool:
    days = np.unique(times // DAY)
    if unmatched.is_said_noise:
        return len(days) > 0
    if unmatched.is_excerpt:
        return len(days) > 1
    is_weekly = len(days) >= FEWEST_FOR_PATTERN and len(np.unique(days % 7)) == 1
    return is_weekly or len(days) >= FEWEST_HABIT_DAYS


def _usual(threshold: Threshold, stretch: CalmStretch) -> float:
    """The compared value in the calm stretch, signed so that higher is worse."""
    values = threshold.sign * np.array([v for _, v in stretch.results_of(threshold.operand)])
    limit = threshold.sign * threshold.value
    calm = values[np.isfinite(values) & (values < limit)]
    return float(np.median(calm)) if len(calm) else limit

"""The edits that `tune` and `advise` choose among.

An edit is a small value that can write itself into a rule, and fire on the rule's signal. It gives
each branch of the rule's `or` one condition:

    AsWritten       cpu > 85
    Limit           cpu > 95
    Average         avg_over_time(cpu[30m]) > 85 or cpu > 99
    MinimumTraffic  errors / requests > 0.05 and requests > 0.1
    OutsideHours    cpu > 85 unless on () (hour() >= 2 and hour() < 4) or cpu > 99
"""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, ints
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches, fire, to_alerts
from alertscore.core.promql.rewrite import branches_of, narrowed
from alertscore.core.promql.selector import Matcher
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.annotations import with_numbers_restated
from alertscore.core.search.values import Points
from alertscore.core.times import DAY, HOUR, WEEK, Millis, ceil_div

_FIRST_SUNDAY = 3 * DAY

_LONGEST_LINE = 80  # characters; a longer expression is broken before each `or` or `and`


class Signal(Protocol):
    """The data of one rule on one history. Series are numbered by `label_sets` throughout."""

    @property
    def rule(self) -> Rule: ...

    @property
    def grid(self) -> Grid: ...

    @property
    def label_sets(self) -> LabelSets: ...

    def holds(self, expr: str) -> Stretches:
        """When an expression returns each series, as the server works it out."""

    def passes(self, threshold: Threshold, limit: float) -> Stretches:
        """When a comparison would hold with another number."""

    def breaches(self, threshold: Threshold) -> Points:
        """The values that pass a comparison."""


class QuietHours(Struct, frozen=True):
    """Hours of each day or week that a rule skips. They are in UTC, as PromQL's clock is."""

    period: Millis
    # The first hour and the number of hours of each run, counted from midnight, or Sunday's.
    runs: tuple[tuple[int, int], ...]

    @classmethod
    def covering(cls, period: Millis, spans: Iterable[tuple[Millis, Millis]]) -> "QuietHours":
        """The whole hours of each day or week that cover these spans. One must stay free."""
        is_quiet = np.zeros(period // HOUR, dtype=bool)
        for start, end in spans:
            hours = np.arange((start - _FIRST_SUNDAY) // HOUR, ceil_div(end - _FIRST_SUNDAY, HOUR))
            is_quiet[hours % len(is_quiet)] = True
        firsts = np.flatnonzero(is_quiet & ~np.roll(is_quiet, 1)).tolist()
        return cls(period, tuple((n, int(np.roll(is_quiet, -n).argmin())) for n in firsts))

    @property
    def count(self) -> int:
        return sum(count for _, count in self.runs)

    def spans(self, start: Millis, end: Millis) -> list[tuple[Millis, Millis]]:
        """These hours in order, from a period before `start` to one after `end`."""
        earliest, latest = ((time - _FIRST_SUNDAY) // self.period for time in (start, end))
        begins = (_FIRST_SUNDAY + n * self.period for n in range(earliest - 1, latest + 2))
        return [
            (begin + first * HOUR, begin + (first + count) * HOUR)
            for begin in begins
            for first, count in self.runs
        ]

    def other_ticks(self, grid: Grid) -> Spans:
        """The ticks of a grid that lie outside these hours."""
        times = ints(self.spans(grid.query_time(grid.first), grid.query_time(grid.last)))
        ticks = -(-(times + grid.offset) // grid.step)
        return Spans.union(ticks[:-1, 1], ticks[1:, 0])

    @property
    def condition(self) -> str:
        """PromQL that has a result in these hours only."""
        return f"({' or '.join(self._condition(first, first + n) for first, n in self.runs)})"

    def _condition(self, first: int, after: int) -> str:
        """PromQL for one run of hours, which may wrap round the end of the period."""
        clock, bounds, size = "hour()", [], self.period // HOUR
        if self.period == WEEK and first // 24 == (after - 1) // 24:
            bounds.append(f"day_of_week() == {first // 24}")
            first, after, size = first % 24, after - first // 24 * 24, 24
        elif self.period == WEEK:
            clock = "day_of_week() * 24 + hour()"
        if after > size:
            return f"{clock} >= {first} or {clock} < {after - size}"
        bounds += [f"{clock} >= {first}"] if first else []
        bounds += [f"{clock} < {after}"] if after < size else []
        return " and ".join(bounds)


class AsWritten(Struct, frozen=True):
    """A condition that the server evaluates as it is written."""

    expr: str

    def holds(self, signal: Signal) -> Stretches:
        return signal.holds(self.expr)


class Limit(Struct, frozen=True):
    """The rule's comparison with a different threshold."""

    threshold: Threshold
    value: float
    shape: str = ""  # the name of the comparison's form, if that is not the rule's own

    @property
    def expr(self) -> str:
        return self.threshold.with_value(self.value)

    def holds(self, signal: Signal) -> Stretches:
        return signal.passes(self.threshold, self.value)


class Average(Struct, frozen=True, kw_only=True):
    """The comparison on the value's average over a window."""

    threshold: Threshold
    averaged: Threshold
    window: Millis
    # Whether the value itself must pass too. An average alone outlives a series that has ended.
    needs_both: bool = False
    immediate: Limit | None = None  # what fires without waiting for the average

    @property
    def expr(self) -> str:
        if self.needs_both:
            comparison = self.averaged.expr[slice(*self.averaged.extent)]
            return _joined("and", self.threshold.expr, comparison)
        return _with_immediate(self.averaged.expr, self.immediate)

    def holds(self, signal: Signal) -> Stretches:
        on_average = signal.holds(self.averaged.expr)
        if self.needs_both:
            return on_average.intersect(signal.holds(self.threshold.expr))
        return on_average.union(self.immediate.holds(signal)) if self.immediate else on_average


class MinimumTraffic(Struct, frozen=True):
    """A ratio that counts only while there is more than some traffic."""

    threshold: Threshold
    traffic: Threshold  # the ratio's denominator, while the ratio passes
    value: float

    @property
    def expr(self) -> str:
        floor = f"{self.traffic.operand} > {format_number(self.value)}"
        return _joined("and", self.threshold.expr, floor)

    def holds(self, signal: Signal) -> Stretches:
        return signal.passes(self.traffic, self.value)


class OutsideHours(Struct, frozen=True):
    """A condition that is not looked at in some hours of each day or week."""

    original: str
    hours: QuietHours
    immediate: Limit | None = None  # what fires in those hours too

    @property
    def expr(self) -> str:
        outside = _joined("unless", self.original, f"on () {self.hours.condition}")
        return _with_immediate(outside, self.immediate)

    def holds(self, signal: Signal) -> Stretches:
        outside = signal.holds(self.original).during(self.hours.other_ticks(signal.grid))
        return outside.union(self.immediate.holds(signal)) if self.immediate else outside


Condition = AsWritten | Limit | Average | MinimumTraffic | OutsideHours


class NamedSeries(Struct, frozen=True):
    """The series that an edit is for."""

    matcher: Matcher
    selectors: tuple[str, ...]  # those of the rule whose series have the matcher's label

    def among(self, label_sets: LabelSets) -> Flags:
        values = (labels.get(self.matcher.name, "") for labels in label_sets.labels)
        return np.array(list(map(self.matcher.accepts, values)), dtype=bool)


class Edit(Struct, frozen=True):
    conditions: tuple[Condition, ...]  # if empty, the named series are left out altogether
    hold: Millis
    keep_firing_for: Millis
    named: NamedSeries | None = None  # the rule leaves these out, and a copy of it takes them

    @classmethod
    def none(cls, rule: Rule) -> "Edit":
        """The edit that leaves a rule as it is."""
        return cls((AsWritten(rule.expr),), rule.hold, rule.keep_firing_for)

    @property
    def expr(self) -> str:
        return _joined("or", *(condition.expr for condition in self.conditions))

    @property
    def limit(self) -> Limit | None:
        """The edit's condition if it is a single comparison with a number, or else None."""
        (first, *others) = self.conditions or (None,)
        return first if isinstance(first, Limit) and not others else None

    @property
    def is_one_number(self) -> bool:
        """Whether it changes only a limit, a range or `for`, and adds nothing to the rule."""
        return self.named is None and all(
            isinstance(condition, AsWritten | Limit)
            or (
                isinstance(condition, Average) and not (condition.needs_both or condition.immediate)
            )
            for condition in self.conditions
        )

    def applied_to(self, rule: Rule) -> list[Rule]:
        """The rules that take a rule's place: itself changed, or itself and its copy."""
        if self.named is None:
            return [self._written(rule)]
        matcher, carrying = self.named.matcher, self.named.selectors
        rest = replace(rule, expr=narrowed(rule.expr, [replace(matcher, negated=True)], carrying))
        if not self.conditions:
            return [rest]
        copy = self._written(rule)
        return [rest, replace(copy, expr=_wrapped(narrowed(copy.expr, [matcher], carrying)))]

    def firing(self, signal: Signal) -> Stretches:
        """The ticks at which each series would fire."""
        rule, grid = signal.rule, signal.grid
        first, *others = [c.holds(signal) for c in self.conditions] or [Stretches.empty()]
        holding = first.union(*others) if others else first
        firing = fire(holding, grid, self.hold, self.keep_firing_for, rule.limit)
        if self.named is None:
            return firing
        as_before, is_named = Edit.none(rule).firing(signal), self.named.among(signal.label_sets)
        return firing.take(is_named[firing.series]).union(
            as_before.take(~is_named[as_before.series])
        )

    def alerts(self, signal: Signal) -> AlertTable:
        firing = self.firing(signal)
        return to_alerts(signal.rule.name, signal.label_sets, firing, signal.grid)

    def _written(self, rule: Rule) -> Rule:
        """The rule with this edit made, and its annotations brought up to date."""
        is_same = [c.expr for c in self.conditions] == branches_of(rule.expr)
        edited = replace(
            rule,
            expr=rule.expr if is_same else self.expr,
            hold=self.hold,
            keep_firing_for=self.keep_firing_for,
        )
        limits = [c for c in self.conditions if isinstance(c, Limit) and not c.shape]
        return with_numbers_restated(edited, rule.hold, [(c.threshold, c.value) for c in limits])


def _with_immediate(expr: str, immediate: Limit | None) -> str:
    return _joined("or", expr, immediate.expr) if immediate else expr


def _joined(operator: str, *parts: str) -> str:
    """Join expressions: on one line if they fit, and no comment would swallow the rest."""
    line = f" {operator} ".join(parts)
    if len(parts) == 1 or (len(line) <= _LONGEST_LINE and not {"#", "\n"} & set(line)):
        return line
    return f"\n{operator} ".join(part.strip() for part in parts)


def _wrapped(expr: str) -> str:
    """The expression with a line for each branch of its `or`, if it is long."""
    return _joined("or", *branches_of(expr))

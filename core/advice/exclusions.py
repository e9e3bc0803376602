"""A clause that takes one habit out of a rule, and lets through whatever goes beyond it.

    cpu > 80
    unless (cpu{instance="nas"} <= 90 and min_over_time(cpu{instance="nas"}[30m]) <= 80)

On nas, a breach is now ignored while it is at most 90 and under half an hour old. With hours, only
calm moments within them count, so a breach that began before them is never cut short.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import promql_parser as promql

from alertscore.core.arrays import Flags, Ints
from alertscore.core.labels import Labels
from alertscore.core.promql.editing import before_unless, narrowed, on_one_line, operands
from alertscore.core.promql.selector import Matcher, format_name, selector_parts
from alertscore.core.promql.syntax import enclosed, selectors, try_parse
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.promql.tokens import tokenize
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis, format_duration
from alertscore.core.tuning.schedules import Schedule
from alertscore.core.tuning.signal import Signal

_FIRST_SUNDAY = 3 * DAY
_OPPOSITE = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "==": "!=", "!=": "=="}
# An `unless` clause with one of these calls is taken for an exclusion, ours or the user's.
_EXCLUDING_CALLS = frozenset({"min_over_time", "max_over_time", "present_over_time", "hour"})


@dataclass(frozen=True, slots=True)
class Hours:
    """Whole hours in UTC, which is all that PromQL knows. Counted from midnight, or Sunday's."""

    period: Millis
    first: int
    count: int

    @classmethod
    def around(cls, schedule: Schedule, before: Millis, after: Millis) -> "Hours":
        first = (schedule.first - before - _FIRST_SUNDAY) // HOUR
        last = (schedule.last + after - _FIRST_SUNDAY) // HOUR
        return cls(schedule.period, first % (schedule.period // HOUR), last + 1 - first)

    def hold(self, times: Ints) -> Flags:
        hour = (times - _FIRST_SUNDAY) // HOUR
        return np.asarray((hour - self.first) % (self.period // HOUR) < self.count)

    @property
    def condition(self) -> str:
        first, after = self.first, self.first + self.count
        clock, day, size = "hour()", "", self.period // HOUR
        if self.period == WEEK and first // 24 == (after - 1) // 24:
            day = f"day_of_week() == {first // 24} and "
            first, after, size = first % 24, first % 24 + self.count, 24
        elif self.period == WEEK:
            clock = "day_of_week() * 24 + hour()"
        if after > size:
            return f"({clock} >= {first} or {clock} < {after - size})"
        return f"({day}{clock} >= {first} and {clock} < {after})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Exclusion:
    matchers: tuple[Matcher, ...]  # none: every series
    length: Millis | None  # None: the series are left out altogether
    level: float | None = None  # None if the rule compares with no level
    hours: Hours | None = None

    def covers(self, labels: Labels) -> bool:
        return all(matcher.accepts(labels.get(matcher.name, "")) for matcher in self.matchers)

    def silences(self, signal: Signal, series: int, holds: Flags) -> Flags:
        """At which ticks it holds the rule back on one series, as the server would work it out."""
        if self.length is None:
            return np.ones(len(holds), dtype=bool)
        grid, ticks = signal.grid, np.arange(len(holds))
        values = signal.values.get(series)
        is_calm = ~holds if values is None else ~holds & ~np.isnan(values)
        if self.hours:
            is_calm &= self.hours.hold((grid.first + ticks) * grid.step - grid.offset)
        last_calm = np.maximum.accumulate(np.where(is_calm, ticks, -len(ticks) - self.length))
        silenced = (ticks - last_calm) * grid.step <= self.length
        if values is not None and self.level is not None:
            silenced &= signal.sign * values <= signal.sign * self.level
        return np.asarray(silenced)


def with_exclusions(
    signal: Signal, selector: str, exclusions: Sequence[Exclusion], others: Sequence[str] = ()
) -> str | None:
    """Write a condition with these exclusions, and with the `unless` clauses of `others`.

    `selector` is the one that carries the labels. None if the text cannot be edited.
    """
    expr, threshold = signal.rule.expr.strip(), signal.threshold
    if len(exclusions) == 1 and not others and threshold and _is_plain(signal, exclusions[0]):
        return _for_every_series(threshold, exclusions[0], signal.grid.step)
    clauses = list(others)
    for exclusion in exclusions:
        if exclusion.length is None:
            (matcher,) = exclusion.matchers
            left_out = Matcher(matcher.name, matcher.value, matcher.regex, negated=True)
            edited = narrowed(expr, selector, [left_out])
            expr = edited or expr
        else:
            edited = _clause(signal, selector, exclusion, exclusion.length)
            clauses.append(edited or "")
        if edited is None:
            return None
    return "\nunless ".join([before_unless(expr) if clauses else expr, *clauses])


def without_exclusions(expr: str) -> tuple[str, list[str]]:
    """Part a condition into what it was before any exclusion, and those `unless` clauses."""
    if before_unless(expr) != expr.strip():
        return expr.strip(), []
    parts = operands(expr, "unless")
    clauses: list[str] = []
    while len(parts) > 1 and _is_exclusion(parts[-1]):
        clauses.insert(0, parts.pop())
    return (" unless ".join(parts), clauses) if clauses else (expr.strip(), [])


def clause_covers(clause: str, labels: Labels) -> bool:
    """Whether an `unless` clause is about a series, as far as its matchers tell."""
    read = selectors(f"x unless {clause}") or []
    matchers = [matcher for selector in read for matcher in selector_parts(selector)[1]]
    return all(m.accepts(labels[m.name]) for m in matchers if m.name in labels)


def _is_exclusion(clause: str) -> bool:
    is_whole = len(operands(clause, "and")) == 1
    return is_whole and not _EXCLUDING_CALLS.isdisjoint(token.text for token in tokenize(clause))


def _is_plain(signal: Signal, exclusion: Exclusion) -> bool:
    """Whether it applies to every series at all hours, in a rule that is one comparison."""
    threshold = signal.threshold
    if exclusion.matchers or exclusion.hours or not (threshold and signal.has_level):
        return False
    return threshold.value_expr is not None and threshold.value_expr.strip() == threshold.operand


def _for_every_series(threshold: Threshold, exclusion: Exclusion, step: Millis) -> str:
    """Such as `cpu > 90 or min_over_time(cpu[30m]) > 80`: very high, or high for long."""
    assert exclusion.level is not None and exclusion.length is not None
    operand = on_one_line(threshold.operand)
    beyond = f"{operand} {'>' if threshold.rises else '<'} {format_number(exclusion.level)}"
    mildest = _mildest(threshold, operand, exclusion.length, step)
    return f"{beyond}\nor {mildest} {threshold.op} {_number(threshold)}"


def _clause(signal: Signal, selector: str, exclusion: Exclusion, length: Millis) -> str | None:
    threshold, step = signal.threshold, signal.grid.step
    value: str | None = on_one_line(threshold.operand) if threshold else selector
    if value and exclusion.matchers:
        value = narrowed(value, selector, exclusion.matchers)
    if value is None:
        return None
    in_hours = f" and on () {exclusion.hours.condition}" if exclusion.hours else ""
    if threshold is None:
        on = f"on ({', '.join(format_name(matcher.name) for matcher in exclusion.matchers)})"
        calm = f"{value} unless {on} ({on_one_line(signal.rule.expr)})"
        return f"{on} {_over('present_over_time', calm + in_hours, length, step)}"
    is_calm = f"{_OPPOSITE[threshold.op]} {_number(threshold)}"
    if exclusion.level is None:
        return _over("present_over_time", f"{value} {is_calm}{in_hours}", length, step)
    is_mild = f"{'<=' if threshold.rises else '>='} {format_number(exclusion.level)}"
    mildest = _mildest(threshold, value + in_hours, length, step)
    return f"(\n  {value} {is_mild}\n  and {mildest} {is_calm}\n)"


def _number(threshold: Threshold) -> str:
    """The threshold as the user wrote it."""
    return on_one_line(threshold.expr[slice(*threshold.span)])


def _mildest(threshold: Threshold, value: str, length: Millis, step: Millis) -> str:
    return _over("min_over_time" if threshold.rises else "max_over_time", value, length, step)


def _over(function: str, value: str, length: Millis, step: Millis) -> str:
    node = try_parse(value)
    if isinstance(node, promql.VectorSelector) and not (node.offset or node.at):
        return f"{function}({value}[{format_duration(length)}])"
    every = format_duration(max(step, MINUTE))
    return f"{function}({enclosed(value)}[{format_duration(length)}:{every}])"

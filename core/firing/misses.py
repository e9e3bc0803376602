"""Why a replayed rule missed an incident."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Stretches
from alertscore.core.labels import Labels, alternatives, comparable, without
from alertscore.core.promql.reach import is_partitioned_by
from alertscore.core.promql.rewrite import narrowed_if_valid
from alertscore.core.promql.selector import Matcher, escaped
from alertscore.core.promql.threshold import Threshold, format_number
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.hosts import logged_hosts
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import describe_duration


class Miss(Struct):
    """What a rule's values did while an alert could still have caught one incident."""

    row: int
    grid: Grid
    labels: Labels
    has_data: bool = False
    low: float = np.inf
    high: float = -np.inf
    is_about: Callable[[Labels], bool] | None = None  # if set, it replaces comparing the labels
    is_on_other_host: Callable[[Labels], bool] = lambda _: False

    def concerns(self, labels: Labels) -> bool:
        """Whether a series with these labels could have caught the incident."""
        if self.is_about:
            return self.is_about(labels)
        if self.is_on_other_host(labels):
            return False
        compared = comparable(labels)
        return all(
            compared[name] in alternatives(name, value)
            for name, value in self.labels.items()
            if name in compared
        )

    @classmethod
    def of(cls, judgement: Judgement, row: int, grid: Grid) -> "Miss":
        """An empty record for the incident in this row, over the ticks that could catch it."""
        settings = judgement.settings
        start = int(judgement.incident_start[row])
        end = int(judgement.incident_end[row])
        labels = without(comparable(judgement.incident(row).labels), settings.ignore_labels)
        miss = cls(row, grid.between(start - settings.lead, end + settings.grace), labels)
        if settings.host_map.slots and row < judgement.recorded:
            hosts = logged_hosts(judgement.record, settings.ignore_labels)
            miss.is_on_other_host = partial(hosts.is_on_other_host, row, settings.host_map)
        return miss


def narrowed_for(misses: Sequence[Miss], rule: Rule, expr: str) -> str:
    """Add matchers to an expression, so that it reads only series that concern the misses.

    The expression is returned as it is where that could change its results.
    """
    if rule.exports_labels or rule.grafana or any(miss.is_about for miss in misses):
        return expr
    shared = set.intersection(*(set(miss.labels) for miss in misses)) - {*rule.labels, "alertname"}
    matchers = []
    for name in sorted(shared):
        if name.isidentifier() and name.isascii() and is_partitioned_by(expr, name):
            listed = {value for miss in misses for value in alternatives(name, miss.labels[name])}
            values = "|".join(sorted(map(escaped, listed)))
            # A series agrees whatever its port, and also if it lacks the label.
            matchers.append(Matcher(name, rf"(\[?({values})\]?(:[0-9]+)?)?", regex=True))
    return narrowed_if_valid(expr, matchers)


def observe(misses: Iterable[Miss], rule: Rule, chunk: list[Series]) -> None:
    """Update each miss with the lowest and highest values that a chunk holds for it."""
    chunk = [series for series in chunk if len(series.ticks)]
    if not chunk:
        return
    first = min(s.ticks[0] for s in chunk)
    last = max(s.ticks[-1] for s in chunk)
    labelled = [(series, rule.alert_labels(series.labels)) for series in chunk]
    for miss in misses:
        if miss.grid.last < first or miss.grid.first > last:
            continue
        for series, labels in labelled:
            if miss.concerns(labels):
                low, high = series.ticks.searchsorted([miss.grid.first, miss.grid.last + 1])
                values = series.values[low:high]
                miss.has_data |= len(values) > 0
                miss.low = np.fmin.reduce(values, initial=miss.low)
                miss.high = np.fmax.reduce(values, initial=miss.high)


def fired_reason(
    miss: Miss, judgement: Judgement, alerts: AlertTable, agreeing: Flags
) -> str | None:
    """Explain a miss by an alert that fired around then but does not count, if any did."""
    low = miss.grid.time(miss.grid.first)
    high = miss.grid.time(miss.grid.last)
    starts = alerts.start[agreeing[alerts.series] & (alerts.end > low) & (alerts.start <= high)]
    if not len(starts):
        return None
    if starts[-1] >= low:
        return "the alert that fired for it is left out"
    early = describe_duration(judgement.incident_start[miss.row] - starts[-1])
    return f"fired {early} before the incident, and had stopped when it began"


def held_reason(miss: Miss, rule: Rule, stretches: Stretches, agreeing: Flags) -> str | None:
    """Explain a miss in which the condition held without firing. None if it never held."""
    grid = miss.grid
    during = stretches.take(
        agreeing[stretches.series] & (stretches.after > grid.first) & (stretches.first <= grid.last)
    )
    if not len(during.first):
        return None
    longest = int((np.minimum(during.after - 1, grid.last) - during.first).max()) * grid.step
    if longest >= rule.hold:  # and yet it never fired, which only a limit can bring about
        return f"the condition held, but for more series than the group's limit of {rule.limit}"
    how_long = f"held for {describe_duration(longest)} of the {describe_duration(rule.hold)} needed"
    times = int(np.bincount(during.series).max())
    if times > 1:
        return f"the condition came {times} times, and each gap reset `for`: at best it {how_long}"
    return f"the condition {how_long}"


def value_reason(miss: Miss, threshold: Threshold | None) -> str:
    """Explain a miss in which the condition never held, by what the value did."""
    if not miss.has_data:
        return "no data: the expression had no series for this incident's labels at the time"
    if threshold is None:
        return "there was data, but the expression never returned anything for it"
    if miss.low > miss.high:
        return "the value was NaN throughout"
    wanted = format_number(threshold.value)
    if not threshold.is_inequality:
        low = _rounded(miss.low, threshold)
        high = _rounded(miss.high, threshold)
        stayed = f"at {low}" if low == high else f"between {low} and {high}"
        return f"the value stayed {stayed}, and the rule needs {threshold.op} {wanted}"
    extreme = miss.high if threshold.rises else miss.low
    reached = _rounded(extreme, threshold)
    if threshold.passes(extreme):
        moved = f"{'peaked at' if threshold.rises else 'fell to'} {reached}"
        return f"the value {moved}, past {wanted}, but the rest of the expression did not hold"
    moved = f"{'peaked at' if threshold.rises else 'went no lower than'} {reached}"
    return f"the value {moved} against a threshold of {wanted}"


def _rounded(value: float, threshold: Threshold) -> str:
    """Write a value to four digits, unless that would round it onto the threshold."""
    short = float(f"{value:.4g}")
    return format_number(float(value) if short == threshold.value else short)

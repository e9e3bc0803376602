"""Asking the history which rules nearly fired during an incident."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import islice

import numpy as np

from alertscore.core.arrays import Floats, ints
from alertscore.core.errors import InputError
from alertscore.core.firing.grid import Grid
from alertscore.core.inference import near_misses
from alertscore.core.inference.countdowns import is_countdown
from alertscore.core.inference.flap_groups import occasions
from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.labels import LabelKey, label_key, without
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.evidence import IncidentEvidence, NearMiss
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import Record
from alertscore.core.times import HOUR, MINUTE, WEEK, Millis, ceil_div
from alertscore.service.errors import SourceError, UnreachableError, noting
from alertscore.service.history import History
from alertscore.service.history.values import read_values

_BEFORE = 3 * HOUR  # read before an incident, to show what is usual
_CALM = 2 * WEEK
_CALM_STEP = 5 * MINUTE
_MAX_STEPS = 1000
_MOST_SERIES = 10  # near misses of one rule


class NearMissSearch:
    """Searches incidents for near misses.

    That takes one short query for each rule, and one of the calm days only for a rule whose value
    moved.
    """

    def __init__(self, history: History, record: Record, retained: Window, lead: Millis) -> None:
        self._history = history
        self._retained = retained
        self._lead = lead
        self._is_calm = record.is_outside
        self._calm = lru_cache(4)(self._read_calm)
        self._breaches = lru_cache(None)(self._count_breaches)
        self._cached_misses: dict[tuple[str, Millis, Millis], list[NearMiss]] = {}

    def search(
        self, rules: Mapping[str, KnownRule], start: Millis, end: Millis
    ) -> IncidentEvidence:
        """The near misses of every rule, as it was at the time, during one incident."""
        if end <= self._retained.start:
            return IncidentEvidence(start, end, searched=False)
        misses: list[NearMiss] = []
        skipped = []
        search_rule = partial(self._search_rule, start=start, end=end)
        results = self._history.map(search_rule, list(rules.values()))
        for name, (rule_misses, is_whole) in zip(rules, results, strict=True):
            misses += rule_misses
            if not is_whole:
                skipped.append(name)
        return IncidentEvidence(start, end, True, tuple(misses), tuple(skipped))

    def was_server_down(self, start: Millis, end: Millis) -> bool:
        """Whether the server scraped before an incident, but not for most of it."""
        grid = _grid_around(start, end, MINUTE)
        is_during = grid.times >= start
        with noting(lambda _: None):
            for _, targets in read_values(self._history, "count(up)", grid):
                return bool(np.isnan(targets[is_during]).mean() > 1 / 2)
        return False

    def _search_rule(
        self, known: KnownRule, start: Millis, end: Millis
    ) -> tuple[list[NearMiss], bool]:
        """The near misses of the rules of one name, and whether all of those could be read."""
        misses: list[NearMiss] = []
        try:
            for rule in _rules_during(known, start, end):
                key = repr(rule), start, end
                if key not in self._cached_misses:
                    near = self._near_misses(rule, start, end)
                    self._cached_misses[key] = list(islice(near, _MOST_SERIES))
                misses += self._cached_misses[key]
        except UnreachableError:
            raise
        except (InputError, SourceError):
            return misses, False
        return misses, True

    def _near_misses(self, rule: Rule, start: Millis, end: Millis) -> Iterator[NearMiss]:
        """Yield the series of a rule that only went pending, or neared its threshold."""
        threshold = main_threshold(rule.expr)
        if not (threshold and threshold.value_expr and threshold.is_inequality):
            threshold = None
        if is_countdown(rule.expr) or not (threshold or rule.hold):
            return
        grid = _grid_around(start, end, rule.interval)
        times = grid.times
        expr = str(threshold.value_expr) if threshold else rule.expr
        # Cached here too, since rules that are searched in parallel evict each other from `_calm`.
        calm_values = cache(lambda: self._calm(expr, self._calm_days(start)))
        for labels, values in read_values(self._history, expr, grid):
            holds = threshold.passes(values) if threshold else ~np.isnan(values)
            # A row for each stretch in which the condition holds: its first tick, and the next.
            runs = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
            runs = runs[times[runs[:, 1] - 1] >= start - self._lead]
            longest = int((runs[:, 1] - runs[:, 0] - 1).max(initial=-1)) * grid.step
            if longest >= rule.hold or (len(runs) and runs[0, 0] == 0):
                continue  # it fired, or would have
            before = values[times < start - TIME_TOLERANCE]
            during = values[times >= start]
            reason = None
            if threshold and near_misses.may_have_seen(threshold, before, during):
                calm = calm_values().get(label_key(labels))
                if calm is not None:
                    reason = near_misses.value_reason(threshold, calm, during)
            closing = min(TIME_TOLERANCE, (end - start) // 3)  # what begins only then is aftermath
            if len(runs) and times[runs[0, 0]] < end - closing:
                times_held, usual_share = self._calm_breaches(rule, start)
                days = self._calm_days(start)
                share = float(holds[times >= start].mean())
                reason = (
                    near_misses.pending_reason(
                        longest, rule, times_held, days.end - days.start, end - start
                    )
                    or reason
                    or near_misses.broken_off_reason(rule, len(runs), share, usual_share)
                )
            if reason:
                yield NearMiss(
                    rule=rule.name,
                    labels=without(labels, ["__name__"]),
                    reason=reason,
                    threshold=threshold.value if threshold else None,
                    values=near_misses.thinned(during, threshold.rises) if threshold else (),
                )

    def _calm_breaches(self, rule: Rule, around: Millis) -> tuple[int, float]:
        return self._breaches(rule.expr, max(rule.interval, MINUTE), self._calm_days(around))

    def _calm_days(self, around: Millis) -> Window:
        """The days to compare with: whole weeks, so that nearby incidents share one reading."""
        end_of_week = (around // WEEK + 1) * WEEK
        end = min(self._retained.end, max(end_of_week, self._retained.start + _CALM))
        return Window(max(self._retained.start, end - _CALM), end)

    def _read_calm(self, expr: str, days: Window) -> dict[LabelKey, Floats]:
        grid = Grid.within(days.start, days.end, _CALM_STEP)
        calm = self._is_calm(grid.times)
        rows = read_values(self._history, expr, grid)
        return {label_key(labels): values[calm] for labels, values in rows}

    def _count_breaches(self, expr: str, step: Millis, days: Window) -> tuple[int, float]:
        """How often the condition held outside incidents, and for what share of that time."""
        grid = Grid.within(days.start, days.end, step)
        ticks = ints()
        for _, chunk in self._history.evaluate(expr, grid):
            ticks = np.unique(np.concatenate([ticks, *(series.ticks for series in chunk)]))
        times = grid.time(ticks)[self._is_calm(grid.time(ticks))]
        calm_ticks = int(self._is_calm(grid.times).sum())
        return occasions(times, times), len(times) / max(calm_ticks, 1)


def _grid_around(start: Millis, end: Millis, interval: Millis) -> Grid:
    """The times at which to read an incident and the hours before it, fewer for a long one."""
    step = interval * ceil_div(end - start + _BEFORE, interval * _MAX_STEPS)
    return Grid.within(start - _BEFORE, max(end, start + step), step)


def _rules_during(rule: KnownRule, start: Millis, end: Millis) -> tuple[Rule, ...]:
    """A rule as it was at an incident's start, or as first seen. Empty if it did not exist yet."""
    if not rule.versions or (rule.since or 0) > end:
        return ()
    earlier = [version for version in rule.versions if version.at <= start]
    return earlier[-1].rules if earlier else rule.versions[0].rules

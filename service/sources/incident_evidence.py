"""Asking the history which rules nearly fired during an incident."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice

import numpy as np

from alertscore.core.arrays import Flags, Floats, Ints, ints
from alertscore.core.attribution import near_misses
from alertscore.core.attribution.expressions import is_countdown
from alertscore.core.attribution.spells import TIME_TOLERANCE, occasions
from alertscore.core.errors import InputError
from alertscore.core.labels import LabelKey, label_key, without
from alertscore.core.promql.threshold import main_threshold
from alertscore.core.record.evidence import IncidentEvidence, NearMiss
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.known import KnownRule
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import covering
from alertscore.core.scoring.tables import Record
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, HOUR, MINUTE, WEEK, Millis
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history import History
from alertscore.service.history.values import read_values

_BEFORE = 3 * HOUR
_CALM, _CALM_STEP = 2 * WEEK, 5 * MINUTE
_MAX_STEPS = 1000
_KEPT = 10  # series of one rule


class Searcher:
    """One short query for each rule, and one of the calm days only for a rule that stirred."""

    def __init__(
        self,
        history: History,
        rules: Mapping[str, KnownRule],
        record: Record,
        kept: Window,
        lead: Millis,
    ) -> None:
        self._history, self._rules, self._kept, self._lead = history, rules, kept, lead
        incidents = record.incidents
        self._busy = incidents.start - HOUR, incidents.ends(DAY) + HOUR
        self._calm, self._times = lru_cache(4)(self._read_calm), lru_cache(None)(self._count_times)

    def search(self, start: Millis, end: Millis) -> IncidentEvidence:
        if end <= self._kept.start:
            return IncidentEvidence(start, end, searched=False)
        found, skipped = list[NearMiss](), []
        for name, known in self._rules.items():
            then = [version for version in known.versions if version.at <= start] or known.versions[
                :1
            ]
            try:
                for rule in then[-1].rules if then and (known.since or 0) <= end else ():
                    found += islice(self._near_misses(rule, start, end), _KEPT)
            except UnreachableError:
                raise
            except (InputError, SourceError):
                skipped.append(name)
        return IncidentEvidence(start, end, True, tuple(found), tuple(skipped))

    def _near_misses(self, rule: Rule, start: Millis, end: Millis) -> Iterator[NearMiss]:
        threshold = main_threshold(rule.expr)
        if not (threshold and threshold.value_expr and threshold.is_inequality):
            threshold = None
        if is_countdown(rule.expr) or not (threshold or rule.hold):
            return
        step = rule.interval * -(-(end - start + _BEFORE) // (rule.interval * _MAX_STEPS))
        grid = Grid.within(start - _BEFORE, max(end, start + step), step)
        times = grid.time(np.arange(grid.first, grid.last + 1))
        expr = str(threshold.value_expr) if threshold else rule.expr
        for labels, values in read_values(self._history, expr, grid):
            holds = threshold.passes(values) if threshold else ~np.isnan(values)
            edges = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
            edges = edges[times[edges[:, 1] - 1] >= start - self._lead]
            held = int((edges[:, 1] - edges[:, 0] - 1).max(initial=-1)) * step
            if held >= rule.hold or (len(edges) and edges[0, 0] == 0):
                continue  # it fired, or would have
            during, reason = values[times >= start], None
            if threshold and near_misses.may_have_seen(
                threshold, values[times < start - TIME_TOLERANCE], during
            ):
                calm = self._calm(expr, self._calm_days(start)).get(label_key(labels))
                reason = None if calm is None else near_misses.value_reason(threshold, calm, during)
            if held >= 0 and times[edges[0, 0]] < end - min(TIME_TOLERANCE, (end - start) // 3):
                days = self._calm_days(start)
                outside = self._times(rule.expr, max(rule.interval, MINUTE), days)
                reason = (
                    near_misses.pending_reason(held, rule, outside, days.end - days.start) or reason
                )
            if reason:
                drawn = near_misses.thinned(during, threshold.rises) if threshold else ()
                own = without(labels, ["__name__"])
                yield NearMiss(
                    rule.name, own, reason, threshold.value if threshold else None, drawn
                )

    def _calm_days(self, around: Millis) -> Window:
        """Whole weeks, so that incidents near each other share one reading."""
        end = min(self._kept.end, max((around // WEEK + 1) * WEEK, self._kept.start + _CALM))
        return Window(max(self._kept.start, end - _CALM), end)

    def _is_calm(self, times: Ints) -> Flags:
        return covering(times, *self._busy) < 0

    def _read_calm(self, expr: str, days: Window) -> dict[LabelKey, Floats]:
        grid = Grid.within(days.start, days.end, _CALM_STEP)
        calm = self._is_calm(grid.time(np.arange(grid.first, grid.last + 1)))
        found = read_values(self._history, expr, grid)
        return {label_key(labels): values[calm] for labels, values in found}

    def _count_times(self, expr: str, step: Millis, days: Window) -> int:
        """How often the condition held outside incidents."""
        grid, held = Grid.within(days.start, days.end, step), ints()
        for _, chunk in self._history.evaluate(expr, grid):
            held = np.unique(np.concatenate([held, *(series.ticks for series in chunk)]))
        times = grid.time(held)[self._is_calm(grid.time(held))]
        return occasions(times, times)

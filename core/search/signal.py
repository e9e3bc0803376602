"""What a rule reads, fetched once so that any number of edits can be fired on it."""

from typing import Protocol

from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches
from alertscore.core.promql.threshold import Threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.search.values import Points


class Signal(Protocol):
    """One rule on one history. All that it gives is numbered by the same `label_sets`."""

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

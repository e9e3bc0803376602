"""What a replay is asked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from alertscore.core.replay.gates import Gates
from alertscore.core.rules import recording
from alertscore.core.rules.routing import Routing
from alertscore.core.rules.rule import Rule, by_name
from alertscore.service.replay.engine import Range


@dataclass(frozen=True, kw_only=True)
class ReplayRequest:
    rules: Sequence[Rule]
    range: Range = field(default_factory=Range)
    only: Sequence[str] = ()
    baseline: Sequence[Rule] | None = None
    replaces: Mapping[str, str] = field(default_factory=dict)
    gates: Gates = field(default_factory=Gates)
    old_routing: Routing | None = None  # the baseline's, if that differs too
    # Warnings about what seems to hold rules and was left out, by the name of the file.
    unread: Mapping[str, str] = field(default_factory=dict)
    unread_before: Collection[str] | None = None  # the same names, if the baseline is in files
    verify: bool = False
    chart: bool = False

    explain: bool = True  # the reasons for misses and the forecasts cost further queries

    @cached_property
    def changed_recordings(self) -> set[str]:
        """What was recorded under these names cannot stand for both versions."""
        return recording.changed(self.baseline or [], self.rules)

    @cached_property
    def dropped_recordings(self) -> set[str]:
        """Their series are in the history, but nothing would record them any more."""
        names = (by_name(rules, records=True).keys() for rules in (self.baseline or [], self.rules))
        return set() if self.only else set(next(names) - next(names))

    def changes(self, rules: Sequence[Rule], old: Sequence[Rule]) -> bool:
        """Whether they differ in what decides when they fire, or what they are routed by."""
        if self.baseline is None:
            return False
        read = {rule.name for rule in recording.read_by(rules, [*self.rules, *self.baseline])}
        if not read.isdisjoint(self.changed_recordings | self.dropped_recordings):
            return True
        return len(rules) != len(old) or not all(any(map(rule.is_like, old)) for rule in rules)

"""What the program that runs a rule adds to what its file says."""

from dataclasses import dataclass, field, replace

from alertscore.core.labels import Labels
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, Millis


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruler:
    interval: Millis = MINUTE
    query_offset: Millis = 0
    external_labels: Labels = field(default_factory=dict)
    is_vmalert: bool = False

    def running(self, rule: Rule) -> Rule:
        """The rule as this ruler runs it, with what its file leaves open filled in."""
        return replace(
            rule,
            **{name: getattr(self, name) for name in rule.inherits},
            exports_labels=rule.exports_labels or self.is_vmalert,
            external_labels=self.external_labels,
            inherits=frozenset(),
        )

"""What can be set about scoring, for all rules or for one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from alertscore.core.promql.selector import Selector
from alertscore.core.times import HOUR, MINUTE, Millis

Unmatched = Literal["auto", "false_alarm", "unreviewed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    lead: Millis = 15 * MINUTE
    grace: Millis = 15 * MINUTE
    settle: Millis = HOUR
    open_incident_limit: Millis = 24 * HOUR
    repage: Millis = 4 * HOUR
    ignore_labels: frozenset[str] = frozenset({"alertname", "severity", "job"})
    unmatched: Unmatched = "auto"
    covers: Selector | None = None
    since: Millis | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """The settings of every rule, and which rules are scored at all."""

    default: Settings = field(default_factory=Settings)
    rules: Mapping[str, Settings] = field(default_factory=dict)
    exclude_rules: frozenset[str] = frozenset({"Watchdog", "InfoInhibitor", "DeadMansSwitch"})

    def settings(self, rule: str) -> Settings:
        return self.rules.get(rule, self.default)

"""What a candidate rule is judged against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from alertscore.core.events import Incident
from alertscore.core.replay.rules import Rule
from alertscore.core.replay.standard import Standard
from alertscore.core.scoring.matching import judge
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.rules import KnownRule, annotated
from alertscore.service.snapshot import Snapshot


@dataclass(frozen=True)
class Basis:
    config: Config
    snapshot: Snapshot
    now: Millis
    warn: Callable[[str], None] = field(default=lambda _: None)

    def standard(
        self, name: str, rules: Sequence[Rule] = (), replaces: str | None = None
    ) -> Standard:
        """A candidate takes its settings from its own name if it has any, else from the old one."""
        live = replaces or name
        stored = self.snapshot.rules.get(live, KnownRule(rule=live))
        # When the live rule appeared says nothing about when a candidate would have worked.
        known = annotated(stored.model_copy(update={"since": None}), rules, self.warn)
        settings = self.config.settings(live, known, self.now)
        if name != live and name in self.config.rules:
            settings = self.config.rules[name].over(settings)
        record, implied = self.snapshot.record, list[Incident]()
        for source in {name, live} & self.snapshot.alerts.keys():
            implied += judge(self.snapshot.alerts[source], record, settings, self.now).implied
        return Standard(record, settings, (live,) if live != name else (), implied)

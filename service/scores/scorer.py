"""Judging live rules, and saying what a candidate is held to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from alertscore.core.arrays import Flags
from alertscore.core.errors import quoted, suggest
from alertscore.core.record.events import Incident
from alertscore.core.replay.expectations import Expectations
from alertscore.core.rules.known import KnownRule, annotated
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.overall import Overall, overall
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.windows import Score, Window
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.errors import NotFoundError
from alertscore.service.scores.settings import of_live_rule, resolve


@dataclass(frozen=True)
class Scorer:
    """The config and what is stored, at one time."""

    config: Config
    inputs: ScoringInputs
    at: Millis
    warn: Callable[[str], None] = field(default=lambda _: None)

    def rule_names(self) -> list[str]:
        inputs, at = self.inputs, self.at
        starts = inputs.record.incidents.start
        names = {
            rule for rule, table in inputs.alerts.items() if len(table) and table.start[0] <= at
        }
        names |= {rule for rule, rows in inputs.record.named.items() if starts[rows[0]] <= at}
        names |= {rule for rule, known in inputs.rules.items() if known.loaded}
        return sorted((names | self.config.rules.keys()) - set(self.config.exclude_rules))

    def require(self, rule: str) -> None:
        if rule not in (names := self.rule_names()):
            excluded = rule in self.config.exclude_rules
            advice = "it is in exclude_rules" if excluded else suggest(rule, names)
            raise NotFoundError(f"no rule {quoted(rule)} is scored; {advice}")

    def settings(self, rule: str | None = None) -> Settings:
        """A live rule's, or those that hold across rules."""
        if rule is None:
            return resolve(self.config, self.at)
        return of_live_rule(self.config, self.inputs, rule, self.at)

    def judge(self, rule: str) -> Judgement:
        return judge(self.inputs.alerts_of(rule), self.inputs.record, self.settings(rule), self.at)

    def overall(self, scores: Sequence[Score], matches: Iterable[Flags], window: Window) -> Overall:
        return overall(scores, matches, self.inputs.record, self.settings(), window)

    def expectations(
        self, name: str, rules: Sequence[Rule] = (), replaces: str | None = None
    ) -> Expectations:
        """A candidate takes its settings from its own name if it has any, else from the old one."""
        live = replaces or name
        stored = self.inputs.rules.get(live, KnownRule(rule=live))
        # When the live rule appeared says nothing about when a candidate would have worked.
        known = annotated(replace(stored, since=None, absences=()), rules, self.warn)
        settings = resolve(self.config, self.at, [live, name], known)
        record, implied = self.inputs.record, list[Incident]()
        for source in {name, live} & self.inputs.alerts.keys():
            implied += judge(self.inputs.alerts[source], record, settings, self.at).implied
        return Expectations(record, settings, (live,) if live != name else (), implied)

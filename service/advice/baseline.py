"""Today's rules as the replay found them, in the terms that remedies need."""

from dataclasses import dataclass
from functools import cached_property

from alertscore.core.replay.outcome import Catch
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.windows import Window
from alertscore.service.replay.engine import Engine
from alertscore.service.replay.results import RangeReplay, Replay, RuleReplay
from alertscore.service.replay.run import Run

_EARLIER = 2 / 3  # of the history: changes are chosen on it, and tested on the rest


@dataclass(frozen=True)
class Baseline:
    run: Run
    replay: Replay
    recordings: list[Rule]

    @property
    def engine(self) -> Engine:
        return self.run.require_engine("advice")

    @property
    def window(self) -> Window:
        return self.replay.window

    @property
    def earlier(self) -> Window:
        length = self.window.end - self.window.start
        return Window(self.window.start, self.window.start + round(length * _EARLIER), closed=True)

    @property
    def later(self) -> Window:
        return Window(self.earlier.end, self.window.end)

    @cached_property
    def rules(self) -> dict[str, RuleReplay]:
        return {rule.name: rule for rule in self.replay.rules}

    @cached_property
    def in_range(self) -> dict[str, RangeReplay]:
        sides = (rule.candidate for rule in self.replay.rules)
        return {side.name: side.in_range for side in sides if side.in_range}

    @cached_property
    def findings(self) -> dict[str, Finding]:
        return {rule.name: rule.finding for rule in self.replay.rules if rule.finding}

    @cached_property
    def catches(self) -> dict[str, list[Catch]]:
        return {rule.name: list(rule.candidate.outcome.catches) for rule in self.replay.rules}

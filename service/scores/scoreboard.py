"""The current scores of every rule, recounted only where something changed or aged."""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from alertscore.core.arrays import Flags, Ints
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import Overall, matched_incidents, worst_first
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import OPEN, UNLABELLED, AlertTable
from alertscore.core.scoring.windows import Score, Window, score
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.clock import Clock
from alertscore.service.config import Config
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror

TREND_SLICES = 14

# With no news, scores age as often as this share of a core pays for, within these bounds.
_IDLE_SHARE = 0.003
_MIN_AGE, MAX_AGE = SECOND, MINUTE
_AGEING_PER_REFRESH = 0.1  # seconds, so that ageing never holds up news


@dataclass(frozen=True, slots=True)
class RuleCard:
    at: Millis
    due: Millis  # when its next event starts or settles
    made_from: tuple[object, ...]
    settings: Settings
    scores: dict[str, Score]
    trend: dict[str, list[int]]  # false alarms and misses in each slice of the window
    matches: Flags
    alerts: AlertTable
    unexplained: Ints  # rows of the alerts that have neither a verdict nor an incident
    cost: float


@dataclass(frozen=True, slots=True)
class Scorecard:
    at: Millis = 0
    inputs: ScoringInputs = field(default_factory=ScoringInputs)
    rules: dict[str, RuleCard] = field(default_factory=dict)
    overall: dict[str, Overall] = field(default_factory=dict)

    def ranked(self, window: str) -> list[tuple[str, RuleCard]]:
        return sorted(self.rules.items(), key=lambda item: worst_first(item[1].scores[window]))


class Scoreboard:
    def __init__(self, db: Database, config: Config, clock: Clock) -> None:
        self._mirror, self._config, self._clock = Mirror(db), config, clock
        self._windows = config.window_lengths
        self._syncing, self._scoring = threading.Lock(), threading.Lock()
        self.card = Scorecard()

    def inputs(self) -> ScoringInputs:
        """Everything committed so far, by this process or any other."""
        with self._syncing:
            return self._mirror.sync()

    def scorer(self, at: Millis | None = None) -> Scorer:
        return Scorer(self._config, self.inputs(), self._clock() if at is None else at)

    def refresh(self) -> Scorecard:
        with self._scoring:
            scorer, old = self.scorer(), self.card
            inputs, now = scorer.inputs, scorer.at
            cost = sum(card.cost for card in old.rules.values())
            max_age = min(max(cost / _IDLE_SHARE * SECOND, _MIN_AGE), MAX_AGE)
            cards, budget, changed = {}, _AGEING_PER_REFRESH, False
            for rule in scorer.rule_names():
                card = old.rules.get(rule)
                parts = (inputs.alerts.get(rule), inputs.record, inputs.rules.get(rule))
                if card is not None and card.at <= now < min(card.due, card.at + 2 * MAX_AGE):
                    same = all(
                        one is other for one, other in zip(parts, card.made_from, strict=True)
                    )
                    if same and (now - card.at < max_age or budget <= 0):
                        cards[rule] = card
                        continue
                    budget -= card.cost * same
                cards[rule], changed = self._score(scorer, rule, parts), True
            if changed or inputs is not old.inputs or not 0 <= now - old.at < max_age:
                self.card = Scorecard(now, inputs, cards, self._overall(scorer, cards))
            return self.card

    def _windows_at(self, now: Millis) -> dict[str, Window]:
        return {name: Window.ending(now, length) for name, length in self._windows.items()}

    def _score(self, scorer: Scorer, rule: str, made_from: tuple[object, ...]) -> RuleCard:
        began, inputs, now = time.thread_time(), scorer.inputs, scorer.at
        judgement, windows = scorer.judge(rule), self._windows_at(now)
        due = OPEN
        for times in (inputs.alerts_of(rule).start, inputs.record.incidents.start):
            for wait in (0, judgement.settings.settle):
                if (row := times.searchsorted(now - wait, side="right")) < len(times):
                    due = min(due, int(times[row]) + wait)
        outcome = judgement.alert_outcome
        unmatched = (outcome > AlertOutcome.COLLATERAL) & (outcome != AlertOutcome.LEFT_OUT)
        return RuleCard(
            now,
            due,
            made_from,
            judgement.settings,
            {name: score(judgement, window) for name, window in windows.items()},
            _trends(judgement, windows),
            matched_incidents(judgement),
            judgement.alerts,
            np.flatnonzero(unmatched & (judgement.alerts.verdict == UNLABELLED)),
            time.thread_time() - began,
        )

    def _overall(self, scorer: Scorer, cards: dict[str, RuleCard]) -> dict[str, Overall]:
        matches = [np.logical_or.reduce([card.matches for card in cards.values()])] if cards else []
        return {
            name: scorer.overall([card.scores[name] for card in cards.values()], matches, window)
            for name, window in self._windows_at(scorer.at).items()
        }


def _trends(judgement: Judgement, windows: dict[str, Window]) -> dict[str, list[int]]:
    false = judgement.alerts.start[judgement.alert_outcome == AlertOutcome.FALSE]
    missed = judgement.incident_start[judgement.incident_outcome == IncidentOutcome.MISSED]
    trends = {}
    for name, window in windows.items():
        edges = (
            window.start + (window.end - window.start) * np.arange(TREND_SLICES + 1) // TREND_SLICES
        )
        before = false.searchsorted(edges, side="right") + missed.searchsorted(edges, side="right")
        trends[name] = np.diff(before).tolist()
    return trends

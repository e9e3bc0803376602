"""The current scores of every rule, recounted only where something changed or aged."""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import Overall, matched_incidents, overall
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import Flags, Ints
from alertscore.core.scoring.tables import OPEN, UNLABELLED, AlertTable
from alertscore.core.scoring.windows import Score, Window, score
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.clock import Clock
from alertscore.service.config import Config
from alertscore.service.report import judge_rule, rule_names
from alertscore.service.shapes import is_unscoped
from alertscore.service.snapshot import Snapshot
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
    inputs: tuple[object, ...]
    settings: Settings
    scores: dict[str, Score]
    unscoped: dict[str, bool]
    trend: dict[str, list[int]]  # false alarms and misses in each slice of the window
    matches: Flags
    alerts: AlertTable
    unexplained: Ints  # rows of the alerts that have neither a verdict nor an incident
    cost: float


@dataclass(frozen=True, slots=True)
class Scorecard:
    at: Millis = 0
    snapshot: Snapshot = field(default_factory=Snapshot)
    rules: dict[str, RuleCard] = field(default_factory=dict)
    overall: dict[str, Overall] = field(default_factory=dict)


class Scoreboard:
    def __init__(self, db: Database, config: Config, clock: Clock) -> None:
        self._mirror, self._config, self._clock = Mirror(db), config, clock
        self._windows = config.window_lengths
        self._syncing, self._scoring = threading.Lock(), threading.Lock()
        self.card = Scorecard()

    def snapshot(self) -> Snapshot:
        """Everything committed so far, by this process or any other."""
        with self._syncing:
            return self._mirror.sync()

    def refresh(self) -> Scorecard:
        with self._scoring:
            snapshot, now, old = self.snapshot(), self._clock(), self.card
            cost = sum(card.cost for card in old.rules.values())
            max_age = min(max(cost / _IDLE_SHARE * SECOND, _MIN_AGE), MAX_AGE)
            cards, budget, changed = {}, _AGEING_PER_REFRESH, False
            for rule in rule_names(snapshot, self._config, now):
                card = old.rules.get(rule)
                inputs = (snapshot.alerts.get(rule), snapshot.record, snapshot.rules.get(rule))
                if card is not None and card.at <= now < min(card.due, card.at + 2 * MAX_AGE):
                    same = all(one is other for one, other in zip(inputs, card.inputs, strict=True))
                    if same and (now - card.at < max_age or budget <= 0):
                        cards[rule] = card
                        continue
                    budget -= card.cost * same
                cards[rule], changed = self._score(snapshot, rule, now, inputs), True
            if changed or snapshot is not old.snapshot or not 0 <= now - old.at < max_age:
                self.card = Scorecard(now, snapshot, cards, self._overall(snapshot, cards, now))
            return self.card

    def _score(
        self, snapshot: Snapshot, rule: str, now: Millis, inputs: tuple[object, ...]
    ) -> RuleCard:
        began = time.thread_time()
        judgement = judge_rule(snapshot, self._config, rule, now)
        windows = {name: Window.ending(now, length) for name, length in self._windows.items()}
        starts, settle = snapshot.alerts_of(rule).start, judgement.settings.settle
        due = OPEN
        for times in (starts, snapshot.record.incidents.start):
            for wait in (0, settle):
                if (row := times.searchsorted(now - wait, side="right")) < len(times):
                    due = min(due, int(times[row]) + wait)
        outcome = judgement.alert_outcome
        unmatched = (outcome > AlertOutcome.COLLATERAL) & (outcome != AlertOutcome.LEFT_OUT)
        return RuleCard(
            now,
            due,
            inputs,
            judgement.settings,
            {name: score(judgement, window) for name, window in windows.items()},
            {name: is_unscoped(judgement, window) for name, window in windows.items()},
            _trends(judgement, windows),
            matched_incidents(judgement),
            judgement.alerts,
            np.flatnonzero(unmatched & (judgement.alerts.verdict == UNLABELLED)),
            time.thread_time() - began,
        )

    def _overall(
        self, snapshot: Snapshot, cards: dict[str, RuleCard], now: Millis
    ) -> dict[str, Overall]:
        matches = [np.logical_or.reduce([card.matches for card in cards.values()])] if cards else []
        return {
            name: overall(
                [card.scores[name] for card in cards.values()],
                matches,
                snapshot.record,
                self._config.settings("", now=now),
                Window.ending(now, length),
            )
            for name, length in self._windows.items()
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

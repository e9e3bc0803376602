"""The current scores of every rule, recounted only where something changed or aged."""

import threading
import time
import weakref
from functools import reduce

import numpy as np
from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import NotificationReport
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.overall import overall
from alertscore.core.times import MINUTE, SECOND, Millis
from alertscore.service.clock import Clock
from alertscore.service.config import Config
from alertscore.service.scores.inference import KnownInference
from alertscore.service.scores.messages import notify
from alertscore.service.scores.report import Report, ReportRequest, build_report
from alertscore.service.scores.scorecards import (
    RecordChange,
    RuleCard,
    Scorecard,
    made_from,
    rule_card,
    with_hidden_misses,
)
from alertscore.service.scores.scorer import Scorer
from alertscore.service.store.database import Database
from alertscore.service.store.mirror import Mirror

# When nothing changes, rules are recounted as often as this share of a core allows, within these
# bounds.
_IDLE_SHARE = 0.003
_MIN_AGE = SECOND
MAX_AGE = MINUTE
# The seconds that one refresh may spend on cards that are merely old, and on outdated ones: those
# that lack another subject's incident or, in a large store, new alerts. The limits keep such work
# from delaying the user's own edits.
_AGEING = 0.1
_SIDE_EFFECTS = 0.5
# With so many alerts, simulating Alertmanager is slow, and gets no more than this share of a core.
_MANY_ALERTS = 3000
_NOTIFYING_SHARE = 0.02


class Scoreboard:
    """Keeps the current scorecard. It is safe to share between threads."""

    def __init__(self, db: Database, config: Config, clock: Clock) -> None:
        self._mirror = Mirror(db)
        self._config = config
        self._clock = clock
        self._syncing = threading.Lock()
        self._scoring = threading.Lock()
        self.card = Scorecard()
        self._compared_at = 0
        self._notifying = threading.Lock()
        self.notified: dict[str, NotificationReport] = {}  # by window
        # A weak reference, since an old card holds a second copy of every rule that has changed.
        self._notified_card = weakref.ref(self.card)
        self._notified_at = 0
        self._notifying_cost = 0.0  # seconds

    def notify(self, patient: bool = False) -> dict[str, NotificationReport]:
        """Simulate Alertmanager's messages, by window. With many alerts, only if `patient`."""
        card = self.card
        is_slow = sum(map(len, card.inputs.alerts.values())) > _MANY_ALERTS
        pause = self._notifying_cost / _NOTIFYING_SHARE * SECOND
        is_due = patient and not 0 <= card.at - self._notified_at < pause
        if card is not self._notified_card() and (is_due or not is_slow):
            with self._notifying:
                began = time.thread_time()
                lengths = self._config.window_lengths
                results = []
                if card.inputs.paging.routing:
                    judged = [rule.firings for rule in card.rules.values() if rule.firings]
                    scorer = Scorer(self._config, card.inputs, card.at)
                    windows = [scorer.window(length) for length in lengths.values()]
                    results = notify(scorer, judged, windows)
                self.notified = dict(zip(lengths, results, strict=False))
                self._notified_card, self._notified_at = weakref.ref(card), card.at
                self._notifying_cost = time.thread_time() - began
        return self.notified

    def inputs(self) -> ScoringInputs:
        """Everything committed so far, by this process or any other."""
        with self._syncing:
            return self._mirror.sync()

    def scorer(self, at: Millis | None = None) -> Scorer:
        """A scorer on everything committed so far, as of `at` or now."""
        inputs = self.inputs()
        card = self.card
        if at is None and inputs is card.inputs:
            return card.scorer(self._config, self._clock())
        return Scorer(self._config, inputs, self._clock() if at is None else at)

    def scorer_for_page(self) -> Scorer:
        """Return a scorer that reuses the current scores, which include the user's edits."""
        return self.for_page().scorer(self._config, self._clock())

    def report(self, request: ReportRequest) -> Report:
        """A report on everything committed, which reuses what the cards have inferred."""
        # Refreshing waits meanwhile, since sharing the GIL with it would slow both.
        with self._scoring:
            card = self._refreshed(side_effects=0)  # the report judges the outdated rules anyway
            return build_report(request, card.scorer(self._config, card.at), card.inferred)

    def for_page(self) -> Scorecard:
        """Return a scorecard that includes all of the user's edits.

        In a large store it may lack the newest alerts, which the background job adds.
        """
        card, inputs = self.card, self.inputs()
        if card.is_large and self._clock() - card.at < MAX_AGE and card.lacks_only_alerts(inputs):
            return card
        return self.refresh()

    def refresh(self) -> Scorecard:
        """Recount the rules whose scores may have changed, and return the current card."""
        with self._scoring:
            return self._refreshed(_SIDE_EFFECTS)

    def _refreshed(self, side_effects: float) -> Scorecard:
        """Refresh, spending about `side_effects` seconds on outdated cards."""
        scorer = Scorer(self._config, self.inputs(), self._clock())
        old = self.card
        max_age = min(max(old.cost / _IDLE_SHARE * SECOND, _MIN_AGE), MAX_AGE)
        now = scorer.at
        has_changed = scorer.inputs is not old.inputs
        # In a large store, duplicates are searched for only once in `max_age`.
        if old.is_large and 0 <= now - self._compared_at < max_age:
            scorer = replace(scorer, known=KnownInference(duplicates=old.known.duplicates))
        else:
            self._compared_at = now
        waiting = any(
            card.is_outdated or now >= min(card.due, card.at + max_age)
            for card in old.rules.values()
        )
        if has_changed or waiting or not 0 <= now - old.at < max_age:
            self.card = self._recount(scorer, self._still_good(scorer, old, max_age, side_effects))
        return self.card

    def _still_good(
        self, scorer: Scorer, old: Scorecard, max_age: float, side_effects_budget: float
    ) -> dict[str, RuleCard]:
        """The old cards that need not be made again in this refresh."""
        record = scorer.inputs.record
        now = scorer.at
        change = None if record is old.inputs.record else RecordChange(old.inputs.record, record)
        reusable = {}
        ageing_budget = _AGEING
        names = set(scorer.rule_names())
        for rule, card in sorted(old.rules.items(), key=lambda item: item[1].at):
            if rule not in names or not card.at <= now < min(card.due, card.at + 2 * MAX_AGE):
                continue
            if not card.is_made_from(made_from(scorer, rule)):
                if not (old.is_large and card.lacks_only_new_alerts(scorer, rule)):
                    continue
                card = replace(card, is_outdated=True, inferred=None)
            if change:
                carried = change.carried(card, scorer)
                if carried is None:
                    continue
                card = carried
            if card.is_outdated and side_effects_budget > 0:
                side_effects_budget -= card.cost
            elif now - card.at >= max_age and ageing_budget > 0:
                ageing_budget -= card.cost
            else:
                reusable[rule] = card
        return reusable

    def _recount(self, scorer: Scorer, reusable: dict[str, RuleCard]) -> Scorecard:
        """Make a scorecard of the reusable cards, and new ones for the other rules."""
        lengths = self._config.window_lengths
        windows = {name: scorer.window(length) for name, length in lengths.items()}
        names = scorer.rule_names()
        nothing = np.zeros(len(scorer.inputs.record.incidents), dtype=bool)
        # Whether a near miss counts depends on what the other rules caught, so those come last.
        last = [name for name in names if name in scorer.inference.near_misses]
        cards = {
            name: reusable.get(name) or rule_card(scorer, name, windows)
            for name in names
            if name not in last
        }
        by_last = [
            reusable[name].accounted_for
            if name in reusable
            else scorer.inference.accounted_for_by(name, scorer.inference.infer(name))
            for name in last
        ]
        by_others = [card.accounted_for for card in cards.values()]
        accounted_for = reduce(np.logical_or, by_last + by_others, nothing)
        informed = scorer.knowing(accounted_for)
        for name in last:
            old = reusable.get(name)
            if old and old.misses == informed.inference.misses_by_id(name):
                cards[name] = old
            else:
                cards[name] = rule_card(informed, name, windows)
        for name in [name for name, card in cards.items() if card.misses and name not in last]:
            cards[name] = rule_card(informed, name, windows)
        cards = {name: with_hidden_misses(cards[name], informed, windows) for name in names}

        matches = [reduce(np.logical_or, (card.matches for card in cards.values()), nothing)]
        across = {
            name: overall(
                [card.scores[name] for card in cards.values()],
                matches,
                scorer.inputs,
                scorer.settings(),
                window,
            )
            for name, window in windows.items()
        }
        return Scorecard(scorer.at, scorer.inputs, cards, across, informed.known)

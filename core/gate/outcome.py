"""What a rule set did in a replay, reduced to what a comparison needs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.gate.catches import Catch, catches_of, counting
from alertscore.core.inference.heuristics import STUCK, STUCK_SHARE_OF_HISTORY
from alertscore.core.labels import LabelKey, Labels, carries, label_key, without
from alertscore.core.rules.rule import Rule, label_names
from alertscore.core.scoring.counts import Window, count
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.unjudged import Unjudged

if TYPE_CHECKING:
    from alertscore.core.alertmanager.notifications import NotificationReport
    from alertscore.core.drills.results import DrillResults


def standing_in(judgement: Judgement, window: Window, rules: Sequence[Rule]) -> list[Labels]:
    """The labels of stuck alerts: firing nearly all the window, or for days without a catch."""
    alerts = judgement.alerts
    pending = max((rule.hold for rule in rules), default=0)
    lengths = np.minimum(alerts.end, window.end) - alerts.start
    fills_window = lengths + pending >= STUCK_SHARE_OF_HISTORY * (window.end - window.start)
    is_catch = np.isin(np.arange(len(alerts)), judgement.first_alert)
    is_standing = fills_window | ((lengths >= STUCK) & ~is_catch)
    return [alerts.labels(row) for row in np.flatnonzero(is_standing).tolist()]


def series_of(alerts: Iterable[Labels], rules: Sequence[Rule]) -> frozenset[LabelKey]:
    """The alerts' labels without the rules' own, so that two versions of a rule can be compared."""
    rule_labels = label_names(rules)
    return frozenset(label_key(without(labels, rule_labels)) for labels in alerts)


class RuleOutcome(Struct, frozen=True, kw_only=True):
    """What the rules of one name did: on the range, on snapshots, in drills, or on all of those."""

    name: str
    rules: Sequence[Rule] = ()  # none if this side has no such rule, and so is silent
    catches: Sequence[Catch] = ()
    judged: frozenset[str] = frozenset()  # the ids of the incidents that it could be judged on
    unjudged: Mapping[str, Unjudged] = {}  # the others, by their ids
    in_range: Listing | None = None  # its alerts on unbroken history
    listing: Listing | None = None  # those alerts or else the snapshots'; None if run nowhere
    false_pages: float = 0
    unrun: Unjudged | None = None  # why no snapshot holds enough to run it
    standing: frozenset[LabelKey] = frozenset()  # the series for which it never stops firing
    drilled: Sequence[Rule] = ()  # those of the rules that some drill makes fire
    problem: Unjudged | None = None  # why some part of the history could not be replayed at all
    undrilled: Unjudged | None = None
    untested: Unjudged | None = None  # set if no drill fires an `or` branch that the edit changes
    dead: Unjudged | None = None  # why it can never fire
    protected: AlertTable | None = None  # the alerts in the range that the next version must keep
    weakened: Sequence[Rule] = ()  # the rules that may fire where their next version does not

    @classmethod
    def of_range(cls, name: str, rules: Sequence[Rule], listing: Listing) -> "RuleOutcome":
        """The outcome of the rules of one name on unbroken history."""
        judgement, window = listing.judgement, listing.window
        rows = np.flatnonzero(counting(judgement, window)).tolist()
        return cls(
            name=name,
            catches=catches_of(judgement, window),
            judged=frozenset(judgement.incident(row).id for row in rows),
            in_range=listing,
            false_pages=count(judgement, window).false_pages,
            listing=listing,
            standing=series_of(standing_in(judgement, window, rules), rules),
        )

    @classmethod
    def of_drills(cls, name: str, rules: Sequence[Rule], drilled: "DrillResults") -> "RuleOutcome":
        """The outcome of the rules of one name in their rule set's drills."""
        return cls(
            name=name,
            drilled=list(filter(drilled.exercises, rules)),
            undrilled=drilled.unjudged.get(name),
        )

    def with_segment(self, segment: "RuleOutcome") -> "RuleOutcome":
        """This outcome, together with that of one more segment."""
        # Snapshots are no fair sample of quiet time, so their false pages count only by themselves.
        counted = self if self.in_range or segment.listing is None else segment
        return replace(
            self,
            catches=[*self.catches, *segment.catches],
            judged=self.judged | segment.judged,
            unjudged={**self.unjudged, **segment.unjudged},
            in_range=self.in_range or segment.in_range,
            false_pages=counted.false_pages,
            listing=counted.listing,
            unrun=None if self.in_range or segment.in_range else self.unrun or segment.unrun,
            standing=self.standing | segment.standing,
            drilled=[*self.drilled, *segment.drilled],
            undrilled=self.undrilled or segment.undrilled,
        )

    @property
    def only_stands(self) -> bool:
        """Whether it never stops firing, for every series that it fires for at all."""
        firing = self.in_range.judgement.alerts.firing_series() if self.in_range else []
        return bool(self.standing) and series_of(firing, self.rules) <= self.standing

    def exercises(self, rule: Rule) -> bool:
        """Whether an incident or a drill made this very rule fire, and not only a namesake."""
        fixed = rule.fixed_labels
        return rule in self.drilled or any(carries(catch.labels, fixed) for catch in self.catches)


class Outcome(Struct, frozen=True, kw_only=True):
    """One side of a change. A renamed rule stands under its new name on both sides."""

    rules: Mapping[str, RuleOutcome]
    notified: "NotificationReport | None" = None  # if Alertmanager's routes are known
    drilled: "DrillResults | None" = None
    unread: Mapping[str, Unjudged] = {}  # the files that were left out
    refused: Mapping[str, Unjudged] = {}  # the rules that would not load
    stopped_heartbeats: Sequence[str] = ()  # the baseline's heartbeats that no longer fire here

    @property
    def catches(self) -> list[Catch]:
        return [catch for rule in self.rules.values() for catch in rule.catches]

    @property
    def false_pages(self) -> float | None:
        """The sum over all rules. None if it is 0 only because some alerts are not judged."""
        pages = sum(rule.false_pages for rule in self.rules.values())
        listings = (rule.in_range for rule in self.rules.values() if rule.in_range)
        has_unjudged = any(listing.judgement.is_unjudged.any() for listing in listings)
        return None if has_unjudged and not pages else pages

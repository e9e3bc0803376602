"""What a rule set did in a replay, reduced to what a comparison needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from alertscore.core.drills.results import Drilled
from alertscore.core.labels import LabelKey
from alertscore.core.notify.notifications import Notified
from alertscore.core.record.events import Incident
from alertscore.core.replay.catches import Catch
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.tables import AlertTable


@dataclass(frozen=True, slots=True)
class Unjudged:
    """An incident for which the history lacks what a rule needs."""

    incident: Incident
    reason: str
    remedy: str | None = None  # None if the rule is known not to have caught it, all the same


@dataclass(frozen=True, kw_only=True)
class RuleOutcome:
    """What the rules of one name did, over all segments of the history."""

    name: str
    rules: Sequence[Rule] = ()  # none if this side has no such rule, and so is silent
    catches: Sequence[Catch] = ()
    judged: frozenset[str] = frozenset()  # the ids of the incidents that it could be judged on
    unjudged: Mapping[str, Unjudged] = field(default_factory=dict)  # the others, by their ids
    in_range: Listing | None = None  # its alerts on unbroken history
    protected: AlertTable | None = None  # those of them that the next version must keep
    false_pages: float = 0
    problem: str | None = None  # why some segment could not be replayed at all
    dead: str | None = None  # why it can never fire
    weakened: Sequence[Rule] = ()  # those of the rules that the next version may not keep
    standing: frozenset[LabelKey] = frozenset()  # the series for which it never stops firing


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One side of a change. A renamed rule stands under its new name on both sides."""

    rules: Mapping[str, RuleOutcome]
    notified: Notified | None = None  # if Alertmanager's routes are known
    drilled: Drilled | None = None
    unread: Mapping[str, str] = field(default_factory=dict)  # files left out, with the reasons
    refused: Mapping[str, str] = field(default_factory=dict)  # rules that would not load, and why
    stopped_heartbeats: Sequence[str] = ()  # of the other side

    @property
    def catches(self) -> list[Catch]:
        return [catch for rule in self.rules.values() for catch in rule.catches]

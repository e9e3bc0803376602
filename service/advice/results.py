"""What is advised."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.windows import Window
from alertscore.service.formats.text import Document
from alertscore.service.replay.results import Replay


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """One rule changed, deleted or added. With neither `old` nor `new`, there is nothing to do."""

    rule: str
    finding: str  # or "gap"
    summary: str
    old: Sequence[Rule] = ()
    new: Sequence[Rule] = ()  # in their places
    remarks: Sequence[str] = ()
    caveat: str | None = None  # why it is not recommended, and so is written only on request

    @property
    def is_change(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_for_misses(self) -> bool:
        return self.finding in ("blind", "gap")


@dataclass(frozen=True, slots=True)
class Effect:
    """Before and after, in the replay of the whole patch."""

    false_alarms: tuple[int, int]
    unseen_false_alarms: tuple[int, int]  # in the later part, which no choice looked at
    caught: tuple[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    window: Window
    later: Window
    patch: list[Proposal]  # the most useful first
    others: list[Proposal]
    effects: dict[str, Effect]  # by rule
    total: Effect
    replay: Replay
    edits: list[tuple[Document, str]]
    has_files: bool
    notes: list[str] = field(default_factory=list)

    @property
    def proven_gains(self) -> int:
        """New catches that beat chance. Any other change may fire in an incident by accident."""
        tested = {p.rule for p in self.patch if p.is_for_misses and not p.caveat}
        return sum(catch.rule in tested for catch in self.replay.change.gained)

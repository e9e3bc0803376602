"""Why a rule, a file of rules, or a rule on one incident could not be judged."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.record.events import Incident

Obstacle = Literal[
    "error",  # it could not be run, so nothing is known
    "invalid",  # the server cannot parse or load it, so it can never have fired
    "fails",  # its evaluation fails on these series, so it fires nothing for them
    "no_metrics",  # it is sound, but the series that it needs do not exist
    "no_data",  # the history lacks the samples that one incident needs
]


class Unjudged(Struct, frozen=True):
    reason: str
    obstacle: Obstacle = "error"
    # What the user can do. For an incident, None if the rule is known not to have caught it.
    remedy: str | None = None
    incident: Incident | None = None

    @property
    def text(self) -> str:
        """The reason, followed by the remedy if there is one."""
        return f"{self.reason}; {self.remedy}" if self.remedy else self.reason

    def introduced(self, opening: str) -> "Unjudged":
        """A copy whose reason begins with these words."""
        return replace(self, reason=f"{opening} {self.reason}")

"""What inference hands to scoring, in place of the settings that the user did not type."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from alertscore.core.arrays import Flags, Ints


class Role(IntEnum):
    """What an alert is to the incidents around it. Of several roles, the highest stands."""

    NONE = 0  # it is left out
    NOISE = 1
    QUESTION = 2
    REMINDER = 3
    ROUTINE = 4
    AFTERMATH = 5
    BLAST_RADIUS = 6
    EARLY_WARNING = 7
    DETECTION = 8

    @property
    def word(self) -> str | None:
        return self.name.lower() if self else None


@dataclass(frozen=True, kw_only=True)
class Attribution(ABC):
    """What inference concluded about one rule's alerts and one record's incidents."""

    role: NDArray[np.int8]
    incident: Ints  # the one that gave each alert its role, or NONE
    told: Flags  # the alerts whose role is the user's word
    false: Flags  # the alerts that count as false if nothing matches them
    links: tuple[Ints, Ints]  # rows of alerts, and of the incidents that they catch
    charged: Flags  # the incidents that the rule answers for
    assigned: Flags  # those of them that the user gave it

    @abstractmethod
    def alert_reason(self, row: int) -> str:
        """Why the alert in this row has its role."""

    @abstractmethod
    def miss_reason(self, row: int) -> str | None:
        """Why the rule is assumed to have missed an incident; None if that is not assumed."""

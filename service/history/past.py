"""All the history that a run has."""

from dataclasses import dataclass

from alertscore.core.errors import InputError
from alertscore.service.history import History
from alertscore.service.history.snapshots import SnapshotHistory


@dataclass(frozen=True, slots=True)
class Past:
    history: History | None  # unbroken, and so fit for rates: a server's, or a file's
    snapshots: SnapshotHistory | None = None

    def unbroken(self, need: str) -> History:
        if self.history is None:
            raise InputError(
                f"{need} needs unbroken history, which snapshots are not; pass --prometheus URL"
            )
        return self.history

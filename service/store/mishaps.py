"""What could not be stored as it was sent. Senders cannot correct it, so the user must be told."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from alertscore.core.times import WEEK, Millis, format_time
from alertscore.service.store import checkpoints
from alertscore.service.store.database import Database, Transaction

CHECKPOINT = "mishaps"


class Mishap(Struct, frozen=True):
    kind: Literal["cut", "set_aside"]
    text: str


class ErrorCount(Struct):
    source: str
    cut: int = 0
    set_aside: int = 0
    latest: str = ""
    at: Millis = 0

    def __str__(self) -> str:
        return (
            f"of its reports, {self.cut:,} were cut to fit and {self.set_aside:,} set aside, "
            f"repeats included; last at {format_time(self.at)}: {self.latest}"
        )


def note(tx: Transaction, source: str, errors: Sequence[Mishap], now: Millis) -> None:
    """Add errors to a source's tally."""
    if not errors:
        return
    stored = _tallies(checkpoints.read(tx.connection, CHECKPOINT))
    tally = stored.setdefault(source, ErrorCount(source))
    tally.cut += sum(mishap.kind == "cut" for mishap in errors)
    tally.set_aside += sum(mishap.kind == "set_aside" for mishap in errors)
    tally.latest = errors[-1].text.encode(errors="replace").decode()
    tally.at = now
    checkpoints.put(tx, CHECKPOINT, stored)


def tallies(db: Database) -> list[ErrorCount]:
    """Every source's tally."""
    return list(_tallies(checkpoints.get(db, CHECKPOINT)).values())


def recent(db: Database, now: Millis) -> list[ErrorCount]:
    """The tallies of the sources that had an error in the last week."""
    return [tally for tally in tallies(db) if now - tally.at < WEEK]


def _tallies(stored: object) -> dict[str, ErrorCount]:
    return msgspec.convert(stored or {}, dict[str, ErrorCount])

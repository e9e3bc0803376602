"""An event of any type as it is kept, with what the user has done to it."""

from msgspec import Struct

from alertscore.core.labels import Labels
from alertscore.core.record.events import EventType, Verdict
from alertscore.core.times import Millis


class Event(Struct, frozen=True, gc=False):
    id: str
    key: str  # what a new report is recognised by; it follows corrections, while `id` stays
    type: EventType
    start: Millis
    end: Millis | None = None
    labels: Labels = {}
    rule: str | None = None
    verdict: Verdict | None = None
    verdict_revision: int = 0  # which of two merged alerts was labelled last
    title: str = ""
    notes: str = ""
    rules: tuple[str, ...] = ()
    every: Millis | None = None
    timezone: str | None = None
    source: str = "api"
    link: str | None = None
    end_assumed: bool = False
    dismissed: bool = False
    merged_into: str | None = None
    corrected: tuple[str, ...] = ()  # fields that sources may no longer change
    deleted: bool = False  # the row stays, so that a source cannot bring the event back

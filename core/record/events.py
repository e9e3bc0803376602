"""The three kinds of event, how they are stored, and what makes two reports the same event."""

from hashlib import blake2b
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels, comparable, without
from alertscore.core.times import Millis

_ENCODER = msgspec.json.Encoder(order="deterministic")

Verdict = Literal["real", "noise", "ignore"]
EventType = Literal["alert", "incident", "maintenance"]


class Alert(Struct, frozen=True, kw_only=True):
    """One firing of one label set. `rule` stands for the `alertname` label."""

    rule: str
    start: Millis
    end: Millis | None = None
    labels: Labels = {}
    verdict: Verdict | None = None


class Incident(Struct, frozen=True, kw_only=True):
    """A time when something was really wrong. `rules` should have caught it."""

    start: Millis
    end: Millis | None = None
    labels: Labels = {}
    title: str = ""
    rules: tuple[str, ...] = ()
    id: str = ""
    end_assumed: bool = False
    # If it has no end, and reports were merged into it: their latest end, and the latest start of
    # those that have none.
    lasted_until: Millis = 0
    open_since: Millis = 0
    merged_ids: tuple[str, ...] = ()  # the reports merged into it; answers about them apply to it

    @property
    def name(self) -> str:
        """Its title or, as for a row of a monitor's log, the values of its labels."""
        return self.title or ", ".join(self.labels.values()) or self.id

    def end_within(self, open_limit: Millis) -> Millis:
        """Its end, taking a report without one to last for `open_limit`."""
        if self.end is not None:
            return self.end
        return max(max(self.start, self.open_since) + open_limit, self.lasted_until)


class Maintenance(Struct, frozen=True, kw_only=True):
    """Planned work: events that start during it and carry its labels are left out."""

    start: Millis
    end: Millis | None = None
    labels: Labels = {}
    every: Millis | None = None  # it recurs, in the past too, by the wall clock of `timezone`
    timezone: str = "UTC"

    def spellings(self) -> list["Maintenance"]:
        """This maintenance, and a copy with `host` and `instance` swapped if it has only one.

        Alerts say `instance` where people type `host`.
        """
        labels = comparable(self.labels)
        for name, other in (("host", "instance"), ("instance", "host")):
            if name in labels and other not in labels:
                renamed = {**without(labels, [name]), other: labels[name]}
                return [self, replace(self, labels=renamed)]
        return [self]


def identity(kind: str, name: str, labels: Labels, start: Millis | None = None) -> str:
    """Sixteen hex digits that are equal for two reports of one event."""
    # These are stored, so the encoding must never change; a test pins it.
    return blake2b(_ENCODER.encode((kind, name, start, labels)), digest_size=8).hexdigest()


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

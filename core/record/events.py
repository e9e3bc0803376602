"""The three kinds of event, and what makes two reports the same event."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Literal

import msgspec

from alertscore.core.labels import Labels, comparable, without
from alertscore.core.times import Millis

_ENCODER = msgspec.json.Encoder(order="deterministic")

Verdict = Literal["real", "noise", "ignore"]
EventType = Literal["alert", "incident", "maintenance"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    """One firing of one label set. `rule` stands for the `alertname` label."""

    rule: str
    start: Millis
    end: Millis | None = None
    labels: Labels = field(default_factory=dict)
    verdict: Verdict | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """A time when something was really wrong. `rules` should have caught it."""

    start: Millis
    end: Millis | None = None
    labels: Labels = field(default_factory=dict)
    title: str = ""
    rules: tuple[str, ...] = ()
    id: str = ""
    end_assumed: bool = False
    merged_ids: tuple[str, ...] = ()  # of the other reports in it, whose answers hold for it

    @property
    def name(self) -> str:
        return self.title or self.id


@dataclass(frozen=True, slots=True, kw_only=True)
class Maintenance:
    """Planned work: events that start during it and carry its labels are left out."""

    start: Millis
    end: Millis | None = None
    labels: Labels = field(default_factory=dict)
    every: Millis | None = None  # it recurs, in the past too, by the wall clock of `timezone`
    timezone: str = "UTC"

    def spellings(self) -> list["Maintenance"]:
        """Itself, and the same under the other name: alerts say `instance`, and people `host`."""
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

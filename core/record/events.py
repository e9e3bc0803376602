"""The three kinds of event, and what makes two reports the same event."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Literal

import msgspec

from alertscore.core.labels import Labels, comparable, joined, without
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
        """Itself, and the same with `instance`, which is what alerts call a `host`."""
        if "host" not in self.labels or "instance" in self.labels:
            return [self]
        labels = {**without(self.labels, ["host"]), "instance": self.labels["host"]}
        return [self, replace(self, labels=labels)]


def identity(kind: str, name: str, labels: Labels, start: Millis | None = None) -> str:
    """Sixteen hex digits that are equal for two reports of one event."""
    # These are stored, so the encoding must never change; a test pins it.
    return blake2b(_ENCODER.encode((kind, name, start, labels)), digest_size=8).hexdigest()


def merged(incident: Incident, others: Sequence[Incident]) -> Incident:
    """Several reports of one outage as one: the whole span, and every value of every label."""
    parts = [incident, *others]
    labels = {name: value for part in parts for name, value in part.labels.items()}
    for name, value in comparable(labels).items():
        if any(comparable(part.labels).get(name, value) != value for part in parts):
            labels[name] = joined(comparable(p.labels)[name] for p in parts if name in p.labels)
    ends = [part.end for part in parts if part.end is not None]
    return replace(
        incident,
        start=min(part.start for part in parts),
        end=max(ends) if len(ends) == len(parts) else None,
        end_assumed=any(part.end_assumed and part.end == max(ends) for part in parts if part.end),
        labels=labels,
        rules=tuple(dict.fromkeys(rule for part in parts for rule in part.rules)),
        merged_ids=tuple(other.id for other in others),
    )

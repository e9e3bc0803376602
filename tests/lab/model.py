"""The model of a generated world: its series, rules, incidents and their causes.

Time is a minute index from the start of the window, and every
span is half open. Unix seconds appear only in what is written out.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

STEP = 60
HOUR = 60
DAY = 24 * HOUR
MINUTES = 21 * DAY

Floats = NDArray[np.float64]
Labels = dict[str, str]
Role = Literal[
    "detection",
    "early_warning",
    "blast_radius",
    "aftermath",
    "routine",
    "noise",
    "stuck",
    "reminder",
]
Verdict = Literal[
    "good",
    "quiet",
    "noisy",
    "routine",
    "flapping",
    "blind",
    "stuck",
    "duplicate",
    "dead",
    "reminder",
]
CATCHES = ("detection", "early_warning")


class StoryError(AssertionError):
    """The generated world does not tell the story it was meant to."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise StoryError(message)


@dataclass(frozen=True)
class Fix:
    expr: str
    hold: int


@dataclass(frozen=True)
class Rule:
    name: str
    expr: str
    hold: int  # The rule's `for`, in minutes.
    severity: str
    summary: str
    verdict: Verdict
    why: str
    of: str | None = None
    fix: Fix | None = None


@dataclass
class Incident:
    id: str
    title: str
    start: int
    end: int
    hosts: list[str]
    caught_by: list[str] = field(default_factory=list)
    echoed_by: list[str] = field(default_factory=list)  # Blast radius and aftermath.
    should_have: list[str] = field(default_factory=list)
    telltale: list[str] = field(default_factory=list)
    recorded: bool = True


@dataclass(frozen=True)
class Cause:
    """Why a series was moved, and so what an alert on that movement means."""

    name: str
    role: Role
    incident: str | None = None


@dataclass
class Series:
    """A gauge, or a counter held as its per-second rate until it is written."""

    name: str
    labels: Labels
    host: str | None  # The machine that exports it; None for Prometheus's own side.
    values: Floats  # NaN where there is no sample.
    digits: int
    marks: list[tuple[int, int, Cause]] = field(default_factory=list)

    def put(self, cause: Cause, start: int, end: int, values: float | Floats) -> None:
        """Overwrite a span, clipped to the window, and remember who did."""
        low, high = max(start, 0), min(end, MINUTES)
        if low < high:
            span = np.broadcast_to(values, end - start)
            self.values[low:high] = span[low - start : high - start]
            self.marks.append((low, high, cause))

    def causes(self, start: int, end: int) -> set[Cause]:
        return {cause for low, high, cause in self.marks if low < end and start < high}


@dataclass
class Episode:
    """One unbroken run of a rule's expression returning one label set."""

    rule: Rule
    labels: Labels
    active: int
    start: int  # When `for` is met; at or past `end` if it only ever was pending.
    end: int


@dataclass
class Firing:
    episode: Episode
    role: Role
    cause: Cause


class World:
    def __init__(self, seed: int, end: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.end = end - end % STEP
        self.start = self.end - MINUTES * STEP
        self.series: list[Series] = []
        self.incidents: list[Incident] = []
        self.unscraped: dict[str, list[tuple[int, int]]] = {}
        self.boots: dict[str, list[int]] = {}

    def unix(self, minute: int) -> int:
        return self.start + minute * STEP

    def add(
        self,
        name: str,
        labels: Labels,
        host: str | None,
        values: float | Floats,
        digits: int = 0,
    ) -> None:
        array = np.full(MINUTES, values, dtype=np.float64)
        self.series.append(Series(name, labels, host, array, digits))

    def select(self, metric: str, /, **labels: str) -> list[Series]:
        return [s for s in self.series if s.name == metric and labels.items() <= s.labels.items()]

    def one(self, metric: str, /, **labels: str) -> Series:
        (series,) = self.select(metric, **labels)
        return series

    def samples(self, series: Series) -> Floats:
        """What was scraped: counters summed and reset at boot, outages left empty."""
        values = series.values.copy()
        host = series.host or ""
        if series.name.endswith("_total") or series.name == "node_vmstat_oom_kill":
            values = np.cumsum(values * STEP) + np.median(values) * 9 * DAY * STEP
            for boot in sorted(self.boots.get(host, [])):
                values[boot:] -= values[boot - 1]
        for start, end in self.unscraped.get(host, []):
            values[start:end] = np.nan
        return values.round(series.digits)


@dataclass
class Outcome:
    episodes: list[Episode]
    firings: list[Firing]
    fixed: dict[str, list[Firing]]  # What each rule's fix would have fired.

    def of(self, rule: str) -> list[Firing]:
        return [f for f in self.firings if f.episode.rule.name == rule]

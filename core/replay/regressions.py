"""The gate that judges a change to a rule set, as a whole and by nothing but what it changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from alertscore.core.arrays import Flags
from alertscore.core.record.events import Incident
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE, Millis


@dataclass(frozen=True, slots=True, kw_only=True)
class Margins:
    delay: Millis = 10 * MINUTE
    # Noise has risen when it passes both.
    noise_share: float = 0.1
    noise_pages: float = 2


@dataclass(frozen=True, slots=True)
class Catch:
    """The first alert of one rule for one incident."""

    incident: Incident
    rule: str
    at: Millis


@dataclass(frozen=True, slots=True)
class Moved:
    before: Catch
    after: Catch

    @property
    def delay(self) -> Millis:
        return self.after.at - self.before.at


@dataclass(frozen=True, slots=True, kw_only=True)
class Regressions:
    margins: Margins
    incidents: int  # that there were to judge by
    caught: tuple[int, int]  # before and after, as is `noise`
    noise: tuple[float, float] | None  # None if nothing says which alerts are false
    noise_unit: str
    lost: list[Catch]
    unproven: list[Catch]  # caught before, and now only by rules that lack the data
    gained: list[Catch]
    moved: list[Moved]
    dead: Mapping[str, str]  # changed rules that cannot fire, with the reasons
    unjudged: Mapping[str, str] = field(default_factory=dict)  # changed rules or files, and why
    told_later: Sequence[tuple[Incident, Millis]] = ()  # by more than a later alert explains
    rerouted: Sequence[
        tuple[Incident, list[str]]
    ] = ()  # with the receivers that it loses; no fault
    untold: Sequence[Incident] = ()  # still caught, but no message goes out any more

    @property
    def later(self) -> list[Moved]:
        return [moved for moved in self.moved if moved.delay > self.margins.delay]

    @property
    def is_noisier(self) -> bool:
        before, after = self.noise or (0, 0)
        return after - before > max(self.margins.noise_pages, self.margins.noise_share * before)

    @property
    def passed(self) -> bool:
        faults = self.lost or self.unproven or self.later or self.dead or self.untold
        return bool(self.incidents) and not (
            faults or self.is_noisier or self.unjudged or self.told_later
        )


def first_catches(catches: Iterable[Catch]) -> dict[str, Catch]:
    """By the incident's id, in order of time."""
    first: dict[str, Catch] = {}
    for catch in sorted(catches, key=lambda catch: (catch.at, catch.rule)):
        first.setdefault(catch.incident.id, catch)
    return first


def counting(judgement: Judgement, window: Window) -> Flags:
    """The incidents that anything is expected to catch, whichever rule answers for them."""
    counts = window.holds(judgement.incident_start)
    counts[: judgement.recorded] &= ~judgement.record.incidents_in_maintenance
    return counts


def catches_of(judgement: Judgement, window: Window) -> list[Catch]:
    rows = np.flatnonzero(counting(judgement, window) & (judgement.first_alert >= 0))
    starts, rule = judgement.alerts.start[judgement.first_alert[rows]], judgement.alerts.rule
    return [
        Catch(judgement.incident(row), rule, start)
        for row, start in zip(rows.tolist(), starts.tolist(), strict=True)
    ]

"""What a replay found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.evaluate.forecast_errors import ForecastErrors
from alertscore.core.labels import LabelKey
from alertscore.core.notify.notifications import Firings, Notified
from alertscore.core.record.events import Incident
from alertscore.core.replay.compare import Comparison, compare
from alertscore.core.replay.forecast import Forecast
from alertscore.core.replay.gates import GateResult
from alertscore.core.replay.regressions import Catch, Regressions, catches_of, counting
from alertscore.core.replay.verify import Difference
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis
from alertscore.service.replay.cases import CaseResult, SnapshotReplay
from alertscore.service.scores.results import RuleResult

REMOVED = "is in the baseline only, so it would never fire"
Status = Literal["scored", "never_fired", "removed", "no_metrics", "error", "snapshots_only"]


@dataclass(frozen=True, slots=True)
class Replayed:
    """One version of a rule: its scores, and the events behind them."""

    result: RuleResult
    listing: Listing

    @classmethod
    def of(cls, judgement: Judgement, window: Window, misses: Mapping[int, str] = {}) -> "Replayed":
        return cls(RuleResult.of(judgement, window), Listing(judgement, window, misses))


@dataclass(frozen=True, slots=True)
class Verification:
    fired: int
    agreed: int
    differences: list[Difference]


@dataclass(frozen=True, slots=True)
class ForecastCheck:
    forecast: Forecast
    samples: int
    errors: ForecastErrors
    unchanged: ForecastErrors  # of saying that the value stays as it is


@dataclass(frozen=True, slots=True)
class Chart:
    expr: str
    threshold: float
    start: Millis
    step: Millis
    series_total: int
    lines: dict[LabelKey, Floats]


@dataclass(slots=True)
class RuleReplay:
    """The rules of one name, beside the ones that they take the place of."""

    rule: str
    status: Status = "scored"
    message: str | None = None
    notes: list[str] = field(default_factory=list)
    candidate: Replayed | None = None  # None if it could not be scored
    baseline: Replayed | None = None
    comparison: Comparison | None = None
    gates: list[GateResult] = field(default_factory=list)
    verification: Verification | None = None
    forecasts: list[ForecastCheck] = field(default_factory=list)
    charted: bool = False  # a chart was asked for, though a rule with no threshold has none
    chart: Chart | None = None
    rules: Sequence[Rule] = ()  # as they were given, with the recording rules that they read
    lacks_metrics: bool = False  # scored as silence, since that is what it would do
    step: Millis | None = None  # between evaluations; the shortest, if its rules differ

    dead: str | None = None  # why it can never fire
    is_changed: bool = False  # as it is written, against the baseline
    on_snapshots: SnapshotReplay | None = None
    baseline_error: str | None = None  # if it is compared with silence for that reason
    snapshot_error: str | None = None  # if there are snapshots, and it could not be run on them
    baseline_on_snapshots: SnapshotReplay | None = None

    @property
    def lacks_range(self) -> bool:
        return self.status in ("snapshots_only", "removed") and not self.candidate

    def catches(self, old: bool = False) -> list[Catch]:
        """In the range and in snapshots, of the candidate or of its baseline."""
        side, found = self.baseline if old else self.candidate, []
        kept = self.baseline_on_snapshots if old else self.on_snapshots
        if side:
            found += catches_of(side.listing.judgement, side.result.window)
        for case in kept.cases if kept else ():
            if case.first_alert is not None:
                found.append(Catch(case.incident, self.rule, case.first_alert))
        return found

    def firings(self, old: bool = False) -> Firings | None:
        side = self.baseline if old else self.candidate
        kept = self.baseline_on_snapshots if old else self.on_snapshots
        listing = side.listing if side else kept.listing if kept and self.lacks_range else None
        return Firings.of(listing.judgement) if listing else None

    def false_pages(self, old: bool = False) -> float:
        side = self.baseline if old else self.candidate
        kept = self.baseline_on_snapshots if old else self.on_snapshots
        if self.lacks_range:
            return kept.false_pages if kept else 0
        return side.result.score.false_pages if side else 0

    @property
    def incidents(self) -> set[str]:
        """The ids of those that there were to judge by."""
        sides = [side for side in (self.on_snapshots, self.baseline_on_snapshots) if side]
        ids = {c.incident.id for s in sides for c in s.cases if c.outcome != "not_enough_data"}
        if self.candidate:
            j = self.candidate.listing.judgement
            rows = np.flatnonzero(counting(j, self.candidate.result.window))
            ids.update(j.incident(row).id for row in rows.tolist())
        return ids

    @property
    def lost_on_snapshots(self) -> list[CaseResult]:
        if not (self.on_snapshots and self.baseline_on_snapshots):
            return []
        pairs = zip(self.baseline_on_snapshots.cases, self.on_snapshots.cases, strict=True)
        return [new for old, new in pairs if old.outcome == "caught" != new.outcome]

    def compare_with(self, baseline: Judgement) -> None:
        assert self.candidate is not None
        judgement, window = self.candidate.listing.judgement, self.candidate.result.window
        self.baseline = Replayed.of(baseline, window)
        self.comparison = compare(baseline, judgement, window)

    @property
    def gained(self) -> list[Incident]:
        """With inference: what it catches beyond the incidents that it answers for."""
        j = self.candidate.listing.judgement if self.candidate else None
        if j is None or j.attribution is None:
            return []
        rows = np.flatnonzero((j.first_alert >= 0) & ~j.incident_charged)
        return [j.incident(row) for row in rows.tolist()]

    @property
    def is_unchanged(self) -> bool:
        """It fired just as its baseline did."""
        if self.catches() != self.catches(old=True) or not (self.candidate and self.baseline):
            return False
        new, old = (side.listing.judgement.alerts for side in (self.candidate, self.baseline))
        same_times = np.array_equal(new.start, old.start) and np.array_equal(new.end, old.end)
        return (
            same_times and self.candidate.result.score.events == self.baseline.result.score.events
        )

    @property
    def all_notes(self) -> list[str]:
        own = self.candidate.result.notes if self.candidate else ()
        return list(dict.fromkeys([*self.notes, *own]))

    @property
    def passed(self) -> bool:
        differs = self.verification and self.verification.differences
        return not differs and all(gate.passed for gate in self.gates)


@dataclass(frozen=True, slots=True)
class ReplayResult:
    window: Window
    notes: list[str]
    rules: list[RuleReplay]
    regressions: Regressions | None = None
    unread: Sequence[str] = ()  # warnings about rules that were left out
    notified: Notified | None = None
    notified_before: Notified | None = None  # for the baseline's rules, or under the old routing

    @property
    def errors(self) -> list[RuleReplay]:
        """Under the gate on regressions, a rule that the change leaves alone cannot fail it."""
        failed = [replay for replay in self.rules if replay.status == "error"]
        return [
            replay
            for replay in failed
            if (replay.is_changed and replay.rules) or not self.regressions
        ]

    @property
    def passed(self) -> bool:
        as_a_set = self.regressions is None or self.regressions.passed
        return as_a_set and all(replay.passed for replay in self.rules)

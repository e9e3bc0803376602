"""What a replay found. Nothing here changes once it is made."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.arrays import Floats
from alertscore.core.evaluate.forecast_errors import ForecastErrors
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.forecast import Forecast
from alertscore.core.gate.check import Check
from alertscore.core.gate.compare import Change
from alertscore.core.gate.outcome import RuleOutcome
from alertscore.core.inference.diagnosis import diagnose
from alertscore.core.labels import LabelKey
from alertscore.core.record.events import Incident
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import Millis
from alertscore.service.replay.engine import FiredRule
from alertscore.service.scores.rule_result import RuleResult

if TYPE_CHECKING:
    from alertscore.core.alertmanager.notifications import NotificationReport
    from alertscore.core.drills.results import DrillResults
    from alertscore.core.firing.verification import Difference
    from alertscore.core.inference.duplicates import Duplicate
    from alertscore.service.replay.snapshot_replay import SnapshotReplay

Status = Literal["scored", "never_fired", "removed", "no_metrics", "error", "snapshots_only"]
_EXPIRED = Unjudged(
    "neither the history nor a snapshot holds that time",
    "no_data",
    remedy="leave older incidents out with --start, and keep snapshots from now on",
)


class RangeReplay(Struct, frozen=True):
    """One version of a rule on unbroken history: its scores, and the events behind them."""

    result: RuleResult
    listing: Listing
    expectations: Expectations  # the incidents and settings that it was judged on
    fired: Sequence[FiredRule] = ()  # for each rule of the name

    @classmethod
    def of(
        cls,
        judgement: Judgement,
        window: Window,
        expectations: Expectations,
        fired: Sequence[FiredRule] = (),
        duplicate: "Duplicate | None" = None,
        misses: Mapping[int, str] = {},
    ) -> "RangeReplay":
        finding = partial(diagnose, rules=[part.rule for part in fired], duplicate=duplicate)
        result = RuleResult.of(judgement, window, finding)
        return cls(result, Listing(judgement, window, misses), expectations, fired)

    @property
    def judgement(self) -> Judgement:
        return self.listing.judgement

    @property
    def window(self) -> Window:
        return self.listing.window


class Side(Struct, frozen=True, kw_only=True, dict=True):
    """One version of the rules of one name, over each segment of the history."""

    name: str
    rules: Sequence[Rule] = ()  # as they are written; none if this side lacks them
    in_range: RangeReplay | None = None
    on_snapshots: "SnapshotReplay | None" = None
    problem: Unjudged | None = None  # why some segment could not be replayed
    dead: Unjudged | None = None  # why it can never fire
    expired: Sequence[Incident] = ()  # those that it may have caught, and that no segment holds

    @property
    def listing(self) -> Listing | None:
        """Its alerts in the range or, failing that, in snapshots."""
        segment = self.in_range or self.on_snapshots
        return segment.listing if segment else None

    def with_messages(self, notified: "NotificationReport | None") -> "Side":
        """A copy whose scores include the messages that its alerts would have sent."""
        if not (self.in_range and notified):
            return self
        result = replace(self.in_range.result, notifications=notified.rules.get(self.name))
        return replace(self, in_range=replace(self.in_range, result=result))

    @cached_property
    def outcome(self) -> RuleOutcome:
        """The results on the range and on snapshots together, as `compare` takes them."""
        expired = {incident.id: replace(_EXPIRED, incident=incident) for incident in self.expired}
        outcome = RuleOutcome(
            name=self.name, rules=self.rules, unjudged=expired, problem=self.problem, dead=self.dead
        )
        if self.on_snapshots:
            outcome = outcome.with_segment(self.on_snapshots.outcome)
        if self.in_range:
            in_range = RuleOutcome.of_range(self.name, self.rules, self.in_range.listing)
            outcome = outcome.with_segment(in_range)
        if self.rules and all(map(is_heartbeat, self.rules)):  # it has no catches or false alarms
            return replace(outcome, catches=[], false_pages=0)
        return outcome

    def outcome_with(self, drilled: "DrillResults | None") -> RuleOutcome:
        """The outcome with the results of its rule set's drills added."""
        if drilled is None:
            return self.outcome
        return self.outcome.with_segment(RuleOutcome.of_drills(self.name, self.rules, drilled))


class Verification(Struct, frozen=True):
    fired: int
    agreed: int
    differences: "list[Difference]"


class ForecastCheck(Struct, frozen=True):
    forecast: Forecast
    samples: int
    errors: ForecastErrors
    unchanged: ForecastErrors  # of a forecast that the value stays as it is


class ValueChart(Struct, frozen=True):
    expr: str
    threshold: float
    start: Millis
    step: Millis
    series_total: int
    lines: dict[LabelKey, Floats]
    sign: int  # what to multiply its values by, so that higher is worse


class Diagnostics(Struct, frozen=True, kw_only=True):
    """The results of the optional checks that a request may ask for."""

    verification: Verification | None = None
    forecasts: Sequence[ForecastCheck] = ()
    charted: bool = False  # a chart was asked for, though a rule with no threshold has none
    chart: ValueChart | None = None


class RuleReplay(Struct, frozen=True, kw_only=True):
    """The rules of one name, beside the ones that they take the place of."""

    candidate: Side
    baseline: Side | None = None
    status: Status = "scored"
    message: str | None = None
    notes: Sequence[str] = ()
    recordings: Sequence[Rule] = ()  # that the candidate reads
    lacks_metrics: bool = False  # its metrics do not exist, so it is scored as never firing
    finding: Finding | None = None  # None if it could not be replayed on unbroken history
    evidence: RuleEvidence | None = None  # what the metrics say of it, with inference
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def is_removed(self) -> bool:
        """Whether only the baseline has the rule. A what-if has no rules on either side."""
        return bool(self.baseline and self.baseline.rules) and not self.candidate.rules

    def with_messages(self, messages: "Messages") -> "RuleReplay":
        """A copy in which each side's scores include its own messages."""
        return replace(
            self,
            candidate=self.candidate.with_messages(messages.after),
            baseline=self.baseline.with_messages(messages.before) if self.baseline else None,
        )

    def failing(self, problem: Unjudged) -> "RuleReplay":
        """A copy marked as failed: on the new side, or on the old if the rule is deleted."""
        failed = replace(self, status="error", message=problem.reason)
        if self.baseline and self.is_removed:
            return replace(failed, baseline=replace(self.baseline, problem=problem))
        return replace(failed, candidate=replace(self.candidate, problem=problem))

    @property
    def step(self) -> Millis | None:
        """The time between its evaluations; the shortest, if its rules differ."""
        for side in (self.candidate, self.baseline):
            if side and side.in_range and side.in_range.fired:
                return min(part.grid.step for part in side.in_range.fired)
        return None

    @property
    def gained(self) -> list[Incident]:
        """The incidents that it catches without being responsible for them, by inference."""
        judgement = self.candidate.in_range.judgement if self.candidate.in_range else None
        if judgement is None or judgement.attribution is None:
            return []
        rows = np.flatnonzero((judgement.first_alert >= 0) & ~judgement.incident_answered_for)
        return [judgement.incident(row) for row in rows.tolist()]

    @property
    def fires_as_before(self) -> bool:
        if not (self.candidate.in_range and self.baseline and self.baseline.in_range):
            return False
        new, old = self.candidate.in_range, self.baseline.in_range
        new_catches, old_catches = (
            {(catch.incident.id, catch.at) for catch in side.outcome.catches}
            for side in (self.candidate, self.baseline)
        )
        return (
            new_catches == old_catches
            and np.array_equal(new.judgement.alerts.start, old.judgement.alerts.start)
            and np.array_equal(new.judgement.alerts.end, old.judgement.alerts.end)
            and new.result.score.events == old.result.score.events
        )

    @property
    def all_notes(self) -> list[str]:
        of_scores = self.candidate.in_range.result.notes if self.candidate.in_range else ()
        return list(dict.fromkeys([*self.notes, *of_scores]))


class Messages(Struct, frozen=True):
    """Alertmanager's simulated messages for each side. Both are None if no routes are known."""

    after: "NotificationReport | None" = None
    before: "NotificationReport | None" = None  # for the baseline's rules, or the old routes


class DrillSegment(Struct, frozen=True):
    before: "DrillResults | None" = None
    after: "DrillResults | None" = None
    problem: Unjudged | None = None  # why no drill was run, though they were asked for
    excused: Sequence[Rule] = ()  # edited rules whose old version cannot fire today
    untested: Mapping[str, Unjudged] = {}  # edited rules of which only a part was made to fire

    @property
    def notes(self) -> list[str]:
        return [f"no failure was simulated, because {self.problem.reason}"] if self.problem else []


class Replay(Struct, frozen=True, kw_only=True):
    window: Window
    rules: Sequence[RuleReplay]
    change: Change  # against the baseline, or against silence if there is none
    check: Check
    drills: DrillSegment
    has_range: bool = True  # False if there were only snapshots to replay on
    notes: Sequence[str] = ()
    uncaught: Sequence[Incident] = ()  # those in the range that no rule of the baseline caught
    notified: "NotificationReport | None" = None
    # For the baseline's rules, or under the old routing.
    notified_before: "NotificationReport | None" = None

    @property
    def errors(self) -> list[RuleReplay]:
        """The rules that could not be replayed. With `no_regressions`, only the edited ones."""
        failed = [replay for replay in self.rules if replay.status == "error"]
        policy = self.check.policy
        failed = [replay for replay in failed if replay.name not in policy.accepted]
        if not policy.no_regressions:
            return failed
        return [r for r in failed if self.change.rules[r.name].is_edited and r.candidate.rules]

    @property
    def passed(self) -> bool:
        verifications = (replay.diagnostics.verification for replay in self.rules)
        return self.check.passed and not any(each and each.differences for each in verifications)

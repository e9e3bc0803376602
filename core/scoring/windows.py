"""Counting a judgement's outcomes over a window of time."""

from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.scoring.figures import (
    ENOUGH_INCIDENTS,
    EventMatrix,
    Interval,
    Matrix,
    f_score,
    median_rank,
    poisson,
    ratio,
)
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import NOISE
from alertscore.core.times import WEEK, Millis


@dataclass(frozen=True, slots=True)
class Window:
    """`(start, end]`, or with `closed` `[start, end]`."""

    start: Millis
    end: Millis
    closed: bool = False

    @classmethod
    def ending(cls, at: Millis, length: Millis) -> "Window":
        """The window of this length that ends at `at`."""
        return cls(at - length, at)

    @property
    def _first(self) -> Millis:
        return self.start if self.closed else self.start + 1

    def holds(self, times: Ints) -> Flags:
        """Flag the times that lie inside."""
        return (times >= self._first) & (times <= self.end)

    def rows(self, sorted_times: Ints) -> slice:
        """The slice of sorted times that lies inside."""
        low, high = sorted_times.searchsorted([self._first, self.end + 1])
        return slice(int(low), int(high))

    def split(self, parts: int) -> list["Window"]:
        """Cut the window into parts of equal length."""
        edges = [self.start + (self.end - self.start) * part // parts for part in range(parts + 1)]
        return [Window(edges[n], edges[n + 1], self.closed and n == 0) for n in range(parts)]


@dataclass(frozen=True, slots=True)
class Counts:
    """A rule's confusion matrices: of events, and of time."""

    events: EventMatrix
    time: Matrix
    repage: Millis

    @property
    def false_pages(self) -> float:
        """False alarms, and the reminders that the long ones send."""
        return self.events.fp + self.time.fp / self.repage

    @property
    def paged_f1(self) -> float | None:
        events = self.events
        return f_score(events.tp, self.false_pages, events.fn) if events.sees_misses else None

    @property
    def false_alarms_per_week(self) -> float | None:
        return ratio(self.events.fp * WEEK, self.time.total)

    @property
    def false_alarms_per_week_interval(self) -> Interval | None:
        (low, high) = poisson(self.events.fp)
        weeks = self.time.total / WEEK
        return (low / weeks, high / weeks) if weeks else None


@dataclass(frozen=True, slots=True)
class Delay:
    median: float
    worst: Millis
    median_interval: Interval | None


@dataclass(frozen=True, slots=True)
class Score(Counts):
    """Everything known about one rule over one window."""

    outcomes: tuple[int, ...]  # alerts, indexed by AlertOutcome
    confirmed_fp: int
    implied_tp: int
    assumed_fn: int | None  # None without inference
    pending_incidents: int
    unscoped: bool  # it has no `covers`, and missed incidents that were assigned to nobody
    firing: Millis
    unjudged_firing: Millis  # of alerts that are unreviewed, or too young to be called false
    detection: Delay | None
    reset: Delay | None

    @property
    def alerts(self) -> int:
        return sum(self.outcomes)

    @property
    def unreviewed(self) -> int:
        return self.outcomes[AlertOutcome.UNREVIEWED]

    @property
    def is_unjudged(self) -> bool:
        """Whether it fired, and nothing yet says if rightly. Zero false alarms would be a guess."""
        events = self.events
        waiting = self.unreviewed + self.outcomes[AlertOutcome.PENDING]
        return bool(waiting and not events.fp and not (events.sees_misses and events.tp))

    @property
    def known_events(self) -> dict[str, int | None]:
        """The event matrix by cell, as it is to be shown: None where a zero would be a guess."""
        events = self.events
        return {
            "tp": events.tp if events.sees_misses or events.tp else None,
            "fp": None if self.is_unjudged else events.fp,
            "fn": events.fn if events.sees_misses else None,
        }

    @property
    def known_time(self) -> dict[str, Millis | None]:
        """The same for the time matrix. Without a record, silence is not known to be right."""
        time, has_record = self.time, self.events.sees_misses
        is_fp_known = time.fp or not (self.is_unjudged or self.unjudged_firing)
        return {
            "tp": time.tp if has_record or self.events.tp else None,
            "fp": time.fp if is_fp_known else None,
            "fn": time.fn if has_record else None,
            "tn": time.tn if has_record else None,
        }

    @property
    def known_false_pages(self) -> float | None:
        return None if self.is_unjudged else self.false_pages

    @property
    def false_alarms_per_week(self) -> float | None:
        return None if self.is_unjudged else ratio(self.events.fp * WEEK, self.time.total)

    @property
    def firing_share(self) -> float | None:
        return ratio(self.firing, self.time.total)

    @property
    def little_evidence(self) -> bool:
        return self.events.tp + self.events.fn < ENOUGH_INCIDENTS


def count(judgement: Judgement, window: Window) -> Counts:
    """Count the events and the time in a window."""
    incidents = judgement.incident_outcome[window.holds(judgement.incident_start)]
    alerts = judgement.alert_outcome[window.rows(judgement.alerts.start)]
    events = EventMatrix(
        tp=int(np.count_nonzero(incidents == IncidentOutcome.CAUGHT)),
        fp=int(np.count_nonzero(alerts == AlertOutcome.FALSE)),
        fn=int(np.count_nonzero(incidents == IncidentOutcome.MISSED)),
        sees_misses=judgement.sees_misses,
    )
    start, end = _observed(judgement, window)
    incident_spans, firing_spans, both_spans, detected_spans = judgement.time_sets
    in_incidents = incident_spans.within(start, end)
    firing = firing_spans.within(start, end)
    both = both_spans.within(start, end)
    detected = detected_spans.within(start, end)
    time = Matrix(
        tp=detected,
        fp=firing - both,
        fn=in_incidents - detected,
        tn=end - start - in_incidents - firing + both,
    )
    return Counts(events, time, judgement.settings.repage)


def score(judgement: Judgement, window: Window) -> Score:
    """Work out all of a rule's figures for a window."""
    counts = count(judgement, window)
    alerts = judgement.alerts
    rows = window.rows(judgement.alerts.start)
    outcomes = judgement.alert_outcome[rows]
    inside = window.holds(judgement.incident_start)
    caught = inside & (judgement.incident_outcome == IncidentOutcome.CAUGHT)
    implied = caught[judgement.recorded :]
    confirmed = alerts.verdict == NOISE
    attribution = judgement.attribution
    missed = np.flatnonzero(inside & (judgement.incident_outcome == IncidentOutcome.MISSED))
    if attribution:
        confirmed |= attribution.told
    timed = _timed(judgement, window)
    closed = timed[judgement.incident_closed[timed]]
    fired = judgement.alert_outcome != AlertOutcome.LEFT_OUT
    firing = Spans.union(alerts.start[fired], judgement.alert_end[fired])
    waits = np.isin(judgement.alert_outcome, (AlertOutcome.UNREVIEWED, AlertOutcome.PENDING))
    unjudged = Spans.union(alerts.start[waits], judgement.alert_end[waits])
    return Score(
        counts.events,
        counts.time,
        counts.repage,
        outcomes=tuple(np.bincount(outcomes, minlength=len(AlertOutcome)).tolist()),
        confirmed_fp=int(((outcomes == AlertOutcome.FALSE) & confirmed[rows]).sum()),
        implied_tp=int(implied.sum()),
        assumed_fn=int(judgement.is_assumed(missed).sum()) if attribution else None,
        pending_incidents=int(
            (judgement.incident_outcome[inside] == IncidentOutcome.PENDING).sum()
        ),
        unscoped=not attribution and _is_unscoped(judgement, window),
        firing=firing.within(*_observed(judgement, window)),
        unjudged_firing=unjudged.within(*_observed(judgement, window)),
        detection=_delay(detection_times(judgement, window)),
        reset=_delay(
            np.maximum(judgement.last_alert_end[closed] - judgement.incident_end[closed], 0)
        ),
    )


def detection_times(judgement: Judgement, window: Window) -> Ints:
    """How long after each caught incident began its first alert fired; negative if before."""
    rows = _timed(judgement, window)
    return ints(
        judgement.alerts.start[judgement.first_alert[rows]] - judgement.incident_start[rows]
    )


def _is_unscoped(judgement: Judgement, window: Window) -> bool:
    """Whether a rule with no `covers` missed an incident that names no rule."""
    rows = window.rows(judgement.record.incidents.start)
    missed = judgement.incident_outcome[rows] == IncidentOutcome.MISSED
    return judgement.settings.covers is None and bool(
        (missed & judgement.record.unassigned[rows]).any()
    )


def _timed(judgement: Judgement, window: Window) -> Ints:
    """The rows of the caught incidents whose delays count."""
    caught = np.flatnonzero(judgement.incident_outcome == IncidentOutcome.CAUGHT)
    caught = caught[window.holds(judgement.incident_start[caught])]
    # A rule is never late for the incidents that it implied itself, which would flatter it.
    return caught if judgement.replayed else caught[caught < judgement.recorded]


def _observed(judgement: Judgement, window: Window) -> tuple[Millis, Millis]:
    """The part of a window in which the rule was being scored."""
    since = judgement.settings.since
    start = window.start if since is None else max(window.start, since)
    return start, max(start, min(window.end, judgement.at))


def _delay(delays: Ints) -> Delay | None:
    if not len(delays):
        return None
    ordered = np.sort(delays)
    middle = ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]
    rank = median_rank(len(ordered))
    interval = None if rank is None else (int(ordered[rank]), int(ordered[-1 - rank]))
    return Delay(int(middle) / 2, int(ordered[-1]), interval)

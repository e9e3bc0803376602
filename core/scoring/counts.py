"""Counting one rule's outcomes over a window of time."""

from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.scoring.figures import (
    ENOUGH_INCIDENTS,
    UNKNOWN_FIGURE,
    EventMatrix,
    Figure,
    Figures,
    Interval,
    Matrix,
    f_score,
    median_rank,
    poisson,
    ratio,
    resting_on,
    resting_on_misses,
)
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import NOISE
from alertscore.core.scoring.unread import time_read
from alertscore.core.times import MINUTE, WEEK, Millis

_PARTS_FOR_BURSTS = 10  # fewer make the estimate noisy, and more cut long bursts apart


class Window(Struct, frozen=True):
    """A range of time: `(start, end]`, or `[start, end]` if it is `closed`."""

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


class Counts(Struct, frozen=True, dict=True):
    """A rule's confusion matrices: of events, and of time."""

    events: EventMatrix
    time: Matrix
    repage: Millis
    unreviewed: int  # alerts that need a verdict or an incident before they can be counted
    pending: int  # alerts that are too young to be called false
    unjudged_firing: Millis  # how long such alerts fired in the window, even if they began earlier

    @property
    def false_pages(self) -> float:
        """The number of false alarms, plus the repeat notifications of the long ones."""
        return self.events.fp + self.time.fp / self.repage

    @cached_property
    def figures(self) -> Figures:
        """The counts and ratios, each marked as unknown or partial where it is.

        This is decided here once, so that pages, reports and metrics agree.
        """
        events, fp, pages = self.events, self._false_alarms(), self._false_pages()
        paged_f1 = f_score(events.tp, self.false_pages, events.fn) if events.sees_misses else None
        weekly = UNKNOWN_FIGURE
        if self.time.total:
            weekly = resting_on(fp, events.fp * WEEK / self.time.total, self._weekly_interval())
        return replace(
            Figures.of(events, fp, pages),
            paged_f1=resting_on_misses(events, resting_on(pages, paged_f1)),
            false_alarms_per_week=weekly,
        )

    def _weekly_interval(self) -> Interval | None:
        """The interval of the false alarms per week. Counts alone cannot show their bursts."""
        return None

    def _false_alarms(self) -> Figure:
        events = self.events
        # Every new alert is pending. That alone must not make FP unknown for a rule with a catch.
        is_proven = events.sees_misses and events.tp > 0
        is_unobserved = not (self.time.total or events.tp)
        if not events.fp and (is_unobserved or self.unreviewed or (self.pending and not is_proven)):
            return UNKNOWN_FIGURE
        return Figure(events.fp, is_partial=bool(self.unreviewed or self.pending))

    def _false_pages(self) -> Figure:
        alarms = self._false_alarms()
        began_earlier = self.unjudged_firing and not self.pending
        if self.false_pages < 1 and (alarms.value is None or began_earlier):
            return UNKNOWN_FIGURE
        return Figure(self.false_pages, bool(self.unreviewed or self.pending or began_earlier))


class Delay(Struct, frozen=True):
    median: float
    worst: Millis
    median_interval: Interval | None


class Score(Counts, frozen=True):
    """Everything known about one rule over one window."""

    outcomes: tuple[int, ...]  # alerts, indexed by AlertOutcome
    confirmed_fp: int
    implied_tp: int
    assumed_fn: int | None  # None without inference
    pending_incidents: int
    unscoped_fn: int  # without inference or `covers`: its misses that were assigned to nobody
    firing: Millis
    detection: Delay | None
    reset: Delay | None
    burst_size: float  # how many false alarms tend to come together; 1 if each comes on its own

    def _weekly_interval(self) -> Interval:
        low, high = poisson(self.events.fp, self.burst_size)
        weeks = self.time.total / WEEK
        return low / weeks, high / weeks

    @property
    def alerts(self) -> int:
        return sum(self.outcomes)

    @property
    def known_time(self) -> dict[str, Millis | None]:
        """The time matrix by cell, with None where a zero would be a guess."""
        time, has_record = self.time, self.events.sees_misses
        is_fp_known = time.fp or not (self.figures.fp.value is None or self.unjudged_firing)
        return {
            "tp": time.tp if has_record or self.events.tp else None,
            "fp": time.fp if is_fp_known else None,
            "fn": time.fn if has_record else None,
            "tn": time.tn if has_record else None,
        }

    @property
    def firing_share(self) -> float | None:
        return ratio(self.firing, self.time.total)

    @property
    def little_evidence(self) -> bool:
        return self.events.incidents < ENOUGH_INCIDENTS


def alerts_by_outcome(judgement: Judgement, window: Window) -> tuple[int, ...]:
    """Count the alerts that start in a window. The result is indexed by `AlertOutcome`."""
    outcomes = judgement.alert_outcome[window.rows(judgement.alerts.start)]
    return tuple(np.bincount(outcomes, minlength=len(AlertOutcome)).tolist())


def count(judgement: Judgement, window: Window) -> Counts:
    """Count the events and the time in a window."""
    inside = judgement.incident_outcome[window.holds(judgement.incident_start)]
    incidents = np.bincount(inside, minlength=len(IncidentOutcome)).tolist()
    alerts = alerts_by_outcome(judgement, window)
    events = EventMatrix(
        tp=incidents[IncidentOutcome.CAUGHT],
        fp=alerts[AlertOutcome.FALSE],
        fn=incidents[IncidentOutcome.MISSED],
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
        tn=end - start - in_incidents - firing + both - _quiet_unseen(judgement, start, end),
    )
    return Counts(
        events,
        time,
        judgement.settings.repage,
        unreviewed=alerts[AlertOutcome.UNREVIEWED],
        pending=alerts[AlertOutcome.PENDING],
        unjudged_firing=judgement.unjudged_spans.within(start, end),
    )


def _burst_size(judgement: Judgement, window: Window) -> float:
    """The variance of the number of false alarms in the parts of a window, over their mean.

    That is 1 for alarms that come independently, and about n for those that come n at a time.
    """
    rows = window.rows(judgement.alerts.start)
    starts = judgement.alerts.start[rows][judgement.alert_outcome[rows] == AlertOutcome.FALSE]
    start, end = _observed(judgement, window)
    first = min(max(start, judgement.settings.history_start), int(starts[0]))
    read = time_read(np.append(starts, max(end, starts[-1])), first, judgement.settings.unread)
    parts = read[:-1] * _PARTS_FOR_BURSTS // (read[-1] + 1)
    counts = np.bincount(parts, minlength=_PARTS_FOR_BURSTS)
    return max(1, float(counts.var(ddof=1) / counts.mean()))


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
        confirmed |= attribution.by_user
    timed = _timed(judgement, window)
    closed = timed[judgement.incident_closed[timed]]
    fired = judgement.alert_outcome != AlertOutcome.LEFT_OUT
    firing = Spans.union(alerts.start[fired], judgement.alert_end[fired])
    return Score(
        counts.events,
        counts.time,
        counts.repage,
        counts.unreviewed,
        counts.pending,
        counts.unjudged_firing,
        outcomes=alerts_by_outcome(judgement, window),
        confirmed_fp=int(((outcomes == AlertOutcome.FALSE) & confirmed[rows]).sum()),
        implied_tp=int(implied.sum()),
        assumed_fn=int(judgement.is_assumed(missed).sum()) if attribution else None,
        pending_incidents=int(
            (judgement.incident_outcome[inside] == IncidentOutcome.PENDING).sum()
        ),
        unscoped_fn=0 if attribution else _unscoped_misses(judgement, window),
        firing=firing.within(*_observed(judgement, window)),
        detection=_delay(detection_times(judgement, window)),
        reset=_delay(
            np.maximum(judgement.last_alert_end[closed] - judgement.incident_end[closed], 0)
        ),
        burst_size=_burst_size(judgement, window) if counts.events.fp > 1 else 1,
    )


def detection_times(judgement: Judgement, window: Window) -> Ints:
    """How long after each caught incident began its first alert fired; negative if before."""
    rows = _timed(judgement, window)
    return ints(
        judgement.alerts.start[judgement.first_alert[rows]] - judgement.incident_start[rows]
    )


def _unscoped_misses(judgement: Judgement, window: Window) -> int:
    """How many incidents that name no rule were missed by a rule with no `covers`."""
    if judgement.settings.covers:
        return 0
    rows = window.rows(judgement.record.incidents.start)
    missed = judgement.incident_outcome[rows] == IncidentOutcome.MISSED
    return int((missed & judgement.record.unassigned[rows]).sum())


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


def _quiet_unseen(judgement: Judgement, start: Millis, end: Millis) -> Millis:
    """The time without alerts or incidents in which the rule was not seen to be quiet.

    That is while it was not loaded or not read, and before the alerts on record begin.
    """
    absences, unread = judgement.settings.absences, judgement.settings.unread
    attribution = judgement.attribution
    began = max(judgement.settings.history_start, attribution.known_since if attribution else 0)
    if began > start:
        unread += ((start, began),)
    if not (absences or unread):
        return 0
    restored = ints([restored or end for _, restored in absences])
    removed = ints([removed for removed, _ in absences])
    # A rule that still fires is still running somewhere, whatever the server lists. Its return is
    # seen only at the next poll, so an alert just before that says nothing.
    last_ends = np.append(0, np.maximum.accumulate(judgement.alert_end))
    removed = np.maximum(removed, last_ends[judgement.alerts.start.searchsorted(restored - MINUTE)])
    incidents, firing, _, _ = judgement.time_sets
    absent = Spans.union_of([Spans.union(removed, restored), Spans.between(unread)])
    counted = absent.intersect(Spans.union_of([incidents, firing, judgement.unjudged_spans]))
    return absent.within(start, end) - counted.within(start, end)


def _delay(delays: Ints) -> Delay | None:
    if not len(delays):
        return None
    ordered = np.sort(delays)
    middle = ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]
    rank = median_rank(len(ordered))
    interval = None if rank is None else (int(ordered[rank]), int(ordered[-1 - rank]))
    return Delay(int(middle) / 2, int(ordered[-1]), interval)

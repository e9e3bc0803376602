"""Matching a rule's alerts with incidents, and the outcome of each."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from alertscore.core.arrays import NONE, Flags, Ints
from alertscore.core.record.events import Incident
from alertscore.core.scoring.hosts import logged_hosts, without_other_hosts
from alertscore.core.scoring.implied import imply
from alertscore.core.scoring.join import Join
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import IGNORE, NOISE, REAL, AlertTable, Record, SpanTable
from alertscore.core.times import Millis


class Role(IntEnum):
    """What an alert is to the incidents around it. Of several roles, the highest wins."""

    NONE = 0  # it is left out
    NOISE = 1
    QUESTION = 2
    REMINDER = 3
    ROUTINE = 4
    AFTERMATH = 5
    BLAST_RADIUS = 6
    EARLY_WARNING = 7
    DETECTION = 8

    @property
    def word(self) -> str | None:
        return self.name.lower() if self else None


class Attribution(Struct, frozen=True, kw_only=True):
    """What inference concluded about one rule's alerts and one record's incidents."""

    role: NDArray[np.int8]
    incident: Ints  # the one that gave each alert its role, or NONE
    by_user: Flags  # the alerts whose role comes from a verdict, an answer or an assignment
    false: Flags  # the alerts that count as false if nothing matches them
    links: tuple[Ints, Ints]  # rows of alerts, and of the incidents that they catch
    answered_for: Flags  # the incidents that the rule answers for
    assigned: Flags  # those of them that the user gave it
    known_since: Millis  # nothing is known of any rule's alerts before this

    def alert_reason(self, row: int) -> str:
        """Why the alert in this row has its role."""
        raise NotImplementedError

    def miss_reason(self, row: int) -> str | None:
        """Why the rule is assumed to have missed an incident; None if that is not assumed."""
        raise NotImplementedError


class AlertOutcome(IntEnum):
    HIT = 0
    REPEAT = 1
    COLLATERAL = 2
    FALSE = 3
    PENDING = 4
    UNREVIEWED = 5
    LEFT_OUT = 6


class IncidentOutcome(IntEnum):
    CAUGHT = 0
    MISSED = 1
    PENDING = 2
    LEFT_OUT = 3
    NOT_RESPONSIBLE = 4


class Judgement(Struct, frozen=True, kw_only=True, dict=True):
    """Every outcome for one rule at one time. Incident rows: the recorded, then the implied."""

    alerts: AlertTable
    record: Record
    implied: Sequence[Incident]
    settings: Settings
    at: Millis
    replayed: bool
    agreeing: Join
    attribution: Attribution | None
    alert_outcome: NDArray[np.int8]
    alert_end: Ints
    alert_incident: Ints
    incident_outcome: NDArray[np.int8]
    incident_start: Ints
    incident_end: Ints
    incident_closed: Flags
    incident_answered_for: Flags  # the rule's responsibility, left out or not
    match_from: Ints  # an agreeing alert matches if it starts between these two
    match_until: Ints
    first_alert: Ints

    @property
    def recorded(self) -> int:
        """How many of the incident rows are recorded ones."""
        return len(self.record.incidents)

    @property
    def sees_misses(self) -> bool:
        """Whether misses can be counted: once an incident is recorded or, in a replay, implied.

        A live rule cannot miss an incident that only its own alerts imply.
        """
        if self.replayed:
            return bool(self.recorded or self.implied)
        return _any_recorded(self.record, self.at)

    @property
    def is_eligible(self) -> Flags:
        """Flag the alerts that can catch an incident: neither left out nor labelled noise."""
        is_counted = self.alert_outcome != AlertOutcome.LEFT_OUT
        return np.asarray(is_counted & (self.alerts.verdict != NOISE))

    @property
    def is_unjudged(self) -> Flags:
        """Flag the alerts that are not known to be right or wrong."""
        outcome = self.alert_outcome
        return np.asarray((outcome == AlertOutcome.UNREVIEWED) | (outcome == AlertOutcome.PENDING))

    @property
    def is_unmatched(self) -> Flags:
        """Flag the settled alerts that match no incident, whether or not they count as false."""
        outcome = self.alert_outcome
        return np.asarray((outcome == AlertOutcome.FALSE) | (outcome == AlertOutcome.UNREVIEWED))

    @property
    def outside_maintenance(self) -> Flags:
        """Flag the incidents that did not start during maintenance. No implied one did."""
        return np.append(~self.record.incidents_in_maintenance, np.ones(len(self.implied), bool))

    def incident(self, row: int) -> Incident:
        """The incident in a row, recorded or implied."""
        recorded = self.record.incidents.events
        return recorded[row] if row < len(recorded) else self.implied[row - len(recorded)]

    @cached_property
    def time_sets(self) -> tuple[Spans, Spans, Spans, Spans]:
        """When incidents ran, alerts fired, both happened, and both happened in agreement."""
        outcome = self.alert_outcome
        counted = (outcome <= AlertOutcome.REPEAT) | (outcome == AlertOutcome.FALSE)
        settled = self.incident_outcome <= IncidentOutcome.MISSED
        incidents = Spans.union(self.incident_start[settled], self.incident_end[settled])
        start = self.alerts.start.copy()
        if self.attribution:  # an early warning's time before its incident is not false time
            early = np.flatnonzero(outcome <= AlertOutcome.REPEAT)
            start[early] = np.maximum(start[early], self.incident_start[self.alert_incident[early]])
        firing = Spans.union(start[counted], self.alert_end[counted])
        detected = self.agreeing.where(counted & (self.alerts.verdict != NOISE), settled).overlap(
            self.alerts.start, self.alert_end, self.incident_start, self.incident_end
        )
        return incidents, firing, firing.intersect(incidents), detected

    @cached_property
    def unjudged_spans(self) -> Spans:
        """When alerts fired that are not known to be right or wrong."""
        unjudged = self.is_unjudged
        return Spans.union(self.alerts.start[unjudged], self.alert_end[unjudged])

    @cached_property
    def last_alert_end(self) -> Ints:
        """For each caught incident, when the last of its matching alerts ended."""
        join = self.agreeing.where(
            self.is_eligible, self.incident_outcome == IncidentOutcome.CAUGHT
        )
        return join.largest_inside(
            self.alerts.start, self.alert_end, self.match_from, self.match_until
        )

    def is_assumed(self, rows: Ints | slice) -> Flags:
        """Whether the rule answers for these incidents by inference alone."""
        assumed = np.zeros(len(self.incident_start), dtype=bool)
        if self.attribution:
            assumed[: self.recorded] = self.attribution.answered_for & ~self.attribution.assigned
        return assumed[rows]


def left_out_alerts(alerts: AlertTable, record: Record, settings: Settings) -> Flags:
    """Flag the alerts that do not count: ignored, before `since`, or in maintenance."""
    left_out = (alerts.verdict == IGNORE) | (alerts.start < (settings.since or 0))
    return np.asarray(
        left_out | record.in_maintenance(alerts.label_sets, alerts.series, alerts.start)
    )


def judge(
    alerts: AlertTable,
    record: Record,
    settings: Settings,
    at: Millis,
    *,
    replayed: bool = False,
    replaces: Sequence[str] = (),
    implied: Sequence[Incident] = (),
    attribution: Attribution | None = None,
) -> Judgement:
    """Give each of one rule's alerts, and each incident, its outcome as of `at`.

    A replayed rule is handed the incidents that its live self `implied`. With an `attribution`,
    inference decides which alerts belong to which incidents, in place of labels and `covers`.
    """
    alerts = alerts.until(at)
    since = settings.since or 0
    recorded = record.incidents

    if attribution is None:
        left_out = left_out_alerts(alerts, record, settings)
    else:
        left_out = (attribution.role == Role.NONE) | (attribution.role == Role.REMINDER)
    noise = alerts.verdict == NOISE
    eligible = ~left_out & ~noise

    start = recorded.start
    given_end = recorded.end
    end = recorded.ends(settings.open_incident_limit)
    is_left_out = (start < since) | record.incidents_in_maintenance
    # An alert labelled real implies an incident, where none is recorded.
    implying = eligible & (alerts.verdict == REAL)
    if attribution is None:
        answered_for = record.responsible([alerts.rule, *replaces], settings.covers)
        agreeing = recorded.index.agreeing(alerts.label_sets, alerts.series, settings.ignore_labels)
        if settings.host_map.slots:
            hosts = logged_hosts(record, settings.ignore_labels)
            agreeing = without_other_hosts(agreeing, alerts, hosts, settings.host_map)
    else:
        answered_for = attribution.answered_for
        agreeing = Join.of_pairs(*attribution.links)
        implying &= attribution.incident == NONE

    if implying.any():
        around = agreeing.where(implying, answered_for & ~is_left_out & (start <= at)).range_around(
            alerts.start, start - settings.lead, end + settings.grace
        )
        unexplained = np.flatnonzero(implying & (around < 0))
        implied = [*implied, *imply(alerts, unexplained, settings, at)]
    if implied:
        extra = SpanTable(implied)
        implied = extra.events
        join = extra.index.agreeing(alerts.label_sets, alerts.series, settings.ignore_labels)
        agreeing = agreeing.extended(join, len(recorded))
        start = np.concatenate((start, extra.start))
        end = np.concatenate((end, extra.end))
        given_end = np.concatenate((given_end, extra.end))
        answered_for = np.concatenate((answered_for, np.ones(len(extra), dtype=bool)))
        is_left_out = np.concatenate((is_left_out, extra.start < since))

    exists = start <= at
    responsible = answered_for & ~is_left_out & exists
    waiting = end > at if replayed else at < start + settings.settle
    is_seen = settings.is_seen(start, end)
    end = np.minimum(end, at)
    match_from = start - settings.lead
    match_until = end + settings.grace

    if attribution:  # inference has checked the times of its links, so any start matches
        match_from[: len(recorded)] = 0
        match_until[: len(recorded)] = at
    possible = agreeing.where(eligible, exists)
    first_alert = possible.first_inside(alerts.start, match_from, match_until)
    matched = first_alert >= 0
    responsible &= matched | is_seen
    caught = responsible & matched
    # For each alert, a matching incident that the rule caught, and one that it is not judged on.
    caught_incident = possible.where(right=caught).range_around(
        alerts.start, match_from, match_until
    )
    other_incident = possible.where(right=matched & ~caught).range_around(
        alerts.start, match_from, match_until
    )
    if attribution:
        other_incident = np.where(
            eligible & (other_incident < 0), attribution.incident, other_incident
        )
    alert_incident = np.where(caught_incident >= 0, caught_incident, other_incident)
    hits, first_caught = np.unique(first_alert[caught], return_index=True)
    alert_incident[hits] = np.flatnonzero(caught)[first_caught]

    # In both tables, a later line overrules an earlier one.
    incident_outcome = np.full(len(start), IncidentOutcome.NOT_RESPONSIBLE, dtype=np.int8)
    incident_outcome[answered_for & exists] = IncidentOutcome.LEFT_OUT
    incident_outcome[responsible] = IncidentOutcome.MISSED
    incident_outcome[responsible & waiting] = IncidentOutcome.PENDING
    incident_outcome[caught] = IncidentOutcome.CAUGHT

    is_false = attribution.false if attribution else assumes_false(record, settings, at, replayed)
    outcome = np.full(len(alerts), AlertOutcome.UNREVIEWED, dtype=np.int8)
    outcome[is_false] = AlertOutcome.FALSE
    outcome[at < alerts.start + (0 if replayed else settings.settle)] = AlertOutcome.PENDING
    outcome[other_incident >= 0] = AlertOutcome.COLLATERAL
    outcome[caught_incident >= 0] = AlertOutcome.REPEAT
    outcome[hits] = AlertOutcome.HIT
    outcome[noise] = AlertOutcome.FALSE
    outcome[left_out] = AlertOutcome.LEFT_OUT

    return Judgement(
        alerts=alerts,
        record=record,
        implied=implied,
        settings=settings,
        at=at,
        replayed=replayed,
        agreeing=agreeing,
        attribution=attribution,
        match_from=match_from,
        match_until=match_until,
        alert_outcome=outcome,
        alert_end=np.minimum(alerts.end, at),
        alert_incident=alert_incident,
        incident_outcome=incident_outcome,
        incident_start=start,
        incident_end=end,
        incident_closed=given_end <= at,
        incident_answered_for=answered_for,
        first_alert=first_alert,
    )


def assumes_false(record: Record, settings: Settings, at: Millis, replayed: bool) -> bool:
    """Whether an alert that matches nothing is a false alarm."""
    has_record = bool(len(record.incidents)) if replayed else _any_recorded(record, at)
    return settings.unmatched == "false_alarm" or (settings.unmatched == "auto" and has_record)


def _any_recorded(record: Record, at: Millis) -> bool:
    return bool(len(record.incidents) and record.incidents.start[0] <= at)

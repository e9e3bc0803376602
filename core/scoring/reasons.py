"""The events behind a rule's counts, each with its outcome and the reason for it."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.labels import Labels, format_labels, names_host
from alertscore.core.record.events import Incident, Verdict
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import Join
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement, Role
from alertscore.core.scoring.tables import IGNORE, NOISE, OPEN, VERDICTS
from alertscore.core.times import HOUR, Millis, describe_duration, format_time

# An alert this close to an incident is worth mentioning as a near miss.
_NEAR = 2 * HOUR
# A false alarm has to be closer still before its reason points to an incident.
_VERY_NEAR = _NEAR // 4
_EARLY_WARNING = "raise `lead` if this rule is an early warning"


class Reasons:
    """Explains the outcomes of one judgement. Each search is made once, when first needed."""

    def __init__(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self._settings = judgement.settings
        self._start = judgement.alerts.start
        self._low = judgement.incident_start - judgement.settings.lead
        self._high = judgement.incident_end + judgement.settings.grace

    def alert(self, row: int) -> str:
        """Why the alert in this row got its outcome."""
        judgement = self.judgement
        incident = int(judgement.alert_incident[row])
        attribution, verdict = judgement.attribution, judgement.alerts.verdict[row]
        is_implied = incident >= judgement.recorded
        if attribution and attribution.role[row] and not is_implied and verdict != NOISE:
            return self._with_outcome(row, attribution.alert_reason(row))
        match AlertOutcome(judgement.alert_outcome[row]):
            case AlertOutcome.HIT:
                return f"first alert for {self._name(incident)}, {self._timing(row, incident)}"
            case AlertOutcome.REPEAT:
                return f"{self._name(incident)} was already caught by an earlier alert"
            case AlertOutcome.COLLATERAL:
                return f"fired during {self._name(incident)}, which this rule is not judged on"
            case AlertOutcome.PENDING:
                wait = self._until_settled(self._start[row])
                return f"matches no incident yet; label it or record one within {wait}"
            case AlertOutcome.UNREVIEWED:
                return "matches no incident and has no verdict; label it real or noise"
            case AlertOutcome.FALSE:
                return "labelled noise" if verdict == NOISE else self._false(row)
            case AlertOutcome.LEFT_OUT:
                return "labelled ignore" if verdict == IGNORE else self._left_out(self._start[row])

    def _with_outcome(self, row: int, reason: str) -> str:
        """Add to an inferred reason what it means for the alert's outcome."""
        match AlertOutcome(self.judgement.alert_outcome[row]):
            case AlertOutcome.REPEAT:
                return f"{reason}; an earlier alert had already caught it"
            case AlertOutcome.COLLATERAL:
                return f"{reason}; this rule is not judged on it"
            case AlertOutcome.PENDING:
                wait = self._until_settled(self._start[row])
                return f"{reason}; an incident can still be recorded for it within {wait}"
        return reason

    def incident(self, row: int) -> str:
        """Why the incident in this row got its outcome."""
        judgement = self.judgement
        match IncidentOutcome(judgement.incident_outcome[row]):
            case IncidentOutcome.CAUGHT if row >= judgement.recorded and not judgement.replayed:
                return "implied by an alert labelled real"
            case IncidentOutcome.CAUGHT:
                return f"the first alert fired {self._timing(int(judgement.first_alert[row]), row)}"
            case IncidentOutcome.PENDING if judgement.replayed:
                return "not caught yet, and it continues past the replayed range"
            case IncidentOutcome.PENDING:
                wait = self._until_settled(judgement.incident_start[row])
                return f"no alert yet; counts as missed in {wait}"
            case IncidentOutcome.MISSED:
                assumed = judgement.attribution and judgement.attribution.miss_reason(row)
                return assumed or self.already_firing(row) or self._near_miss(row)
            case IncidentOutcome.LEFT_OUT:
                if judgement.incident_end[row] < (began := self._settings.history_start):
                    return f"ended before the alerts on record begin, at {format_time(began)}"
                return self._left_out(judgement.incident_start[row])
            case IncidentOutcome.NOT_RESPONSIBLE:
                return "this rule is not judged on it"

    def already_firing(self, incident: int) -> str | None:
        """The reason for a miss where an alert began too early to count; None if none did."""
        if (row := self._already_firing[incident]) < 0:
            return None
        early = describe_duration(self.judgement.incident_start[incident] - self._start[row])
        return f"was already firing {early} before the incident; {_EARLY_WARNING}"

    def _near_miss(self, incident: int) -> str:
        """The reason for a miss, naming any alert that was discounted or came late."""
        judgement = self.judgement
        if judgement.attribution:
            return "no alert of this rule belongs to it"
        if (row := self._discounted[incident]) >= 0:
            why = "is labelled noise" if judgement.alerts.verdict[row] == NOISE else "is left out"
            return f"the alert that fired for it {why}"
        if (row := self._late[incident]) >= 0:
            late = describe_duration(self._start[row] - judgement.incident_end[incident])
            return f"fired {late} after the incident ended; correct its end or raise `grace`"
        return "no alert of this rule fired for it"

    def _false(self, row: int) -> str:
        """The reason for a false alarm, naming any incident that it nearly matched."""
        judgement = self.judgement
        if (incident := self._ran_into[row]) >= 0:
            early = describe_duration(judgement.incident_start[incident] - self._start[row])
            return f"started {early} before {self._name(incident)}; {_EARLY_WARNING}"
        if (incident := self._trailed[row]) >= 0:
            late = describe_duration(self._start[row] - judgement.incident_end[incident])
            return f"started {late} after {self._name(incident)} ended, which is past `grace`"
        if (incident := self._elsewhere[row]) >= 0:
            theirs = judgement.incident(incident).labels
            ours = judgement.alerts.labels(row)
            differing = {
                name: value for name, value in theirs.items() if ours.get(name, value) != value
            } or {name: value for name, value in theirs.items() if names_host(name)}
            return (
                f"fired during {self._name(incident)}, but that is about {format_labels(differing)}"
            )
        advice = "record the incident" if judgement.replayed else "label it real"
        return f"no incident matches; {advice} if something was wrong"

    def _left_out(self, start: int) -> str:
        """Why an event that starts at this time is left out."""
        since = self._settings.since
        if since is not None and start < since:
            return f"started before this rule's record begins, at {format_time(since)}"
        for removed, restored in self._settings.absences:
            if removed <= start < (restored or OPEN):
                return f"started after this rule was removed, at {format_time(removed)}"
        if self._settings.is_unread(ints([start]), ints([OPEN]))[0]:
            return "started at a time for which the alerts were not read"
        return "started during maintenance"

    def _until_settled(self, start: int) -> str:
        return describe_duration(start + self._settings.settle - self.judgement.at)

    def _name(self, row: int) -> str:
        incident = self.judgement.incident(row)
        return f'"{incident.title}"' if incident.title else f"incident {incident.id}"

    def _timing(self, alert: int, incident: int) -> str:
        delay = self._start[alert] - self.judgement.incident_start[incident]
        if delay == 0:
            return "as it began"
        return f"{describe_duration(abs(delay))} {'after' if delay > 0 else 'before'} it began"

    @cached_property
    def _agreeing(self) -> Join:
        return self.judgement.agreeing.where(
            right=self.judgement.incident_start <= self.judgement.at
        )

    @cached_property
    def _counted(self) -> Join:
        return self._agreeing.where(left=self.judgement.is_eligible)

    @cached_property
    def _already_firing(self) -> Ints:
        """For each incident, an alert that was firing when it began."""
        judgement = self.judgement
        return self._counted.flipped().range_around(
            judgement.incident_start, self._start, judgement.alert_end
        )

    @cached_property
    def _discounted(self) -> Ints:
        """For each incident, the first alert that would match it, even if that does not count."""
        return self._agreeing.first_inside(self._start, self._low, self._high)

    @cached_property
    def _late(self) -> Ints:
        """For each incident, the first alert that came a little too late."""
        return self._counted.first_inside(self._start, self._high, self._high + _NEAR)

    @cached_property
    def _ran_into(self) -> Ints:
        """For each alert, an incident that began while it fired or soon after it started."""
        until = np.maximum(self.judgement.alert_end, self._start + self._settings.lead + _VERY_NEAR)
        return self._agreeing.flipped().first_inside(
            self.judgement.incident_start, self._start, until
        )

    @cached_property
    def _trailed(self) -> Ints:
        """For each alert, an incident whose `grace` had just run out."""
        return self._agreeing.range_around(self._start, self._high, self._high + _VERY_NEAR)

    @cached_property
    def _elsewhere(self) -> Ints:
        """For each alert, an incident at the same time, whatever its labels."""
        judgement = self.judgement
        every_name = frozenset(
            name for shape in judgement.alerts.label_sets.by_names for name in shape
        )
        join = judgement.record.incidents.index.agreeing(
            judgement.alerts.label_sets, judgement.alerts.series, every_name
        )
        return join.where(right=judgement.incident_start <= judgement.at).range_around(
            self._start, self._low, self._high
        )


class JudgedAlert(Struct, frozen=True):
    id: str | None  # a replayed alert has none
    labels: Labels
    start: Millis
    end: Millis | None
    verdict: Verdict | None
    outcome: str
    reason: str
    incident: str | None
    role: str | None
    inferred: bool  # whether its role is inferred, as opposed to being the user's word


class JudgedIncident(Struct, frozen=True):
    incident: Incident
    implied: bool
    outcome: str
    reason: str
    inferred: bool = False  # whether it is only inferred that the rule answers for it


class Listing:
    """Lists a rule's judged alerts and incidents lazily, since there can be a million."""

    def __init__(
        self, judgement: Judgement, window: Window, misses: Mapping[int, str] = {}
    ) -> None:
        """`misses` has better reasons for some missed incidents, by row."""
        self.judgement = judgement
        self.window = window
        self._misses = misses
        self._reasons = Reasons(judgement)
        self._assumed = judgement.is_assumed(slice(None))

    def alerts(self) -> Iterator[JudgedAlert]:
        """The alerts that count in the window, oldest first."""
        return map(self.alert, np.flatnonzero(self.counted_alerts()).tolist())

    def counted_alerts(self) -> Flags:
        """Flag the alerts that start in the window, and a live rule's that reach into it."""
        judgement, window = self.judgement, self.window
        starts = judgement.alerts.start
        if judgement.replayed:
            return window.holds(starts)
        return window.holds(starts) | (
            (starts <= window.end) & (judgement.alert_end > window.start)
        )

    def incidents(self) -> Iterator[JudgedIncident]:
        """The incidents in the window that the rule answers for, oldest first.

        A replay also lists those outside its range.
        """
        judgement = self.judgement
        inside = self.window.holds(judgement.incident_start)
        rows = np.flatnonzero(judgement.incident_answered_for & (inside | judgement.replayed))
        for row in rows[np.argsort(judgement.incident_start[rows], kind="stable")].tolist():
            if inside[row]:
                yield self.incident(row)
            else:
                reason = "starts outside the replayed range"
                yield JudgedIncident(
                    judgement.incident(row), row >= judgement.recorded, "outside_range", reason
                )

    def alert(self, row: int) -> JudgedAlert:
        """One alert, by its row in the judgement."""
        judgement = self.judgement
        alerts = judgement.alerts
        incident = int(judgement.alert_incident[row])
        role = Role(judgement.attribution.role[row] if judgement.attribution else Role.NONE)
        outcome = AlertOutcome(judgement.alert_outcome[row]).name.lower()
        reason = self._reasons.alert(row)
        if alerts.start[row] <= self.window.start and not (
            self.window.closed or judgement.replayed
        ):
            reason = f"began before this window, so only its time counts, as {outcome}: {reason}"
            outcome = "outside_range"
        return JudgedAlert(
            role=role.word,
            inferred=bool(
                role and judgement.attribution and not judgement.attribution.by_user[row]
            ),
            id=alerts.id(row),
            labels=alerts.labels(row),
            start=int(alerts.start[row]),
            end=int(alerts.end[row]) if alerts.end[row] <= judgement.at else None,
            verdict=VERDICTS[alerts.verdict[row]],
            outcome=outcome,
            reason=reason,
            incident=judgement.incident(incident).id if incident >= 0 else None,
        )

    def incident(self, row: int) -> JudgedIncident:
        """One incident, by its row in the judgement."""
        judgement = self.judgement
        outcome = IncidentOutcome(judgement.incident_outcome[row]).name.lower()
        reason = self._misses.get(row) or self._reasons.incident(row)
        inferred = bool(self._assumed[row])
        return JudgedIncident(
            judgement.incident(row), row >= judgement.recorded, outcome, reason, inferred
        )

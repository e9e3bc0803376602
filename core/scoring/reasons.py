"""Why each event got its outcome, in words that a person can act on."""

from functools import cached_property

import numpy as np

from alertscore.core.arrays import Ints
from alertscore.core.labels import format_labels
from alertscore.core.scoring.join import Join
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.tables import IGNORE, NOISE, OPEN
from alertscore.core.times import HOUR, describe_duration, format_time

# An alert this close to an incident is worth mentioning as a near miss.
_NEAR = 2 * HOUR
_EARLY_WARNING = "raise `lead` if this rule is an early warning"


class Reasons:
    def __init__(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self._settings = judgement.settings
        self._start = judgement.alerts.start
        self._low = judgement.incident_start - judgement.settings.lead
        self._high = judgement.incident_end + judgement.settings.grace

    def alert(self, row: int) -> str:
        j = self.judgement
        incident = int(j.alert_incident[row])
        inferred = j.attribution and j.attribution.role[row] and incident < j.recorded
        if j.attribution and inferred and j.alerts.verdict[row] != NOISE:
            return self._with_outcome(row, j.attribution.alert_reason(row))
        match AlertOutcome(j.alert_outcome[row]):
            case AlertOutcome.HIT:
                return f"first alert for {self._name(incident)}, {self._timing(row, incident)}"
            case AlertOutcome.REPEAT:
                return f"{self._name(incident)} was already caught by an earlier alert"
            case AlertOutcome.COLLATERAL:
                return f"fired during {self._name(incident)}, which this rule is not judged on"
            case AlertOutcome.PENDING:
                wait = describe_duration(self._start[row] + self._settings.settle - j.at)
                return f"matches no incident yet; label it or record one within {wait}"
            case AlertOutcome.UNREVIEWED:
                return "matches no incident and has no verdict; label it real or noise"
            case AlertOutcome.FALSE:
                return "labelled noise" if j.alerts.verdict[row] == NOISE else self._false(row)
            case AlertOutcome.LEFT_OUT:
                ignored = j.alerts.verdict[row] == IGNORE
                return "labelled ignore" if ignored else self._left_out(self._start[row])

    def _with_outcome(self, row: int, reason: str) -> str:
        j = self.judgement
        match AlertOutcome(j.alert_outcome[row]):
            case AlertOutcome.REPEAT:
                return f"{reason}; an earlier alert had already caught it"
            case AlertOutcome.COLLATERAL:
                return f"{reason}; this rule is not judged on it"
            case AlertOutcome.PENDING:
                wait = describe_duration(self._start[row] + self._settings.settle - j.at)
                return f"{reason}; it waits {wait} more for an incident"
        return reason

    def incident(self, row: int) -> str:
        j = self.judgement
        match IncidentOutcome(j.incident_outcome[row]):
            case IncidentOutcome.CAUGHT if row >= j.recorded and not j.replayed:
                return "implied by an alert labelled real"
            case IncidentOutcome.CAUGHT:
                return f"the first alert fired {self._timing(int(j.first_alert[row]), row)}"
            case IncidentOutcome.PENDING if j.replayed:
                return "not caught yet, and it outlasts the range"
            case IncidentOutcome.PENDING:
                wait = describe_duration(j.incident_start[row] + self._settings.settle - j.at)
                return f"no alert yet; counts as missed in {wait}"
            case IncidentOutcome.MISSED:
                assumed = j.attribution and j.attribution.miss_reason(row)
                return assumed or self.already_firing(row) or self._near_miss(row)
            case IncidentOutcome.LEFT_OUT:
                return self._left_out(j.incident_start[row])
            case IncidentOutcome.NOT_RESPONSIBLE:
                return "this rule is not judged on it"

    def already_firing(self, incident: int) -> str | None:
        if (row := self._already_firing[incident]) < 0:
            return None
        early = describe_duration(self.judgement.incident_start[incident] - self._start[row])
        return f"was already firing {early} before the incident; {_EARLY_WARNING}"

    def _near_miss(self, incident: int) -> str:
        j = self.judgement
        if j.attribution:
            return "no alert of this rule belongs to it"
        if (row := self._discounted[incident]) >= 0:
            why = "is labelled noise" if j.alerts.verdict[row] == NOISE else "is left out"
            return f"the alert that fired for it {why}"
        if (row := self._late[incident]) >= 0:
            late = describe_duration(self._start[row] - j.incident_end[incident])
            return f"fired {late} after the incident ended; correct its end or raise `grace`"
        return "no alert of this rule fired for it"

    def _false(self, row: int) -> str:
        j = self.judgement
        if (incident := self._ran_into[row]) >= 0:
            early = describe_duration(j.incident_start[incident] - self._start[row])
            return f"started {early} before {self._name(incident)}; {_EARLY_WARNING}"
        if (incident := self._trailed[row]) >= 0:
            late = describe_duration(self._start[row] - j.incident_end[incident])
            return f"started {late} after {self._name(incident)} ended, which is past `grace`"
        if (incident := self._elsewhere[row]) >= 0:
            theirs = j.incident(incident).labels
            differing = {n: v for n, v in theirs.items() if j.alerts.labels(row).get(n, v) != v}
            return (
                f"fired during {self._name(incident)}, but that is about {format_labels(differing)}"
            )
        advice = "record the incident" if j.replayed else "label it real"
        return f"no incident matches; {advice} if something was wrong"

    def _left_out(self, start: int) -> str:
        since = self._settings.since
        if since is not None and start < since:
            return f"started before this rule's record begins, at {format_time(since)}"
        for removed, restored in self._settings.absences:
            if removed <= start < (restored or OPEN):
                return f"started after this rule was removed, at {format_time(removed)}"
        return "started during maintenance"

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
        j = self.judgement
        counted = (j.alert_outcome != AlertOutcome.LEFT_OUT) & (j.alerts.verdict != NOISE)
        return self._agreeing.where(left=counted)

    @cached_property
    def _already_firing(self) -> Ints:
        j = self.judgement
        return self._counted.flipped().range_around(j.incident_start, self._start, j.alert_end)

    @cached_property
    def _discounted(self) -> Ints:
        return self._agreeing.first_inside(self._start, self._low, self._high)

    @cached_property
    def _late(self) -> Ints:
        return self._counted.first_inside(self._start, self._high, self._high + _NEAR)

    @cached_property
    def _ran_into(self) -> Ints:
        until = np.maximum(self.judgement.alert_end, self._start + self._settings.lead + _NEAR // 4)
        return self._agreeing.flipped().first_inside(
            self.judgement.incident_start, self._start, until
        )

    @cached_property
    def _trailed(self) -> Ints:
        return self._agreeing.range_around(self._start, self._high, self._high + _NEAR // 4)

    @cached_property
    def _elsewhere(self) -> Ints:
        j = self.judgement
        every_name = frozenset(name for shape in j.alerts.label_sets.by_names for name in shape)
        join = j.record.incidents.index.agreeing(j.alerts.label_sets, j.alerts.series, every_name)
        return join.where(right=j.incident_start <= j.at).range_around(
            self._start, self._low, self._high
        )

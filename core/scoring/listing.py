"""The events behind a rule's counts, each with its outcome and the reason for it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from alertscore.core.arrays import Flags
from alertscore.core.labels import Labels
from alertscore.core.record.events import Incident, Verdict
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.reasons import Reasons
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.tables import VERDICTS
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True)
class JudgedAlert:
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


@dataclass(frozen=True, slots=True)
class JudgedIncident:
    incident: Incident
    implied: bool
    outcome: str
    reason: str
    inferred: bool = False  # whether it is only inferred that the rule answers for it


class Listing:
    """Makes each event when it is asked for, since a rule can have a million."""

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
        rows = np.flatnonzero(judgement.incident_charged & (inside | judgement.replayed))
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
            inferred=bool(role and judgement.attribution and not judgement.attribution.told[row]),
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

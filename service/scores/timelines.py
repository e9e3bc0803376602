"""What every rule did around one incident."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from alertscore.core.attribution.pairs import reach
from alertscore.core.record.events import Incident
from alertscore.core.record.evidence import NearMiss
from alertscore.core.scoring.listing import JudgedAlert, Listing
from alertscore.core.scoring.matching import IncidentOutcome, Judgement
from alertscore.core.scoring.overall import matched_incidents
from alertscore.core.scoring.tables import OPEN
from alertscore.core.scoring.windows import Window
from alertscore.core.times import Millis
from alertscore.service.scores.scorer import Scorer

Status = Literal["caught", "missed", "gap", "uncaught", "pending", "left_out"]


@dataclass(frozen=True, slots=True)
class Involvement:
    """One rule's alerts that have the same role in the incident."""

    rule: str
    role: str  # with inference off, the outcome
    belongs: bool  # or it only coincides
    first: JudgedAlert
    count: int
    end: Millis | None
    spans: tuple[tuple[Millis, Millis], ...]  # some of them, for drawing

    @property
    def catches(self) -> bool:
        return self.belongs and self.role not in ("blast_radius", "aftermath")


@dataclass(frozen=True, slots=True)
class SilentRule:
    """A rule that did not fire, although it answers for the incident or its signal saw it."""

    rule: str
    missed: bool
    inferred: bool
    reason: str
    near: NearMiss | None


@dataclass
class Timeline:
    incident: Incident
    status: Status = "uncaught"  # and nothing says whose fault that is
    searched: bool = False  # whether the metrics were looked at for near misses
    skipped: Sequence[str] = ()
    parts: list[Involvement] = field(default_factory=list)  # in order of start
    silences: list[SilentRule] = field(default_factory=list)


class Timelines:
    """Is shown each rule's judgement in turn, so that they need not all be in memory."""

    def __init__(self, scorer: Scorer, rows: Iterable[int], coincidences: bool = True) -> None:
        events = scorer.inputs.record.incidents.events
        self._scorer, self._coincidences = scorer, coincidences
        self._found = {row: Timeline(events[row]) for row in rows}
        self._wanted = np.zeros(len(events), dtype=bool)
        self._wanted[list(self._found)] = True

    def add(self, judgement: Judgement) -> None:
        rule, listing = judgement.alerts.rule, Listing(judgement, Window(0, judgement.at))
        near, recorded = self._scorer.near_misses.get(rule, {}), judgement.recorded
        missed = judgement.incident_outcome[:recorded] == IncidentOutcome.MISSED
        involved = missed | matched_incidents(judgement) | self._coincidences
        owners = judgement.alert_incident
        involved[[*owners[(owners >= 0) & (owners < recorded)], *near]] = True
        for row in np.flatnonzero(involved & self._wanted).tolist():
            timeline = self._found[row]
            timeline.parts += (parts := self._parts(listing, row))
            if missed[row]:
                judged = listing.incident(row)
                timeline.silences.append(
                    SilentRule(rule, True, judged.inferred, judged.reason, near.get(row))
                )
            elif row in near and not any(part.belongs for part in parts):
                timeline.silences.append(SilentRule(rule, False, True, near[row].reason, near[row]))

    def _parts(self, listing: Listing, row: int) -> list[Involvement]:
        j = listing.judgement
        alerts, belongs = j.alerts, j.alert_incident == row
        if j.attribution:
            belongs[j.attribution.links[0][j.attribution.links[1] == row]] = True
        elif j.first_alert[row] >= 0:
            belongs[j.first_alert[row]] = True
        began, ended = j.incident_start[row] - j.settings.lead, j.incident_end[row]
        during = (alerts.start >= began) & (alerts.start <= ended) & self._coincidences
        rows = np.flatnonzero(belongs | during)
        kinds = (j.attribution.role if j.attribution else j.alert_outcome)[rows] * 2 + belongs[rows]
        parts = []
        for own in (rows[kinds == kind] for kind in np.unique(kinds)):
            first, end = listing.alert(int(own[0])), int(alerts.end[own].max())
            spans = zip(
                alerts.start[own[:100]].tolist(), j.alert_end[own[:100]].tolist(), strict=True
            )
            role, until = first.role or first.outcome, end if end <= j.at else None
            parts.append(
                Involvement(
                    alerts.rule, role, bool(belongs[own[0]]), first, len(own), until, tuple(spans)
                )
            )
        return parts

    def finish(self) -> list[Timeline]:
        scorer, settings = self._scorer, self._scorer.settings()
        for row, timeline in self._found.items():
            incident = timeline.incident
            timeline.parts.sort(key=lambda part: part.first.start)
            evidence = scorer.inputs.incident_evidence.get(incident.id)
            if evidence and evidence.fits(incident):
                timeline.searched, timeline.skipped = evidence.searched, evidence.skipped
            planned = scorer.inputs.record.incidents_in_maintenance[row]
            if planned or incident.start < (settings.since or 0):
                timeline.status = "left_out"
            elif any(part.catches for part in timeline.parts):
                timeline.status = "caught"
            elif scorer.at < incident.start + settings.settle:
                timeline.status = "pending"
            elif any(silence.missed for silence in timeline.silences):
                timeline.status = "missed"
            elif timeline.searched:
                timeline.status = "gap"
        return list(self._found.values())


def timelines_of(
    scorer: Scorer, ids: Sequence[str], coincidences: bool = True
) -> dict[str, Timeline]:
    """By id. An incident that is dismissed, or merged into another, has none."""
    record = scorer.inputs.record
    rows = [record.rows[each] for each in ids if each in record.rows]
    timelines = Timelines(scorer, rows, coincidences)
    start = int(record.incidents.start[rows].min(initial=OPEN))
    end = int(record.incidents.end[rows].max(initial=0))
    for rule in scorer.rule_names() if rows else ():
        alerts, settings = scorer.inputs.alerts_of(rule), scorer.settings(rule)
        margin = reach(settings, scorer.knowledge(rule).hold)
        near = ((alerts.start <= end + margin) & (alerts.end >= start - margin)).any()
        said = settings.covers or rule in record.named or rule in scorer.inputs.answers
        if near or said or rule in scorer.near_misses or not scorer.infers(settings):
            timelines.add(scorer.judge(rule))
    return {timeline.incident.id: timeline for timeline in timelines.finish()}

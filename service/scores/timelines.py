"""What every rule did around one incident, and its text and JSON."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import NONE
from alertscore.core.inference.heuristics import LATE_LOG, LONG_GAP
from alertscore.core.inference.pairs import reach
from alertscore.core.record.events import Incident
from alertscore.core.record.evidence import NearMiss
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import IncidentOutcome, Judgement, Role
from alertscore.core.scoring.overall import matched_incidents
from alertscore.core.scoring.reasons import JudgedAlert, Listing
from alertscore.core.scoring.subjects import OTHER, subjects_of
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import Millis, format_time
from alertscore.core.wording import some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.text import Json
from alertscore.service.scores.scorer import Scorer

TimelineStatus = Literal["caught", "missed", "gap", "uncaught", "pending", "left_out"]

_DRAWN_SPANS = 100

_NAMES_SHOWN = 4


class Involvement(Struct, frozen=True):
    """One rule's alerts that have the same role in the incident."""

    rule: str
    role: str  # with inference off, the outcome
    belongs: bool  # False if they only fired at the same time
    first: JudgedAlert
    count: int
    end: Millis | None
    spans: tuple[tuple[Millis, Millis], ...]  # some of them, for drawing

    @property
    def catches(self) -> bool:
        """Whether these alerts tell of the incident itself, and not of its side effects."""
        return self.belongs and self.role not in ("blast_radius", "aftermath")


class SilentRule(Struct, frozen=True):
    """A rule that did not fire, although it should have, or it was a near miss."""

    rule: str
    missed: bool
    inferred: bool
    reason: str
    near: NearMiss | None


class Timeline(Struct):
    incident: Incident
    status: TimelineStatus = "uncaught"  # nothing fired, and no rule is known to be responsible
    searched: bool = False  # whether the metrics were looked at for near misses
    in_maintenance: bool = False
    knows_alerts: bool = True  # False while the store has no alert and no rule
    is_unread: bool = False  # it owes its status to alerts that were not read
    skipped: Sequence[str] = ()
    parts: list[Involvement] = []  # in order of start
    silences: list[SilentRule] = []
    # Unusual alerts on its subject that just miss its times, each as its start and its rule.
    nearby: list[tuple[Millis, str]] = []


class Timelines:
    """Builds the timelines of some incidents from each rule's judgement in turn.

    So the judgements need not all be in memory.
    """

    def __init__(self, scorer: Scorer, rows: Iterable[int], coincidences: bool = True) -> None:
        events = scorer.inputs.record.incidents.events
        self._scorer = scorer
        self._coincidences = coincidences
        self._by_row = {row: Timeline(events[row]) for row in rows}
        self._wanted = np.zeros(len(events), dtype=bool)
        self._wanted[list(self._by_row)] = True

    def add(self, judgement: Judgement) -> None:
        """Add what one rule did, or failed to do, to each timeline."""
        self._add_nearby(judgement)
        rule = judgement.alerts.rule
        listing = Listing(judgement, Window(0, judgement.at))
        near = self._scorer.inference.near_misses.get(rule, {})
        recorded = judgement.recorded
        missed = judgement.incident_outcome[:recorded] == IncidentOutcome.MISSED
        involved = missed | matched_incidents(judgement) | self._coincidences
        owners = judgement.alert_incident
        involved[[*owners[(owners >= 0) & (owners < recorded)], *near]] = True
        for row in np.flatnonzero(involved & self._wanted).tolist():
            timeline = self._by_row[row]
            parts = self._parts(listing, row)
            timeline.parts += parts
            if missed[row]:
                judged = listing.incident(row)
                timeline.silences.append(
                    SilentRule(
                        rule,
                        missed=True,
                        inferred=judged.inferred,
                        reason=judged.reason,
                        near=near.get(row),
                    )
                )
            elif row in near and not any(part.belongs for part in parts):
                timeline.silences.append(
                    SilentRule(
                        rule, missed=False, inferred=True, reason=near[row].reason, near=near[row]
                    )
                )

    def _add_nearby(self, judgement: Judgement) -> None:
        """Note the unusual alerts that an incident would explain if its times were a little off."""
        if judgement.attribution is None:
            return
        alerts, record = judgement.alerts, judgement.record
        unusual = np.isin(judgement.attribution.role, (Role.QUESTION, Role.AFTERMATH))
        label_map = self._scorer.inference.context.label_map
        subjects = subjects_of(record, label_map, judgement.settings.ignore_labels)
        wanted = np.flatnonzero(self._wanted)
        began, ended = record.incidents.start[wanted], judgement.incident_end[wanted]
        for alert in np.flatnonzero(unusual).tolist():
            start, end = int(alerts.start[alert]), int(judgement.alert_end[alert])
            is_near = (start <= ended + LATE_LOG) & (end >= began - LATE_LOG)
            own = judgement.alert_incident[alert]  # an aftermath already has its incident
            for row in wanted[is_near & (start >= began - LONG_GAP)].tolist():
                relation = subjects.relations(alerts.labels(alert))[subjects.classes[row]]
                if own in (NONE, row) and relation != OTHER:
                    self._by_row[row].nearby.append((start, alerts.rule))

    def _parts(self, listing: Listing, row: int) -> list[Involvement]:
        """A rule's alerts around one incident, grouped by role and by whether they belong to it."""
        judgement = listing.judgement
        alerts = judgement.alerts
        belongs = judgement.alert_incident == row
        if judgement.attribution:
            linked_alerts, linked_incidents = judgement.attribution.links
            belongs[linked_alerts[linked_incidents == row]] = True
        elif judgement.first_alert[row] >= 0:
            belongs[judgement.first_alert[row]] = True
        shown = belongs
        if self._coincidences:
            began = judgement.incident_start[row] - judgement.settings.lead
            during = (alerts.start >= began) & (alerts.start <= judgement.incident_end[row])
            shown = belongs | during
        rows = np.flatnonzero(shown)
        roles = judgement.attribution.role if judgement.attribution else judgement.alert_outcome
        groups = roles[rows] * 2 + belongs[rows]  # one number for each pair of the two

        parts = []
        for group in sorted(set(groups.tolist())):
            members = rows[groups == group]
            first = listing.alert(int(members[0]))
            end = int(alerts.end[members].max())
            drawn = members[:_DRAWN_SPANS]
            spans = zip(
                alerts.start[drawn].tolist(), judgement.alert_end[drawn].tolist(), strict=True
            )
            parts.append(
                Involvement(
                    rule=alerts.rule,
                    role=first.role or first.outcome,
                    belongs=bool(belongs[members[0]]),
                    first=first,
                    count=len(members),
                    end=end if end <= judgement.at else None,
                    spans=tuple(spans),
                )
            )
        return parts

    def finish(self) -> list[Timeline]:
        """Give each timeline its status, once every rule has been added, and return them."""
        scorer = self._scorer
        settings = self._scorer.settings()
        incidents = scorer.inputs.record.incidents
        starts, ends = incidents.start, incidents.ends(settings.open_incident_limit)
        was_not_read = settings.is_unread(starts, ends)
        was_partly_read = settings.is_unread(starts, ends, partly=True)
        for row, timeline in self._by_row.items():
            incident = timeline.incident
            timeline.knows_alerts = bool(scorer.inputs.alerts or scorer.inputs.rules)
            timeline.parts.sort(key=lambda part: part.first.start)
            evidence = scorer.inputs.incident_evidence.get(incident.id)
            if evidence and evidence.fits(incident):
                timeline.searched = evidence.searched
                timeline.skipped = evidence.skipped
            timeline.in_maintenance = bool(scorer.inputs.record.incidents_in_maintenance[row])
            if timeline.in_maintenance or incident.start < (settings.since or 0):
                timeline.status = "left_out"
            elif any(part.catches for part in timeline.parts):
                timeline.status = "caught"
            elif was_not_read[row]:
                timeline.status = "left_out"
                timeline.is_unread = bool(ends[row] >= settings.history_start)
            elif scorer.known_until < incident.start + settings.settle:
                timeline.status, timeline.is_unread = "pending", scorer.unread_since is not None
            elif any(silence.missed for silence in timeline.silences):
                timeline.status = "missed"
            elif was_partly_read[row]:
                timeline.is_unread = True
            elif timeline.searched:
                timeline.status = "gap"
        return list(self._by_row.values())


def timelines_of(
    scorer: Scorer, ids: Sequence[str], coincidences: bool = True
) -> dict[str, Timeline]:
    """The timelines of these incidents, by id. One that is dismissed or merged away has none."""
    record = scorer.inputs.record
    rows = [record.rows[incident_id] for incident_id in ids if incident_id in record.rows]
    if not rows:
        return {}
    timelines = Timelines(scorer, rows, coincidences)
    start = int(record.incidents.start[rows].min(initial=OPEN))
    end = int(record.incidents.end[rows].max(initial=0))
    for rule in scorer.rule_names():
        alerts = scorer.inputs.alerts_of(rule)
        settings = scorer.settings(rule)
        margin = max(reach(settings, scorer.rule_context(rule).longest_hold), LATE_LOG)
        near = ((alerts.start <= end + margin) & (alerts.end >= start - margin)).any()
        is_assigned = settings.covers or rule in record.named or rule in scorer.inputs.answers
        if near or is_assigned or scorer.inference.may_have_missed(rule):
            timelines.add(scorer.judge(rule))
    return {timeline.incident.id: timeline for timeline in timelines.finish()}


def timeline_json(timeline: Timeline) -> Json:
    """What fired around an incident, and what stayed silent, as JSON."""
    incident = timeline.incident
    return {
        "id": incident.id,
        "title": incident.title,
        "labels": incident.labels,
        "start": format_time(incident.start),
        "end": format_time(incident.end),
        "status": timeline.status,
        "summary": story(timeline),
        "searched": timeline.searched,
        "not_searched": timeline.skipped,
        "fired": [
            {
                "rule": part.rule,
                "role": part.role,
                "belongs": part.belongs,
                "inferred": part.first.inferred,
                "reason": part.first.reason,
                "alerts": part.count,
                "first_alert": part.first.id,
                "start": format_time(part.first.start),
                "end": format_time(part.end),
            }
            for part in timeline.parts
        ],
        "silent": [_silent_json(silent) for silent in timeline.silences],
    }


def _silent_json(silent: SilentRule) -> Json:
    data: Json = {
        "rule": silent.rule,
        "missed": silent.missed,
        "inferred": silent.inferred,
        "reason": silent.reason,
    }
    if near := silent.near:
        data |= {"labels": near.labels, "threshold": near.threshold, "values": near.values}
    return data


def delay(part: Involvement, incident: Incident) -> str:
    """When a rule first fired, relative to the incident's start, in words."""
    after = part.first.start - incident.start
    return f"{f.length(abs(after))} {'after' if after > 0 else 'before'}" if after else "at once"


def story(timeline: Timeline) -> str:
    """One line on which rules warned of an incident, caught it and missed it."""
    firsts = {part.rule: part for part in reversed(timeline.parts) if part.catches}
    ordered = sorted(firsts.values(), key=lambda part: part.first.start)
    timed = [(part.role, f"{part.rule} ({delay(part, timeline.incident)})") for part in ordered]
    groups = {
        "warned by": [text for role, text in timed if role == "early_warning"],
        "caught by": [text for role, text in timed if role != "early_warning"],
        "missed by": [
            f"{silent.rule} (assumed)" if silent.inferred else silent.rule
            for silent in timeline.silences
            if silent.missed
        ],
        "nearly fired:": [silent.rule for silent in timeline.silences if not silent.missed],
        "also set off": list(
            dict.fromkeys(
                part.rule for part in timeline.parts if part.belongs and part.rule not in firsts
            )
        ),
    }
    near = timeline.silences or timeline.nearby or groups["also set off"]
    none_came_near = "" if near or timeline.skipped else ", and none came near"
    why_left_out = "in maintenance" if timeline.in_maintenance else "before the scored history"
    opening = {
        "gap": f"a gap: no rule caught it{none_came_near}",
        "uncaught": "nothing caught it" if timeline.knows_alerts else "no alerts are on record",
        "pending": "no alert yet",
        "left_out": f"left out: it began {why_left_out}",
    }
    if timeline.is_unread:
        opening["uncaught"] = "no catch is known, but some rules' alerts were not read"
        opening["pending"] = "its alerts have not been read"
        opening["left_out"] = "left out: its alerts were not read"
    clauses = [opening[timeline.status]] if timeline.status in opening else []
    clauses += [f"{lead} {some(names, _NAMES_SHOWN)}" for lead, names in groups.items() if names]
    return "; ".join(filter(None, [*clauses, doubt_about_times(timeline)]))


def doubt_about_times(timeline: Timeline) -> str | None:
    """A clause on the alert that an uncaught incident just misses, or None if there is none."""
    if not timeline.nearby or timeline.status in ("caught", "left_out"):
        return None
    began = timeline.incident.start
    start, rule = min(timeline.nearby, key=lambda alert: abs(alert[0] - began))
    when = f"{f.length(abs(start - began))} {'after' if start > began else 'before'} its start"
    return f"check its times, since {rule} fired {when}"

"""An incident's timeline, as JSON and in a sentence."""

from alertscore.core.record.events import Incident
from alertscore.core.times import format_time
from alertscore.core.wording import some
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.scores.timelines import Involvement, Timeline


def timeline_json(timeline: Timeline) -> Json:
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
        "silent": [
            {"rule": s.rule, "missed": s.missed, "inferred": s.inferred, "reason": s.reason}
            | (
                {"labels": s.near.labels, "threshold": s.near.threshold, "values": s.near.values}
                if s.near
                else {}
            )
            for s in timeline.silences
        ],
    }


def delay(part: Involvement, incident: Incident) -> str:
    after = part.first.start - incident.start
    return f"{f.length(abs(after))} {'after' if after > 0 else 'before'}" if after else "at once"


def story(timeline: Timeline) -> str:
    firsts = {part.rule: part for part in reversed(timeline.parts) if part.catches}
    ordered = sorted(firsts.values(), key=lambda part: part.first.start)
    timed = [(part.role, f"{part.rule} ({delay(part, timeline.incident)})") for part in ordered]
    groups = {
        "warned by": [text for role, text in timed if role == "early_warning"],
        "caught by": [text for role, text in timed if role != "early_warning"],
        "missed by": [s.rule + " (assumed)" * s.inferred for s in timeline.silences if s.missed],
        "nearly fired:": [s.rule for s in timeline.silences if not s.missed],
        "also set off": list(
            {p.rule: None for p in timeline.parts if p.belongs and p.rule not in firsts}
        ),
    }
    opening = {
        "gap": "a gap: no rule fired, and none came near",
        "uncaught": "nothing caught it",
        "pending": "no alert yet",
        "left_out": "left out: in maintenance, or before the alerts on record",
    }
    parts = [f"{lead} {some(names, 4)}" for lead, names in groups.items() if names]
    return "; ".join([*filter(None, [opening.get(timeline.status)]), *parts])

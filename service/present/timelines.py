"""An incident's timeline, as JSON and in a sentence."""

from alertscore.core.record.events import Incident
from alertscore.core.times import format_time
from alertscore.core.wording import some
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.scores.timelines import Involvement, SilentRule, Timeline

_NAMES_SHOWN = 4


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
    opening = {
        "gap": "a gap: no rule fired" + ("" if timeline.silences else ", and none came near"),
        "uncaught": "nothing caught it" if timeline.knows_alerts else "no alerts are on record",
        "pending": "no alert yet",
        "left_out": "left out: in maintenance, or before the alerts on record",
    }
    clauses = [opening[timeline.status]] if timeline.status in opening else []
    clauses += [f"{lead} {some(names, _NAMES_SHOWN)}" for lead, names in groups.items() if names]
    return "; ".join(clauses)

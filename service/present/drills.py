"""Drills, as text and as JSON. Wherever they appear, they are called simulated."""

import shlex
from collections.abc import Collection, Iterator

from alertscore.core.drills.past import PAST_LABELS
from alertscore.core.drills.results import Cause, Drilled, DrillResult, Hole, Hours, LostDrill
from alertscore.core.labels import Labels
from alertscore.core.times import DAY, seconds, to_datetime
from alertscore.core.wording import counted, some
from alertscore.service.formats.text import Json
from alertscore.service.present import figures as f
from alertscore.service.present.blocks import Block, Heading, Table, Text
from alertscore.service.present.report_json import span_json

_HOLES_SHOWN = 12
_REASONS: dict[Cause, str] = {
    "unread": "no rule reads it",
    "selector": "it is left out by the selector of {}",
    "vanished": "the rules need the very series that vanish",
    "threshold": "it does not meet the condition of {}",
    "already_firing": "an alert of {} is firing for it already",
    "hours": "those hours are left out by {}",
    "muted": "the route is muted for {}",
    "inhibited": "another alert inhibits {}",
    "unrouted": "the routes lead to nobody for {}",
    "too_brief": "an alert of {} is over before a message goes out",
    "too_late": "no message about {} goes out within an hour",
}


def drills_json(drilled: Drilled, rejected: Collection[str] = ()) -> Json:
    holes = drilled.holes(rejected)
    return {
        "simulated": True,
        "headline": headline(drilled),
        "calm": span_json(*drilled.calm),
        "total": len(drilled.results),
        "noticed": drilled.noticed,
        "told": drilled.told,
        "holes": [hole_json(hole) for hole in holes],
        "rejected": [hole_json(hole) for hole in drilled.holes() if hole.id in rejected],
        "drills": [result_json(each) for each in (*drilled.results, *drilled.at_other_hours)],
        "notes": list(_notes(drilled)),
    }


def result_json(result: DrillResult) -> Json:
    return {
        "failure": result.drill.failure,
        "subject": result.drill.subject,
        "stands_for": result.drill.stands_for,
        "hours": result.hours and _hours(result.hours),
        "outcome": _outcome(result),
        "rules": result.rules,
        "after_seconds": None if result.after is None else round(seconds(result.after)),
        "receivers": result.receivers,
        "cause": result.cause,
        "reason": _reason(result.cause, result.concerned) if result.cause else None,
        "hole": result.hole_id if result.cause else None,
        "blind": result.blind,
        "unjudged": result.unjudged,
    }


def hole_json(hole: Hole) -> Json:
    return {
        "id": hole.id,
        "failure": hole.first.drill.failure,
        "cause": hole.first.cause,
        "summary": consequence(hole),
        "reason": _reason(hole.first.cause, hole.concerned),
        "subjects": [result.drill.subject for result in hole.results],
        "where": _subjects(hole),
        "blind": hole.blind,
    }


def _outcome(result: DrillResult) -> str:
    if result.is_unknown:
        return "unknown"
    if result.cause:
        return "untold" if result.is_noticed else "unnoticed"
    if result.is_slow:
        return "slow"
    return "told" if result.receivers else "noticed"


def headline(drilled: Drilled) -> str:
    total = counted(len(drilled.results), "simulated failure")
    text = f"Of {total}, {drilled.noticed} would be noticed"
    if drilled.told is not None:
        text += f" and {drilled.told} told to someone"
    if unknown := sum(result.is_unknown for result in drilled.results):
        text += f"; {unknown} could not be judged"
    return text + "."


def drill_blocks(drilled: Drilled, rejected: Collection[str], detail: bool) -> list[Block]:
    holes = drilled.holes(rejected)
    blocks: list[Block] = [Heading(headline(drilled))]
    shown = holes if detail else holes[:_HOLES_SHOWN]
    for number, hole in enumerate(shown, 1):
        reason = _reason(hole.first.cause, hole.concerned)
        blocks.append(Text(f"{number}. {consequence(hole)}", strong=True))
        blocks.append(Text(f"   Where: {_subjects(hole)}. Why: {reason}. [{hole.id}]"))
    if len(holes) > len(shown):
        more = counted(len(holes) - len(shown), "more hole")
        blocks.append(Text(f"And {more}; --failure NAME or --format json lists them."))
    if not holes:
        blocks.append(Text("No hole is open."))
    slow = [result for result in drilled.results if result.is_slow]
    if detail or slow:
        blocks.append(Heading("Every drill" if detail else "Noticed, but slowly"))
        listed = [*drilled.results, *drilled.at_other_hours] if detail else slow
        blocks.append(_table(listed))
    blocks.append(Heading("About these drills"))
    start, end = drilled.calm
    blocks.append(
        Text(
            f"Each breaks one thing in a copy of your samples from {f.minute(start)} to "
            f"{f.minute(end)} UTC. Nothing real was broken or sent."
        )
    )
    if meant := len(drilled.holes()) - len(holes):
        blocks.append(Text(f"Not listed: {counted(meant, 'hole')} that you rejected."))
    blocks += [Text(f"Note: {note}.", marked=True) for note in _notes(drilled)]
    if holes:
        command = f"alertscore reject {shlex.quote(holes[0].id)}"
        advice = f"`alertscore advise` drafts rules for holes. If one is meant: `{command}`"
        blocks.append(Text(advice, marked=True))
    return blocks


def _table(results: list[DrillResult]) -> Table:
    rows = [
        [
            result.drill.title if "incident" in result.drill.subject else result.drill.failure,
            _subject(result.drill.subject) + (f", {_hours(result.hours)}" if result.hours else ""),
            _outcome(result),
            some(result.rules, 3) or f.DASH,
            f.length(result.after),
            some(result.receivers or []) or f.DASH,
        ]
        for result in results
    ]
    return Table(["Failure", "Subject", "Outcome", "Fires", "After", "Told"], rows)


def lost_drill_json(lost: LostDrill) -> Json:
    return result_json(lost.after) | {"rules_before": lost.before.rules, "loss": _loss(lost)}


def lost_drill_table(lost: Collection[LostDrill]) -> Table:
    rows = [
        [
            each.after.drill.title,
            _subject(each.after.drill.subject),
            some(each.before.rules, 3),
            _loss(each),
        ]
        for each in lost
    ]
    return Table(["Simulated failure", "Subject", "Was noticed by", "Now"], rows)


def _loss(lost: LostDrill) -> str:
    after = lost.after
    if lost.weakness == "lower_severity":
        return f"only at a lower severity, by {some(after.rules, 3)}"
    if lost.weakness == "fewer_receivers":
        return f"only reaches {some(after.receivers or ())}"
    if lost.delay:
        return f"noticed {f.length(lost.delay)} later"
    return _outcome(after) + (f", {_hours(after.hours)}" if after.hours else "")


def consequence(hole: Hole) -> str:
    first = hole.first
    when = f" {_hours(first.hours)}" if first.hours else ""
    outcome = "nobody is told" if first.is_noticed else "nothing fires"
    if first.hours:
        outcome += " until that time is over"
    if hole.blind and not first.is_noticed:
        verb = "goes" if len(hole.blind) == 1 else "go"
        outcome += f", and {some(hole.blind, 2)} {verb} blind"
    return f"If {first.drill.title}{when}, {outcome}."


def _reason(cause: Cause | None, concerned: Collection[str]) -> str:
    return _REASONS[cause].format(some(list(concerned), 2)) if cause else ""


def _subjects(hole: Hole) -> str:
    listed = some([_subject(result.drill.subject) for result in hole.results], 4)
    is_sample = hole.subjects > len(hole.results)
    return f"{listed}, standing for {hole.subjects} alike" if is_sample else listed


def _subject(subject: Labels) -> str:
    """The values that tell one subject from another. The job is one only if it stands alone."""
    telling = [value for name, value in subject.items() if name not in ("job", *PAST_LABELS)]
    return " ".join(telling or subject.values()) or "everything"


def _hours(hours: Hours) -> str:
    start, end = to_datetime(hours.start), to_datetime(hours.end)
    if hours.end - hours.start >= DAY:
        return f"between {start:%A %H:%M} and {end:%A %H:%M} UTC"
    day = "" if hours.is_daily else f"on a {start:%A} "
    return f"{day}between {start:%H:%M} and {end:%H:%M} UTC"


def _notes(drilled: Drilled) -> Iterator[str]:
    if drilled.told is None:
        yield "who would be told is not known; pass `--alertmanager FILE|URL`"
    by_reason: dict[str, list[str]] = {}
    for name, reason in drilled.unjudged:
        by_reason.setdefault(reason, []).append(name)
    for name in drilled.without_subjects:
        yield f"{name} was not drilled, since its `subjects` has no result"
    for reason, names in by_reason.items():
        yield f"{some(names, 3)} could not be drilled: {reason}"

"""The result of one drill, and the drills that a change loses, as text and as JSON."""

from collections.abc import Collection, Sequence

from alertscore.core.drills.holes import Hole
from alertscore.core.drills.past import PAST_LABELS
from alertscore.core.drills.results import Cause, DrillResult, Hours
from alertscore.core.gate.lost_drills import LostDrill
from alertscore.core.labels import Labels
from alertscore.core.times import DAY, WEEK, seconds, to_datetime
from alertscore.core.wording import some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Table
from alertscore.service.formats.text import Json

_REASONS: dict[Cause, str] = {
    "unread": "no rule reads the affected series",
    "selector": "it is left out by the selector of {}",
    "vanished": "the rules depend on the series that disappear",
    "threshold": "it does not meet the condition of {}",
    "already_firing": "an alert of {} is firing for it already",
    "rule_fails": "Prometheus then fails to evaluate {}, because of duplicate series",
    "invisible": "the exporter does not show it",
    "no_heartbeat": "that stops all alerting, and no heartbeat reaches anyone",
    "hours": "those hours are left out by {}",
    "muted": "the route is muted for {}",
    "inhibited": "another alert inhibits {}",
    "dropped": "Prometheus's alert_relabel_configs drop {}",
    "unrouted": "the routes lead to nobody for {}",
    "too_brief": "an alert of {} is over before a message goes out",
    "too_late": "no message about {} goes out within an hour",
}


def drill_json(result: DrillResult, holes: Sequence[Hole] = ()) -> Json:
    """One drill's result. It names the hole that it is part of, if that is among `holes`."""
    holes = holes if result.cause else ()
    return {
        "failure": result.drill.failure,
        "title": result.drill.title,
        "subject": result.drill.subject,
        "where": subject_text(result.drill.subject),
        "stands_for": result.drill.stands_for,
        "hours": result.hours and hours_text(result.hours),
        "outcome": outcome_word(result),
        "rules": result.rules,
        "after_seconds": None if result.after is None else round(seconds(result.after)),
        "receivers": result.receivers,
        "cause": result.cause,
        "reason": cause_text(result.cause, result.concerned) if result.cause else None,
        "caveat": result.drill.caveat or None,
        "hole": next((h.id for h in holes if any(each is result for each in h.results)), None),
        "blind": result.blind,
        "unjudged": result.unjudged_rules,
    }


def outcome_word(result: DrillResult) -> str:
    """The one word for what came of a drill."""
    if result.is_unknown:
        return "unknown"
    if result.cause:
        return "untold" if result.is_noticed else "unnoticed"
    if result.is_slow:
        return "slow"
    return "told" if result.receivers else "noticed"


def lost_drill_json(lost: LostDrill) -> Json:
    return drill_json(lost.after) | {"rules_before": lost.before.rules, "loss": _loss(lost)}


def lost_drill_table(lost: Collection[LostDrill]) -> Table:
    """Tabulate the drills that a change loses, showing each rule's own breach only once."""
    shown: dict[object, LostDrill] = {}
    for each in lost:
        drill = each.before.drill
        shown.setdefault(drill.breach_of or drill, each)
    rows = [
        [
            each.after.drill.title,
            subject_text(each.after.drill.subject),
            some(each.before.rules, 3),
            _loss(each),
        ]
        for each in shown.values()
    ]
    return Table(["Simulated failure", "Subject", "Was noticed by", "Now"], rows)


def _loss(lost: LostDrill) -> str:
    after = lost.after
    if lost.weakness == "lower_severity":
        return f"only at a lower severity, by {some(after.rules, 3)}"
    if lost.weakness == "fewer_subjects":
        lost_on = [each for each in after.silent_on if each not in lost.before.silent_on]
        return f"unnoticed on {some(list(map(subject_text, lost_on)), 3)}"
    if lost.weakness == "fewer_receivers":
        return f"only reaches {some(after.receivers or ())}"
    if after.hours:
        what = f"only {some(after.rules, 3)}" if after.rules and not after.cause else "unnoticed"
        return f"{'untold' if after.cause == 'muted' else what}, {hours_text(after.hours)}"
    if lost.delay:
        return f"noticed {f.length(lost.delay)} later"
    if after.cause == "rule_fails":
        return f"unnoticed; {cause_text(after.cause, after.concerned)}"
    return outcome_word(after)


def cause_text(cause: Cause | None, concerned: Collection[str]) -> str:
    return _REASONS[cause].format(some(list(concerned), 2)) if cause else ""


def subject_text(subject: Labels) -> str:
    """Name a drill's subject by its label values. The job is used only if there is no other."""
    values = [value for name, value in subject.items() if name not in ("job", *PAST_LABELS)]
    return " ".join(values or subject.values()) or "all"


def hours_text(hours: Hours) -> str:
    start, end = to_datetime(hours.start), to_datetime(hours.end)
    if hours.period > WEEK:
        return f"on dates such as {start:%B} {start.day} to {end:%B} {end.day}"
    if hours.length >= DAY:
        return f"between {start:%A %H:%M} and {end:%A %H:%M} UTC"
    day = "" if hours.period == DAY else f"on a {start:%A} "
    return f"{day}between {start:%H:%M} and {end:%H:%M} UTC"

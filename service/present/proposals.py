"""One proposal in words."""

from collections.abc import Iterator

from alertscore.core.advice.exclusions import Exclusion, Hours
from alertscore.core.promql.editing import on_one_line
from alertscore.core.promql.selector import format_matchers
from alertscore.core.promql.threshold import format_number, main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import Finding
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, format_duration
from alertscore.core.wording import counted, some
from alertscore.service.advice.results import (
    Basis,
    Closing,
    Doubt,
    Drafted,
    Excluded,
    Hidden,
    Mended,
    Proposal,
    Quieter,
    Regressed,
    Sharpened,
    Steadied,
)
from alertscore.service.formats.routing_edits import Mute
from alertscore.service.present import figures as f

_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_DOUBTS: dict[Doubt, str] = {
    "yours_to_decide": "that is yours to decide",
    "not_scraped": "nothing named {} is scraped",
    "guess": "it is only a guess by spelling, and may be another thing",
    "fires_often": "that is too often or too long; see to its threshold first",
    "chance": "among so many rules, chance could explain that",
    "one_incident": "one incident is too little to call the rule blind",
    "coincidence": "that may be a coincidence; see `alertscore explain`",
    "already_narrowed": "it has exclusions that were fitted to its present threshold",
    "hides_short_outages": "a longer `for` alone would also hide a short, severe outage",
    "unseen_incident": 'it may be what caught "{}", which can no longer be replayed',
    "inseparable": (
        "its noise is no habit, or cannot be told in time from firings that must be kept; "
        "route it to a quieter receiver"
    ),
    "no_sharper_rule": "no threshold or `for` catches its misses and stays quiet otherwise",
    "gaps_too_long": "its gaps are too long for `keep_firing_for` to bridge",
    "reads_own_alerts": "it reads its own ALERTS, so a changed version cannot be replayed",
    "in_grafana": "its query can only be mended in Grafana",
    "failed_check": "replayed with the other changes, it lost or delayed {}, or added noise",
    "loses_drill": "in a drill, it would no longer tell you, or not as soon, if {}",
    "other": "{}",
}


def summary(proposal: Proposal) -> str:
    """What it does to the rule, in a few words."""
    if not proposal.is_change:
        return "no change found"
    for basis in proposal.basis:
        if isinstance(basis, Mute):
            days = f"on {basis.weekdays[0].capitalize()}s" if basis.weekdays else "daily"
            return f"mute it {days} from {' to '.join(basis.hours)}, {basis.interval.location}"
        if isinstance(basis, Quieter):
            return f"lower its severity to {basis.severity}"
        if isinstance(basis, Hidden):
            return f"set `{basis.key}.enabled: false`"
    if not proposal.new:
        return "delete it"
    if not proposal.old:
        return f"add `{on_one_line(proposal.new[0].expr)}`"
    exclusions = [
        e for part in proposal.basis if isinstance(part, Excluded) for e in part.exclusions
    ]
    parts: list[str] = []
    for old, new in zip(proposal.old, proposal.new, strict=True):
        if old.expr.strip() != new.expr.strip():
            parts.append(_left_out(exclusions) if exclusions else _new_expression(old, new))
        parts += _new_durations(old, new)
    return ", ".join(dict.fromkeys(parts))


def remarks(proposal: Proposal) -> list[str]:
    return list(dict.fromkeys(text for basis in proposal.basis for text in _remarks(basis)))


def caveat(proposal: Proposal) -> str | None:
    if proposal.caveat is None:
        return None
    doubt, detail = proposal.caveat.doubt, proposal.caveat.detail
    if doubt == "failed_check":
        detail = f'"{detail}"' if detail else "a firing"
    return _DOUBTS[doubt].format(detail)


def _left_out(exclusions: list[Exclusion]) -> str:
    if any(not exclusion.matchers for exclusion in exclusions):
        return "ignore its usual routine" if exclusions[0].hours else "ignore its usual bursts"
    names = list(dict.fromkeys(f"`{format_matchers(e.matchers)}`" for e in exclusions))
    if all(exclusion.length is None for exclusion in exclusions):
        return f"leave out {some(names, 3)}"
    habit = "routine" if all(exclusion.hours for exclusion in exclusions) else "usual bursts"
    return f"ignore the {habit} of {some(names, 3)}"


def _new_expression(old: Rule, new: Rule) -> str:
    before, after = main_threshold(old.expr), main_threshold(new.expr)
    if before and after and before.with_value(after.value) == new.expr:
        return f"threshold {format_number(before.value)} → {format_number(after.value)}"
    return f"`{on_one_line(new.expr)}`"


def _new_durations(old: Rule, new: Rule) -> Iterator[str]:
    if old.hold != new.hold:
        yield f"`for` {format_duration(old.hold)} → {format_duration(new.hold)}"
    if old.keep_firing_for != new.keep_firing_for:
        was, now = format_duration(old.keep_firing_for), format_duration(new.keep_firing_for)
        yield f"`keep_firing_for` {was} → {now}"


def _remarks(basis: Basis) -> list[str]:
    match basis:
        case Regressed():
            names = some([f'"{incident.name}"' for incident in basis.lost], 2)
            return [
                f"This takes back the change of {f.minute(basis.at)} UTC, noise and all: the "
                f"version before it would have caught {names}."
            ]
        case Mute():
            return [
                f"The rule stays as it is. You would hear of `{format_matchers(basis.matchers)}` "
                "in that time only if it lasts beyond it."
            ]
        case Quieter():
            moves = (f"{name} {n:+}" for name, n in sorted(basis.messages.items()) if n)
            return [f"No change to its condition is safe. Messages: {', '.join(moves)}."]
        case Hidden():
            return ["The cluster does not expose this component, so the alert never resolves."]
        case Closing():
            blind = f", which blinds {some(basis.blind, 2)}" if basis.blind else ""
            return [
                f"Today nothing fires if {some(basis.failures, 3)}{blind}. This passes "
                f"{counted(basis.drills, 'drill')} of that, and would have fired "
                f"{counted(basis.firings, 'time')} in {f.length(basis.observed)}."
            ]
        case Excluded():
            outages = (_unwatched(exclusion, basis) for exclusion in basis.exclusions)
            return [f"You would no longer hear of: {'; '.join(outages)}."]
        case Steadied(alerts=(before, after)):
            return [
                f"It raises {counted(after, 'alert')} instead of {before}, and resolves that much "
                "later. This needs Prometheus 2.42."
            ]
        case Sharpened():
            return [
                f"Fitted to {counted(basis.caught, 'incident')} that it missed, with no new false "
                f"alarm in {f.length(basis.observed)}."
            ]
        case Mended():
            return [_fault(basis), *_once_mended(basis)]
        case Drafted(draft=draft):
            return [
                f'Fitted to one incident, "{basis.incident.name}", with '
                f"{counted(draft.false_alarms, 'false alarm')} in {f.length(draft.observed)}."
            ]
        case Finding(kind="duplicate"):
            return [basis.summary]
    assert isinstance(basis, Finding)
    return [basis.summary, basis.next_step]


def _unwatched(exclusion: Exclusion, excluded: Excluded) -> str:
    """The outage that an exclusion would hide, such as "up to 90 on nas for under 30m"."""
    series = f"`{format_matchers(exclusion.matchers)}`" if exclusion.matchers else "any series"
    if exclusion.length is None:
        return f"anything on {series}"
    what = "a breach"
    if excluded.threshold and exclusion.level is not None:
        direction = "up" if excluded.threshold.rises else "down"
        what = f"values {direction} to {format_number(exclusion.level)}"
    text = f"{what} on {series} for under {f.length(exclusion.length + excluded.hold)}"
    return f"{text}, {_when(exclusion.hours, exclusion.length)}" if exclusion.hours else text


def _when(hours: Hours, length: Millis) -> str:
    """A breach that begins in the last of the hours is ignored for `length` beyond them."""
    end = ((hours.first + hours.count) * HOUR + length) % DAY
    day = "daily" if hours.period == DAY else f"on {_DAYS[hours.first // 24]}s"
    return (
        f"{day} between {hours.first % 24:02}:00 and {end // HOUR:02}:{end % HOUR // MINUTE:02} UTC"
    )


def _fault(mended: Mended) -> str:
    if mended.fault == "stopped":
        when = f.minute(mended.since or 0)
        return f"It can no longer fire: `{mended.selector}` stopped matching at {when} UTC."
    return {
        "selector": f"It could never fire: nothing matches `{mended.selector}`.",
        "range": "It could never fire: its range holds too few samples for a rate.",
        "counter": "It compares a counter, and so never resolves; `increase` gives the new events.",
    }[mended.fault]


def _once_mended(mended: Mended) -> list[str]:
    if mended.firings is None:
        return ["Find out what became of that series."]
    return [f"Mended, it fires {counted(mended.firings, 'time')} in this history."]

"""One proposal in words: what it changes, and what that costs."""

from collections.abc import Iterator

from msgspec.structs import replace

from alertscore.core.promql.rewrite import on_one_line
from alertscore.core.promql.selector import format_matchers
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.promql.units import in_units
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import Finding
from alertscore.core.search.edits import (
    Average,
    Condition,
    Limit,
    MinimumTraffic,
    NamedSeries,
    OutsideHours,
    QuietHours,
)
from alertscore.core.times import DAY, WEEK, format_duration
from alertscore.core.wording import counted, either, some
from alertscore.service.advice.comments import changes_value
from alertscore.service.advice.result import (
    Basis,
    CaveatKind,
    FlappingFix,
    HoleFix,
    IncidentDraft,
    LostIncidents,
    LowerSeverity,
    MissFix,
    NoiseFix,
    Proposal,
    Repair,
    Replacement,
    Reversal,
    UnexposedComponent,
)
from alertscore.service.formats import numbers as f
from alertscore.service.formats.routing.routing_edits import Mute

_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_CAVEATS: dict[CaveatKind, str] = {
    "yours_to_decide": "that is yours to decide",
    "not_scraped": "no metric named {} is scraped",
    "guess": "the new selector is a guess from its spelling, and may match something else",
    "fires_often": "the rule would fire too often or for too long; adjust its threshold first",
    "chance": "among so many rules, chance could explain the new catches",
    "one_incident": "one missed incident is too little evidence to change the rule",
    "coincidence": "the match with the incident may be a coincidence; see `alertscore explain`",
    "expired_incident": (
        'the rule may be what caught "{}", which can no longer be replayed; --start leaves out '
        "older incidents"
    ),
    "new": "these firings began on {}, after a long quiet period. Are they expected?",
    "growing": "these firings have been getting worse since {}. Is that expected?",
    "failure": "the rule reports a failure, which may matter even if it recurs. Is it expected?",
    "loosened_before": "the rule was loosened before{}. Are its remaining firings expected?",
    "not_safe": "it could hide failures that the recommended change would still report",
    "no_habit": "its firings are too few, or too unlike each other, to count as recurring noise",
    "inseparable": "every simple change that removes its noise also loses or delays a "
    "possible outage",
    "no_plain_edit": "its noise is too high and lasts too long for a simple, safe change",
    "no_sharper_rule": "no threshold or `for` catches its misses and stays quiet otherwise",
    "gaps_too_long": "its gaps are too long for `keep_firing_for` to bridge",
    "reads_own_alerts": "it reads its own ALERTS, so a changed version cannot be replayed",
    "in_grafana": "its query can only be fixed in Grafana",
    "failed_check": "replayed with the other changes, it lost or delayed {}",
    "unexercised": "no incident or simulated failure makes the rule fire, so the change could "
    "not be tested",
    "loses_drill": "in a simulation, you would be notified later or not at all if {}",
    "other": "{}",
}


def _describe_edit(fix: NoiseFix) -> str:
    """Describe an edit against noise, for example "average it over 30m"."""
    edit, rule = fix.edit, fix.rule
    if edit.named and not edit.conditions:
        return f"leave out {_names(edit.named)}"
    parts = list(dict.fromkeys(filter(None, map(_describe_condition, edit.conditions))))
    if edit.hold != rule.hold:
        parts.append(f"set `for: {format_duration(edit.hold)}`")
    where = f", in a copy of the rule for {_names(edit.named)}" if edit.named else ""
    return ", and ".join(parts) + where


def _removal(fix: NoiseFix) -> str:
    """Say how many past firings an edit removes, and how many it delays."""
    firings = fix.firings
    text = f"removes {firings.before - firings.after} of {counted(firings.before, 'firing')}"
    if firings.lost:
        text += f", of which {firings.lost} may have been real"
    up_to = "up to " if firings.delayed > 1 else ""
    delay = f"{up_to}{f.length(firings.delay)}"
    if known := firings.delayed_known:
        text += f", and delays {counted(known, 'firing')} of an incident"
        if others := firings.delayed - known:
            text += f" and {counted(others, 'other')}"
        text += f" by {delay}"
    elif firings.delayed:
        text += f", and reports {counted(firings.delayed, 'possible outage')} {delay} later"
    return text


def _cost(fix: NoiseFix) -> str:
    """Say what the rule no longer fires for after an edit, whatever the history."""
    edit, rule = fix.edit, fix.rule
    where = f" on {_names(edit.named)}" if edit.named else ""
    if not edit.conditions:
        return f"You would no longer hear of anything{where}."
    hidden = list(dict.fromkeys(filter(None, map(_hidden_by, edit.conditions))))
    if edit.hold != rule.hold:
        hidden.append(f"anything that lasts less than {f.length(edit.hold)} without a break")
    return f"You would no longer hear of {'; or of '.join(hidden)}{where and ','}{where}."


def _describe_condition(condition: Condition) -> str | None:
    match condition:
        case Limit(threshold=threshold, value=value):
            return f"threshold {_amount(threshold, threshold.value)} → {_amount(threshold, value)}"
        case Average(window=window, immediate=immediate):
            return f"average it over {f.length(window)}{_exception_clause(immediate)}"
        case MinimumTraffic(traffic=traffic, value=value):
            return f"require traffic of over {_amount(traffic, value)}"
        case OutsideHours(hours=hours, immediate=immediate):
            return f"leave out {_describe_hours(hours)}{_exception_clause(immediate)}"
    return None


def _hidden_by(condition: Condition) -> str | None:
    match condition:
        case Limit(threshold=threshold, value=value):
            old, new = _amount(threshold, threshold.value), _amount(threshold, value)
            return f"values between {old} and {new}, however long they last"
        case Average(threshold=threshold, averaged=averaged, window=window, immediate=immediate):
            if averaged.value != threshold.value:
                return f"failures that last for at most half of any period of {f.length(window)}"
            side = "under" if threshold.rises else "over"
            limit = _amount(threshold, threshold.value)
            average = f"their {f.length(window)} average stays {side} {limit}"
            return f"{_up_to(immediate, 'bursts')} while {average}"
        case MinimumTraffic(traffic=traffic, value=value):
            return f"any ratio while traffic is at most {_amount(traffic, value)}"
        case OutsideHours(hours=hours, immediate=immediate):
            return f"{_up_to(immediate, 'anything')} {_describe_hours(hours, 'between', 'and')}"
    return None


def _up_to(immediate: Limit | None, otherwise: str) -> str:
    if immediate is None:
        return otherwise
    direction = "up" if immediate.threshold.rises else "down"
    return f"values {direction} to {_amount(immediate.threshold, immediate.value)}"


def _exception_clause(immediate: Limit | None) -> str:
    if immediate is None:
        return ""
    side = "above" if immediate.threshold.rises else "below"
    return f", except {side} {_amount(immediate.threshold, immediate.value)}"


def _amount(threshold: Threshold, value: float) -> str:
    return in_units(threshold.operand, value)


def _describe_hours(hours: QuietHours, opening: str = "", until: str = "to") -> str:
    runs = []
    for first, count in hours.runs:
        day = f" on {_DAYS[first // 24]}s" if hours.period == WEEK else ""
        runs.append(
            f"{opening} {first % 24:02}:00 {until} {(first + count) % 24:02}:00 UTC{day}".strip()
        )
    return " and ".join(runs) + (" each day" if hours.period == DAY else "")


def _names(named: NamedSeries) -> str:
    return f"`{format_matchers([named.matcher])}`"


def summary(proposal: Proposal) -> str:
    """Say in a few words what a proposal does to the rule."""
    if not proposal.is_change:
        return "no change found"
    for basis in proposal.basis:
        if isinstance(basis, Mute):
            days = f"on {basis.weekdays[0].capitalize()}s" if basis.weekdays else "daily"
            return f"mute it {days} from {' to '.join(basis.hours)}, {basis.interval.location}"
        if isinstance(basis, LowerSeverity):
            return f"lower its severity to {basis.severity}"
        if isinstance(basis, UnexposedComponent):
            return f"set `{basis.key}.enabled: false`"
    if not proposal.new:
        return "delete it"
    if not proposal.old:
        return f"add `{on_one_line(proposal.new[0].expr)}`"
    return ", ".join(
        dict.fromkeys(part for each in proposal.replacements for part in _changes(each))
    )


def _changes(replacement: Replacement) -> Iterator[str]:
    old, new = replacement.old, replacement.new[-1:]
    for basis in replacement.basis:
        if isinstance(basis, Reversal):
            is_partial = not replacement.removes_comment
            yield (
                f"remove `{some(basis.gone, 3)}` from its selector"
                if is_partial
                else f"revert the change of {basis.day}"
            )
            return
        if isinstance(basis, NoiseFix) and new:
            yield _describe_edit(basis)
            old = replace(new[0], keep_firing_for=basis.rule.keep_firing_for)
    if old and new:
        if old.expr.strip() != new[0].expr.strip():
            yield _new_expression(old, new[0])
        yield from _new_durations(old, new[0])


def remarks(proposal: Proposal) -> list[str]:
    return list(dict.fromkeys(text for basis in proposal.basis for text in _remarks(basis)))


def caveat(proposal: Proposal) -> str | None:
    if proposal.caveat is None:
        return None
    kind, detail = proposal.caveat.kind, proposal.caveat.detail
    if kind == "failed_check":
        detail = f'"{detail}"' if detail else "a firing"
    if kind == "loosened_before" and detail:
        detail = f", on {detail}"
    return _CAVEATS[kind].format(detail)


def offer(proposal: Proposal) -> str:
    """What a proposal does and, for an edit against noise, what that did in the history."""
    fixes = [fix for fix in proposal.basis if isinstance(fix, NoiseFix)]
    by_rule = {(fix.rule.expr, fix.rule.hold): fix for fix in fixes}  # copies fire alike
    removals = [_removal(fix) for fix in by_rule.values()]
    return f"{summary(proposal)} ({'; '.join(removals)})" if removals else summary(proposal)


def purpose(proposal: Proposal) -> str:
    """Say which failure a new rule would notice, or return `summary` for other proposals."""
    for basis in proposal.basis:
        if isinstance(basis, HoleFix):
            return f"add it, since nothing fires if {some(basis.failures, 1)}"
    return summary(proposal)


def _new_expression(old: Rule, new: Rule) -> str:
    before, after = main_threshold(old.expr), main_threshold(new.expr)
    if before and after and before.with_value(after.value) == new.expr:
        was, now = (in_units(before.operand, each.value) for each in (before, after))
        return f"threshold {was} → {now}"
    return f"change the expression to `{on_one_line(new.expr)}`"


def _new_durations(old: Rule, new: Rule) -> Iterator[str]:
    if old.hold != new.hold:
        yield f"`for` {format_duration(old.hold)} → {format_duration(new.hold)}"
    if old.keep_firing_for != new.keep_firing_for:
        was, now = format_duration(old.keep_firing_for), format_duration(new.keep_firing_for)
        yield f"`keep_firing_for` {was} → {now}"


def _remarks(basis: Basis) -> list[str]:
    match basis:
        case LostIncidents():
            names = some([f'"{incident.name}"' for incident in basis.lost], 2)
            return [
                f"This reverts the change of {f.minute(basis.at)} UTC, which also brings back any "
                f"noise. The previous version would have caught {names}."
            ]
        case Mute():
            return [
                f"The rule stays as it is. You would hear of `{format_matchers(basis.matchers)}` "
                "during those hours only if it is still firing when they end."
            ]
        case LowerSeverity():
            moves = (f"{name} {n:+}" for name, n in sorted(basis.messages.items()) if n)
            return [
                "No change to its condition is safe. Change in messages per receiver: "
                f"{', '.join(moves)}."
            ]
        case UnexposedComponent():
            return ["The cluster does not expose this component, so the alert never resolves."]
        case HoleFix():
            blind = f", and {some(basis.blind, 2)} cannot fire then" if basis.blind else ""
            return [
                f"Today nothing fires if {either(basis.failures, 3)}{blind}. This rule notices "
                f"{counted(basis.drills, 'such simulated failure')}, and would have fired "
                f"{counted(basis.firings, 'time')} in {f.length(basis.observed)}.",
                *(["Your routes mute it at some hours."] if basis.is_muted_at_times else ()),
            ]
        case NoiseFix():
            average = ["`$value` in its messages is now the average."]
            return [_cost(basis), *(average if changes_value(basis, basis.rule) else ())]
        case Reversal(gone=[]):
            return [
                f"The noise that the change removed has not occurred in {f.length(basis.observed)}."
            ]
        case Reversal():
            return [f"The history holds no series for `{some(basis.gone, 3)}` any more."]
        case FlappingFix(alerts=(before, after)):
            return [
                f"It raises {counted(after, 'alert')} instead of {before}, and resolves later by "
                "the added time. This needs Prometheus 2.42 or later."
            ]
        case MissFix():
            return [
                f"The change is fitted to {counted(basis.caught, 'incident')} that the rule "
                "missed, "
                f"and adds no false alarm in {f.length(basis.observed)}."
            ]
        case Repair():
            return [_fault(basis), *_after_repair(basis)]
        case IncidentDraft(draft=draft):
            return [
                f'The rule is fitted to one incident, "{basis.incident.name}", and raises '
                f"{counted(draft.false_alarms, 'false alarm')} in {f.length(draft.observed)}."
            ]
        case Finding(kind="duplicate"):
            return [basis.summary]
    assert isinstance(basis, Finding)
    return [basis.summary, basis.next_step]


def _fault(repair: Repair) -> str:
    if repair.fault == "stopped":
        when = f.minute(repair.since or 0)
        return f"It can no longer fire: `{repair.selector}` stopped matching at {when} UTC."
    return {
        "selector": f"It could never fire: nothing matches `{repair.selector}`.",
        "range": "It could never fire: its range holds too few samples for a rate.",
        "counter": "It never resolves, because it compares a counter instead of its increase.",
        "unset": "It never resolves, because one series has an unset timestamp of 0.",
    }[repair.fault]


def _after_repair(repair: Repair) -> list[str]:
    if repair.firings is None:
        return ["Find out what became of that series."]
    return [f"With the fix, it fires {counted(repair.firings, 'time')} in this history."]

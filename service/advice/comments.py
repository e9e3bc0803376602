"""The comment that each change leaves above its rule."""

from datetime import date

from alertscore.core.rules.rule import Rule
from alertscore.core.search.edits import Average, MinimumTraffic
from alertscore.core.times import DAY, WEEK, Millis, describe_duration
from alertscore.core.wording import counted
from alertscore.service.advice.result import (
    Basis,
    FlappingFix,
    HoleFix,
    IncidentDraft,
    LostIncidents,
    LowerSeverity,
    MissFix,
    NoiseFix,
    Repair,
    Replacement,
)
from alertscore.service.formats.rules.rule_comments import COPY_COMMENT, Verb, change_comment


def comments_for(replacement: Replacement, today: date) -> list[str]:
    """A comment for each of a replacement's new rules that needs one."""
    reasons = [reason for basis in replacement.basis if (reason := _reason(basis))]
    if not reasons:
        return []
    old = next((b.rule for b in replacement.basis if isinstance(b, NoiseFix)), replacement.old)
    why = "; ".join(why for _, why in reasons)
    if any(changes_value(basis, old) for basis in replacement.basis):
        why += ". `$value` is now the average"
    verb = "Extended" if old and reasons[0][0] == "Added" else reasons[0][0]
    comment = change_comment(verb, today, old, replacement.new, why)
    return [comment, COPY_COMMENT][: len(replacement.new)]


def changes_value(basis: Basis, rule: Rule | None) -> bool:
    """Whether a change makes `$value` an average, in a rule whose messages show it."""
    if not (isinstance(basis, NoiseFix) and rule):
        return False
    is_shown = any("$value" in text or ".Value" in text for text in rule.annotations.values())
    conditions = basis.edit.conditions
    return is_shown and any(isinstance(c, Average) and not c.needs_both for c in conditions)


def _reason(basis: Basis) -> tuple[Verb, str] | None:
    match basis:
        case NoiseFix(removed=removed):
            noun = {DAY: "daily run", WEEK: "weekly run"}.get(basis.period, "burst")
            if any(isinstance(condition, MinimumTraffic) for condition in basis.edit.conditions):
                return (
                    "Loosened",
                    f"it fired {removed} times at low traffic {_in(basis.observed)}",
                )
            runs = counted(removed, noun)
            return (
                "Loosened",
                f"{runs} of up to {describe_duration(basis.longest)} {_in(basis.observed)}",
            )
        case FlappingFix():
            return "Steadied", f"it fired {basis.most_in_one_incident} times in one incident"
        case MissFix():
            incidents = counted(basis.caught, "incident")
            return "Tightened", f"to catch {incidents} that it missed {_in(basis.observed)}"
        case Repair():
            return "Mended", _FAULTS[basis.fault]
        case LostIncidents():
            return "Restored", f'the last change lost "{_on_one_line(basis.lost[-1].name)}"'
        case LowerSeverity():
            return "Loosened", "no edit could tell its noise from outages"
        case IncidentDraft():
            return "Added", f'nothing caught "{_on_one_line(basis.incident.name)}"'
        case HoleFix():
            return "Added", f"without it, nothing fires if {basis.failures[0]}"
    return None


_FAULTS = {
    "selector": "its selector matched nothing",
    "stopped": "its selector had stopped matching",
    "range": "its range held too few samples",
    "counter": "it never resolved, since a count does not fall again",
    "unset": "a time that was never set kept it firing",
}


def _in(observed: Millis) -> str:
    return f"in {counted(max(1, round(observed / DAY)), 'day')}"


def _on_one_line(title: str) -> str:
    return " ".join(title.split())

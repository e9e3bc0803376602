"""An edit against noise in words: what it does, and what it costs."""

from alertscore.core.promql.selector import format_matchers
from alertscore.core.promql.threshold import Threshold
from alertscore.core.promql.units import in_units
from alertscore.core.times import DAY, WEEK, format_duration
from alertscore.core.tuning.edits import Average, Condition, Floor, Limit, NamedSeries, OutsideHours
from alertscore.core.tuning.hours import QuietHours
from alertscore.core.wording import counted
from alertscore.service.advice.results import Loosened
from alertscore.service.present import figures as f

_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


def describe_edit(loosened: Loosened) -> str:
    """Such as "average it over 30m, on nas and pve"."""
    edit, rule = loosened.edit, loosened.rule
    if edit.named and not edit.conditions:
        return f"leave out {_names(edit.named)}"
    parts = list(dict.fromkeys(filter(None, map(_what, edit.conditions))))
    if edit.hold != rule.hold:
        parts.append(f"`for: {format_duration(edit.hold)}`")
    where = f", in a copy for {_names(edit.named)}" if edit.named else ""
    return ", and ".join(parts) + where


def removal(loosened: Loosened) -> str:
    """What it did to the firings in the history."""
    before, after = loosened.firings
    text = f"removes {before - after} of {counted(before, 'firing')}"
    if loosened.lost:
        text += f", {loosened.lost} of them not known to be noise"
    if loosened.delayed:
        up_to = "up to " if loosened.delayed > 1 else ""
        text += f", and tells of {counted(loosened.delayed, 'possible outage')} "
        text += f"{up_to}{f.length(loosened.delay)} later"
    return text


def price(loosened: Loosened) -> str:
    """What no longer fires, in words that hold for any history."""
    edit, rule = loosened.edit, loosened.rule
    where = f" on {_names(edit.named)}" if edit.named else ""
    if not edit.conditions:
        return f"You would no longer hear of anything{where}."
    hidden = list(dict.fromkeys(filter(None, map(_hidden, edit.conditions))))
    if edit.hold != rule.hold:
        hidden.append(f"a breach that never lasts {f.length(edit.hold)} without a dip")
    return f"You would no longer hear{where} of {'; or of '.join(hidden)}."


def _what(condition: Condition) -> str | None:
    match condition:
        case Limit(threshold=threshold, value=value):
            return f"threshold {_amount(threshold, threshold.value)} → {_amount(threshold, value)}"
        case Average(window=window, quick=quick):
            return f"average it over {f.length(window)}{_at_once(quick)}"
        case Floor(traffic=traffic, value=value):
            return f"require traffic of over {_amount(traffic, value)}"
        case OutsideHours(hours=hours, quick=quick):
            return f"leave out {_when(hours)}{_at_once(quick)}"
    return None


def _hidden(condition: Condition) -> str | None:
    match condition:
        case Limit(threshold=threshold, value=value):
            old, new = _amount(threshold, threshold.value), _amount(threshold, value)
            return f"values between {old} and {new}, however long they last"
        case Average(threshold=threshold, averaged=averaged, window=window, quick=quick):
            if averaged.value != threshold.value:
                return f"failures that fill no more than half of any {f.length(window)}"
            side = "under" if threshold.rises else "over"
            limit = _amount(threshold, threshold.value)
            average = f"their {f.length(window)} average stays {side} {limit}"
            return f"{_up_to(quick, 'bursts')} while {average}"
        case Floor(traffic=traffic, value=value):
            return f"any ratio while traffic is at most {_amount(traffic, value)}"
        case OutsideHours(hours=hours, quick=quick):
            return f"{_up_to(quick, 'anything')} {_when(hours, 'between', 'and')}"
    return None


def _up_to(quick: Limit | None, otherwise: str) -> str:
    if quick is None:
        return otherwise
    direction = "up" if quick.threshold.rises else "down"
    return f"values {direction} to {_amount(quick.threshold, quick.value)}"


def _at_once(quick: Limit | None) -> str:
    if quick is None:
        return ""
    side = "above" if quick.threshold.rises else "below"
    return f", except {side} {_amount(quick.threshold, quick.value)}"


def _amount(threshold: Threshold, value: float) -> str:
    return in_units(threshold.operand, value)


def _when(hours: QuietHours, opening: str = "", until: str = "to") -> str:
    runs = []
    for first, count in hours.runs:
        day = f" on {_DAYS[first // 24]}s" if hours.period == WEEK else ""
        runs.append(
            f"{opening} {first % 24:02}:00 {until} {(first + count) % 24:02}:00 UTC{day}".strip()
        )
    return " and ".join(runs) + (" each day" if hours.period == DAY else "")


def _names(named: NamedSeries) -> str:
    return f"`{format_matchers([named.matcher])}`"

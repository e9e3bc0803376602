"""One plain word for what is wrong with a rule, and the next thing to try."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Score
from alertscore.core.times import describe_duration
from alertscore.core.wording import counted

Kind = Literal[
    "dead",
    "duplicate",
    "reminder",
    "stuck",
    "routine",
    "noisy",
    "flapping",
    "blind",
    "healthy",
    "quiet",
    "too little evidence",
]
FAULTS: tuple[Kind, ...] = ("dead", "duplicate", "stuck", "routine", "noisy", "flapping", "blind")


class Finding(Struct, frozen=True):
    kind: Kind
    summary: str
    next_step: str
    inferred: bool = False  # and not yet confirmed


def next_step(kind: Kind, rules: Sequence[Rule]) -> str:
    """Suggest what to try against a fault, naming only settings that the rule has, if known."""
    rule = rules[0] if rules else None
    threshold = main_threshold(rule.expr) if rule else None
    if threshold and not threshold.is_inequality:
        threshold = None
    options = []
    if kind == "flapping":
        verb = "Lengthen" if rule and rule.keep_firing_for else "Add"
        return f"{verb} `keep_firing_for`, so that one outage pages once."
    if kind == "noisy":
        if threshold:
            options.append(f"{'raise' if threshold.rises else 'lower'} its threshold")
        if rule:
            options.append("lengthen its `for`" if rule.hold else "add a `for`")
        choice = " or ".join(options or ["make it stricter"])
        compares = "`advise` compares" if rule else "`what-if` compares"
        return f"{choice.capitalize()}; {compares} the options."
    if kind == "blind":
        if threshold:
            options.append(f"{'lower' if threshold.rises else 'raise'} its threshold")
        if rule and rule.hold:
            options.append("shorten its `for`")
        choice = f"{' or '.join(options).capitalize()}. " if options else ""
        return f"{choice}Replay it to see why, and check that it should catch these incidents."
    if rule and "[" in rule.expr:
        options.append("the range in its expression")
    if rule and rule.keep_firing_for:
        options.append("its `keep_firing_for`")
    return f"Shorten {', or '.join(options)}." if options else "Fix the cause, or delete the rule."


def before_and_since(before: Score, since: Score) -> str:
    """What a rule did before its last change, and what it has done since."""

    def figures(score: Score) -> str:
        events, false_alarms = score.events, score.events.fp
        text = counted(score.alerts, "alert") if score.alerts else "no alert"
        if false_alarms:
            text += f", {false_alarms} of them false"
        if events.incidents:
            text += f", {events.tp} of {counted(events.incidents, 'incident')} caught"
        return text

    return (
        f"In the {describe_duration(before.time.total)} before its last change: {figures(before)}. "
        f"In the {describe_duration(since.time.total)} since: {figures(since)}."
    )

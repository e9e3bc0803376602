"""One plain word for what is wrong with a rule, and the next thing to try."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from alertscore.core.promql.threshold import main_threshold
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.windows import Score
from alertscore.core.times import describe_duration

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

# No finding rests on fewer events than this.
_FEW = 3


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    summary: str
    next_step: str
    inferred: bool = False  # and not yet confirmed


def next_step(kind: Kind, rules: Sequence[Rule]) -> str:
    """It names only what the rule has. With no definition at hand, it names nothing."""
    rule = rules[0] if rules else None
    threshold = main_threshold(rule.expr) if rule else None
    tunable = threshold if threshold and threshold.is_inequality else None
    if kind == "flapping":
        verb = "Lengthen" if rule and rule.keep_firing_for else "Add"
        return f"{verb} `keep_firing_for`, so that one outage pages once."
    if kind == "noisy":
        options = [f"{'raise' if tunable.rises else 'lower'} its threshold"] if tunable else []
        options += ["lengthen its `for`" if rule.hold else "add a `for`"] if rule else []
        choice = " or ".join(options or ["make it stricter"])
        return f"{choice.capitalize()}; `{'advise' if rule else 'what-if'}` compares the options."
    if kind == "blind":
        options = [f"{'lower' if tunable.rises else 'raise'} its threshold"] if tunable else []
        options += ["shorten its `for`"] if rule and rule.hold else []
        advice = f"{' or '.join(options).capitalize()}. " if options else ""
        return f"{advice}Replay it to see why, and check that these incidents are its job."
    options = ["the range in its expression"] if rule and "[" in rule.expr else []
    options += ["its `keep_firing_for`"] if rule and rule.keep_firing_for else []
    return f"Shorten {', or '.join(options)}." if options else "Clear the cause, or delete it."


def diagnose(score: Score, rules: Sequence[Rule] = ()) -> Finding:
    """The fault that costs the most pages or misses, if any stands out."""
    events, outcomes = score.events, score.outcomes
    incidents, repeats = events.tp + events.fn, outcomes[AlertOutcome.REPEAT]
    faults: list[tuple[float, Finding]] = []

    def fault(weight: float, kind: Kind, summary: str) -> None:
        faults.append((weight, Finding(kind, summary, next_step(kind, rules))))

    if events.fp >= max(_FEW, events.tp):
        fault(events.fp, "noisy", f"{events.fp} false alarms against {events.tp} caught.")
    if events.fn >= max(_FEW, events.tp):
        fault(events.fn, "blind", f"Missed {events.fn} of {incidents} incidents.")
    if repeats >= max(_FEW, 2 * events.tp):
        fault(
            repeats, "flapping", f"Fired {repeats} more times for incidents it had already caught."
        )
    reminders = score.time.fp / score.repage
    if reminders >= _FEW and reminders > events.fp:
        fault(
            reminders, "stuck", f"Fired for {describe_duration(score.time.fp)} with nothing wrong."
        )
    if faults:
        return max(faults, key=lambda fault: fault[0])[1]
    if unreviewed := outcomes[AlertOutcome.UNREVIEWED]:
        summary = f"{unreviewed} of its {score.alerts} alerts have no verdict."
        return Finding("too little evidence", summary, "Label them, or record incidents.")
    if not events.sees_misses:
        summary = "With no incident recorded, a miss cannot show."
        return Finding("too little evidence", summary, "Record incidents, or connect a monitor.")
    summary = f"Caught {events.tp} of {incidents}; false alarms: {events.fp}."
    if events.tp < _FEW:
        return Finding("too little evidence", summary, "Wait, or try a longer window.")
    return Finding("healthy", summary, "Leave it alone.")

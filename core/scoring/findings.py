"""One plain word for what is wrong with a rule, and the next thing to try."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from alertscore.core.labels import format_labels
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.windows import Score
from alertscore.core.times import describe_duration

Kind = Literal["noisy", "flapping", "stuck", "blind", "healthy", "too little evidence"]

# No finding rests on fewer events than this.
_FEW = 3


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    summary: str
    next_step: str


def diagnose(score: Score) -> Finding:
    """The fault that costs the most pages or misses, if any stands out."""
    events, outcomes = score.events, score.outcomes
    incidents, repeats = events.tp + events.fn, outcomes[AlertOutcome.REPEAT]
    faults: list[tuple[float, Finding]] = []
    if events.fp >= _FEW and events.fp > events.tp:
        summary = f"{events.fp} false alarms against {events.tp} caught."
        advice = "Raise the threshold or lengthen `for`; `tune` compares the options."
        faults.append((events.fp, Finding("noisy", summary, advice)))
    if events.fn >= _FEW and events.fn > events.tp:
        summary = f"Missed {events.fn} of {incidents} incidents."
        advice = "Replay it to see why, and check that these incidents are its job."
        faults.append((events.fn, Finding("blind", summary, advice)))
    if repeats >= _FEW and repeats >= 2 * events.tp:
        summary = f"Fired {repeats} more times for incidents it had already caught."
        advice = "Add `keep_firing_for`, so that one outage pages once."
        faults.append((repeats, Finding("flapping", summary, advice)))
    reminders = score.time.fp / score.repage
    if reminders >= _FEW and reminders > events.fp:
        summary = f"Fired for {describe_duration(score.time.fp)} with nothing wrong."
        advice = "Shorten the range in its expression, or its `keep_firing_for`."
        faults.append((reminders, Finding("stuck", summary, advice)))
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


def propose_covers(judgement: Judgement) -> str | None:
    """A selector that keeps every incident the rule caught and sheds most of those it missed."""
    recorded = judgement.incident_outcome[: judgement.recorded]
    caught, missed = (
        [judgement.incident(row).labels for row in np.flatnonzero(recorded == outcome).tolist()]
        for outcome in (IncidentOutcome.CAUGHT, IncidentOutcome.MISSED)
    )
    options = []
    for name, carried in Counter(name for labels in caught for name in labels).items():
        values = {labels.get(name, "") for labels in caught}
        shed = sum(labels.get(name) not in values for labels in missed)
        if carried == len(caught) and shed and name not in judgement.settings.ignore_labels:
            # Few values suggest a kind of incident; many, a list of the hosts seen so far.
            options.append((-shed / len(values), name, sorted(values)))
    if not options:
        return None
    _, name, chosen = min(options)
    if len(chosen) == 1:
        return format_labels({name: chosen[0]})
    pattern = "|".join(re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", value) for value in chosen)
    return format_labels({name: pattern}).replace("=", "=~", 1)

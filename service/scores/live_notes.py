"""The notes that say which alerts and evidence the live scores lack, and why."""

from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import OPEN
from alertscore.core.scoring.unread import PROGRAMS, Stretches
from alertscore.core.times import SECOND, Millis, format_time
from alertscore.core.wording import some
from alertscore.service.scores.scorer import Scorer


def evidence_notes(scorer: Scorer, window: Window) -> list[str]:
    """Notes on the alerts and the evidence that a window's scores lack."""
    if scorer.inputs.is_reading_history:
        return ["Prometheus's past alerts are still being read, so every count may yet grow"]
    notes = unread_notes(scorer, window)
    return notes if scorer.unread_since else notes + scorer.inference.evidence_notes()


def unread_notes(scorer: Scorer, window: Window) -> list[str]:
    """A note on the time in a window whose alerts were not read, and one if the alerts end."""
    notes = []
    unread = scorer.unread
    rules_by_stretches: dict[Stretches, list[str]] = {unread.of_all: []}
    for rule, stretches in sorted(unread.by_rule.items()):
        if stretches != unread.of_all and rule not in scorer.config.exclude_rules:
            rules_by_stretches.setdefault(stretches, []).append(rule)
    for stretches, rules in rules_by_stretches.items():
        if times := _times_in(window, stretches):
            alerts = f"the alerts of {some(rules)}" if rules else "alerts"
            note = f"{alerts} were not read {times}, so that time is left out"
            notes.append(f"{note} of those rules' scores" if rules else note)
    incidents, settings = scorer.inputs.record.incidents, scorer.settings()
    is_older = incidents.ends(settings.open_incident_limit) < settings.history_start
    # With inference, the report says this of each incident.
    if not scorer.infers() and window.holds(incidents.start[is_older]).any():
        notes.append(
            f"the alerts on record begin at {_to_the_second(settings.history_start)}, so no "
            "earlier incident counts as missed"
        )
    unsampled = {rule for rule, gap in scorer.inputs.sources.unsampled if _times_in(window, (gap,))}
    if None in unsampled:
        notes.append(
            "the server listed rules as firing, but had no samples in ALERTS; vmalert writes "
            "those only with -remoteWrite.url"
        )
    if rules := sorted(filter(None, unsampled)):
        notes.append(
            f"the server listed {some(rules)} as firing, but had no such sample in ALERTS; "
            "Prometheus refuses those of a group whose query_offset is over an hour"
        )
    losses = {program: scorer.inputs.sources.losses(program) for program in PROGRAMS}
    if scorer.unread_since is not None:
        note = (
            f"alerts were last read at {_to_the_second(scorer.unread_since)}, so the scores end "
            "there and leave out later incidents"
        )
        is_lost = any(start == scorer.unread_since for own in losses.values() for start, _ in own)
        remedy = "run `alertscore poll --prometheus URL`, or keep the service running"
        notes.append(note if is_lost else f"{note}; {remedy}")
    return notes + [
        f"{program.title()}'s heartbeat was overdue and no alert arrived {times}, so alerts may "
        "have been lost on their way; look for a silence on it, or for failed notifications"
        for program, stretches in losses.items()
        if (times := _times_in(Window(window.start, scorer.at), stretches))
    ]


def _times_in(window: Window, stretches: Stretches) -> str:
    """Name the stretches that meet a window. The text is empty if none does."""
    times = [
        _time(start, end) for start, end in stretches if start < window.end and window.start < end
    ]
    return some(times, 2) if times else ""


def _time(start: Millis, end: Millis) -> str:
    if end == OPEN:
        return f"after {_to_the_second(start)}"
    if not start:
        return f"before {_to_the_second(end)}"
    return f"from {_to_the_second(start)} to {_to_the_second(end)}"


def _to_the_second(time: Millis) -> str:
    return format_time(time - time % SECOND)

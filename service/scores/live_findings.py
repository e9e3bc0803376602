"""Makes a live rule's finding, allowing for its changes, its routes and unread history."""

from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import are_muted
from alertscore.core.inference.diagnosis import diagnose
from alertscore.core.scoring.counts import Score, Window, score
from alertscore.core.scoring.findings import Finding, before_and_since
from alertscore.core.scoring.matching import Judgement, Role
from alertscore.core.times import WEEK
from alertscore.service.scores.scorer import Scorer


def live_finding(scorer: Scorer, judgement: Judgement, counts: Score, window: Window) -> Finding:
    """What is wrong with a live rule, if enough of its history is known to say."""
    finding = _finding_since_last_change(scorer, judgement, counts, window)
    if scorer.inputs.is_reading_history and finding.kind in ("quiet", "healthy"):
        return Finding(
            "too little evidence", "Its history is still being read.", "Check again later."
        )
    return finding


def _finding_since_last_change(
    scorer: Scorer, judgement: Judgement, counts: Score, window: Window
) -> Finding:
    """The finding for the part of a window since the rule was last changed."""
    rule = judgement.alerts.rule
    duplicate = scorer.inference.duplicates.get(rule) if judgement.attribution else None
    rules = scorer.rule_context(rule).rules
    known = scorer.inputs.rules.get(rule)
    changes = known.changed_at if known else []
    changed = max((at for at in changes if at <= window.end), default=window.start)
    if changed <= window.start:
        return _unless_muted(
            scorer, diagnose(judgement, counts, window, rules, duplicate), judgement, window
        )

    # What an earlier version did is no reason to change this one.
    since = Window(changed, window.end)
    before = Window(max([window.start, *(at for at in changes if at < changed)]), changed)
    scores = score(judgement, before), score(judgement, since)
    finding = diagnose(judgement, scores[1], since, rules, duplicate)
    if finding.kind in ("quiet", "healthy") and since.end - since.start < WEEK:
        summary = "It was changed too recently to say how it does now."
        finding = Finding("too little evidence", summary, "Wait for a week.")
    finding = _unless_muted(scorer, finding, judgement, since)
    return replace(finding, summary=f"{finding.summary} {before_and_since(*scores)}")


def _unless_muted(
    scorer: Scorer, finding: Finding, judgement: Judgement, window: Window
) -> Finding:
    """Replace a routine finding's next step if the routes already mute those hours."""
    if finding.kind != "routine" or not judgement.attribution:
        return finding
    is_routine = (judgement.attribution.role == Role.ROUTINE) & window.holds(judgement.alerts.start)
    if are_muted(judgement.alerts.take(is_routine), scorer.inputs.paging, window.end):
        return replace(finding, next_step="Your routes mute those hours, so leave it alone.")
    return finding


def evidence_notes(scorer: Scorer) -> list[str]:
    """A note about missing evidence, if a poll would still find out more."""
    if scorer.inputs.is_reading_history:
        return ["Prometheus's past alerts are still being read, so every count may yet grow"]
    return scorer.inference.evidence_notes()

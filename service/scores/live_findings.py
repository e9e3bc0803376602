"""Makes a live rule's finding, allowing for its changes, its routes and unread history."""

from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import are_muted
from alertscore.core.inference.diagnosis import diagnose, is_blind
from alertscore.core.rules.versions import KnownRule, Version, as_compared
from alertscore.core.scoring.counts import Score, Window, score
from alertscore.core.scoring.findings import Finding, before_and_since
from alertscore.core.scoring.matching import Judgement, Role
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import DAY, WEEK, Millis
from alertscore.core.wording import counted
from alertscore.service.scores.scorer import Scorer


def live_finding(scorer: Scorer, judgement: Judgement, counts: Score, window: Window) -> Finding:
    """What is wrong with a live rule, if enough of its history is known to say."""
    finding = _finding_since_last_change(scorer, judgement, counts, window)
    known = scorer.inputs.rules.get(judgement.alerts.rule)
    removed = known.absences[-1][0] if known and known.absences and not known.loaded else None
    if removed is not None and not (judgement.alerts.start > removed).any():
        return replace(finding, next_step="It has been removed, so there is nothing to do.")
    if scorer.inputs.is_reading_history and finding.kind in ("quiet", "healthy"):
        return Finding(
            "too little evidence", "Its history is still being read.", "Check again later."
        )
    if finding.kind == "quiet" and any(end == OPEN for _, end in judgement.settings.unread):
        step = "Look at the notes on the scores for the reason."
        return Finding("too little evidence", "Its alerts are not being read.", step)
    return unless_unassigned(scorer, judgement, counts, finding)


def unless_unassigned(
    scorer: Scorer, judgement: Judgement, counts: Score, finding: Finding
) -> Finding:
    """Doubt the finding `blind` if it rests on the misses of incidents that name no rule."""
    assigned = replace(counts.events, fn=counts.events.fn - counts.unscoped_fn)
    if finding.kind != "blind" or not counts.unscoped_fn or is_blind(assigned):
        return finding
    step = "Name the rule on the incidents that it should catch, or set its `covers`."
    # A sender reports only the rules that fire, so an incident may be the job of one never heard.
    if not (scorer.inputs.sent_rules and scorer.is_exact_by_default(judgement.settings)):
        return replace(finding, next_step=f"These incidents may not be its job. {step}")
    unassigned = counted(counts.unscoped_fn, "incident")
    summary = f"It did not catch {unassigned} that may not be its job."
    return Finding("too little evidence", summary, step)


def _finding_since_last_change(
    scorer: Scorer, judgement: Judgement, counts: Score, window: Window
) -> Finding:
    """The finding for the part of a window since the rule was last changed."""
    rule = judgement.alerts.rule
    duplicate = scorer.inference.duplicates.get(rule) if judgement.attribution else None
    rules = scorer.rule_context(rule).rules
    around = around_last_change(scorer.inputs.rules.get(rule), judgement.alerts, window)
    if around is None:
        return _unless_muted(
            scorer, diagnose(judgement, counts, window, rules, duplicate), judgement, window
        )

    # What an earlier version did is no reason to change this one.
    before, since = around
    scores = score(judgement, before), score(judgement, since)
    finding = diagnose(judgement, scores[1], since, rules, duplicate)
    if finding.kind in ("quiet", "healthy") and since.end - since.start < WEEK:
        summary = "It was changed too recently to say how it does now."
        finding = Finding("too little evidence", summary, "Wait for a week.")
    finding = _unless_muted(scorer, finding, judgement, since)
    return replace(finding, summary=f"{finding.summary} {before_and_since(*scores)}")


def around_last_change(
    rule: KnownRule | None, alerts: AlertTable, window: Window
) -> tuple[Window, Window] | None:
    """The times before and since a rule's last change, or None if that is not in the window.

    The time before is as long as the window, unless the rule had another change in it.
    """
    times = [at for at in _lasting_changes(rule, alerts) if at <= window.end] if rule else []
    if not times or times[-1] <= window.start:
        return None
    *earlier, changed = times
    start = max([changed - (window.end - window.start), *earlier])
    return Window(start, changed), Window(changed, window.end)


def _lasting_changes(rule: KnownRule, alerts: AlertTable) -> list[Millis]:
    """When a rule was changed, leaving out what was undone within a day and raised no alert."""
    kept: list[Version] = []
    for version in rule.versions:
        if len(kept) > 1 and as_compared(kept[-2]) == as_compared(version):
            trial = Window(kept[-1].at, version.at)
            if trial.end - trial.start < DAY and not trial.holds(alerts.start).any():
                kept.pop()
                continue
        kept.append(version)
    return [version.at for version in kept[1:]]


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

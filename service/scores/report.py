"""The scores of the live rules."""

from collections.abc import Callable, Container, Mapping
from datetime import tzinfo
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import JudgedFirings, NotificationReport
from alertscore.core.errors import InputError
from alertscore.core.inference.inferred import Inferred
from alertscore.core.inference.questions import Questions, Unanswered
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import Routing
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Score, Window, count
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.overall import Overall, accounted_for_by, matched_incidents, overall
from alertscore.core.scoring.reasons import Listing
from alertscore.core.times import Millis, format_time
from alertscore.service.scores.live_findings import around_last_change, live_finding
from alertscore.service.scores.live_notes import evidence_notes
from alertscore.service.scores.messages import ESTIMATED, notify
from alertscore.service.scores.questions import zone_notes
from alertscore.service.scores.rule_result import (
    INFERRED,
    NO_RECORD,
    CountsAroundChange,
    RuleResult,
    assumed_ends,
    circular_notes,
    fix_first,
    missing_ends,
)
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.timelines import Timeline, Timelines


class ReportRequest(Struct, frozen=True):
    length: Millis  # of the window
    rule: str | None = None  # this one alone, with its events and no figures across rules
    events: bool = False
    old_routing: Routing | None = None  # to compare the messages with


class Report(Struct, frozen=True):
    window: Window
    rules: list[RuleResult]  # worst first
    notes: list[str]
    overall: Overall | None
    uncaught: list[Incident]
    # If events were asked for. It judges a rule again, so that only one is in memory at a time.
    listing: Callable[[str], Listing] | None
    zone: tzinfo
    # These two need inference.
    timelines: list[Timeline] | None = None
    questions: Questions | None = None
    notified: NotificationReport | None = None
    notified_before: NotificationReport | None = None  # under the old routing


def build_report(
    request: ReportRequest, scorer: Scorer, inferred: Mapping[str, Inferred] = {}
) -> Report:
    """Score every rule, or the one asked for, over the scorer's latest window.

    `inferred` is what is known already of some rules, from the same events.
    """
    window = scorer.window(request.length)
    only = request.rule
    if only is not None:
        scorer.require(only)
    incidents = scorer.inputs.record.incidents
    paging = scorer.inputs.paging
    if request.old_routing and not paging.routing:
        raise InputError("--alertmanager-baseline needs --alertmanager, the config to try")
    infers = scorer.infers() and only is None
    listed = Window(window.start, scorer.at)  # with the incidents whose alerts are still unread
    rows = range(len(incidents))[listed.rows(incidents.start)] if infers else ()
    timelines = Timelines(scorer, rows, coincidences=False)

    results = []
    firings = []
    matched = np.zeros(len(incidents), dtype=bool)
    accounted_for = matched.copy()
    unanswered = []
    # One rule's messages depend on the others, which share its groups and may inhibit it.
    names = scorer.rule_names() if only is None or paging.routing else [only]
    for name in names:
        judgement = scorer.judge(name, inferred.get(name))
        if paging.routing:
            firings.append(JudgedFirings.of(judgement))
        if only not in (None, name):
            continue
        results.append(live_result(scorer, judgement, window))
        matched |= matched_incidents(judgement)
        accounted_for |= accounted_for_by(judgement)
        if infers:
            timelines.add(judgement)
            unanswered.append(Unanswered.of(judgement))
    informed = scorer.knowing(accounted_for) if only is None else scorer
    results = [with_hidden_misses(informed, result) for result in results]

    def notified_under(routing: Routing | None) -> NotificationReport | None:
        if routing is None:
            return None
        (sent,) = notify(scorer, firings, [window], replace(paging, routing=routing))
        if only is None:
            return sent
        matched_ids = {incidents.events[row].id for row in np.flatnonzero(matched).tolist()}
        return _messages_of_rule(sent, only, matched_ids)

    def listing(name: str) -> Listing:
        return Listing(scorer.judge(name, inferred.get(name)), window)

    sent = notified_under(paging.routing)
    if sent:
        results = [replace(result, notifications=sent.rules.get(result.rule)) for result in results]
    results.sort(key=lambda result: fix_first(result.score, result.finding, result.notifications))
    scores = [result.score for result in results]
    across = (
        overall(scores, [matched], scorer.inputs, scorer.settings(), window)
        if only is None
        else None
    )
    asked = scorer.inference.questions(unanswered) if infers else None
    notes = zone_notes(scorer.inputs.record, across, asked)
    notes += _notes(scorer, scores, window, has_messages=paging.routing is not None)
    lists_events = request.events or only is not None
    return Report(
        window,
        results,
        notes=notes,
        overall=across,
        uncaught=[incidents.events[row] for row in across.uncaught.tolist()] if across else [],
        listing=listing if lists_events else None,
        zone=scorer.config.zone,
        notified=sent,
        notified_before=notified_under(request.old_routing),
        timelines=timelines.finish() if infers else None,
        questions=asked,
    )


def _messages_of_rule(
    sent: NotificationReport, rule: str, incident_ids: Container[str]
) -> NotificationReport | None:
    """Narrow the messages to those that hold a rule's alerts, and to the incidents it matched.

    None for a Grafana rule, whose messages are not simulated.
    """
    if rule not in sent.rules:
        return None
    told = {key: told for key, told in sent.told.items() if key in incident_ids}
    return replace(sent, overall=sent.rules[rule], rules={rule: sent.rules[rule]}, told=told)


def _notes(scorer: Scorer, scores: list[Score], window: Window, has_messages: bool) -> list[str]:
    """What the reader should know before trusting the report's figures."""
    notes = []
    if not all(score.events.sees_misses for score in scores):
        notes.append(NO_RECORD)
    if any(score.assumed_fn is not None and score.events.sees_misses for score in scores):
        notes.append(INFERRED)
    starts = (int(table.start[-1]) for table in scorer.inputs.alerts.values() if len(table))
    if (latest := max(starts, default=window.end)) <= window.start:
        notes.append(f"the last alert began at {format_time(latest)}, before this window")
    notes += evidence_notes(scorer, window)
    if not has_messages and any(score.events.fp for score in scores):
        notes.append(ESTIMATED)
    incidents = scorer.inputs.record.incidents.events
    inside = [incident for incident in incidents if window.start < incident.start <= window.end]
    notes += missing_ends(inside, scorer.settings().open_incident_limit, scorer.at)
    return notes + assumed_ends(inside)


def live_result(scorer: Scorer, judgement: Judgement, window: Window) -> RuleResult:
    """A rule's result, with what its loaded versions add: notes, and its latest change."""
    result = RuleResult.of(judgement, window, partial(live_finding, scorer))
    known_rule = scorer.inputs.rules.get(result.rule)
    if known_rule is None:
        return result
    notes = list(result.notes)
    if not known_rule.loaded:
        notes.append("no longer loaded, so later incidents do not count as misses")
    notes += circular_notes(scorer.config, known_rule.current)
    return replace(result, notes=notes, change=_latest_change(known_rule, judgement, window))


def with_hidden_misses(scorer: Scorer, result: RuleResult) -> RuleResult:
    """Mark a result that may lack misses, which depends on what the other rules caught."""
    score = scorer.with_hidden_misses(result.score, result.settings, result.window)
    return replace(result, score=score)


def _latest_change(
    rule: KnownRule, judgement: Judgement, window: Window
) -> CountsAroundChange | None:
    """The counts before and since a rule's last edit, if that lies in the window."""
    around = around_last_change(rule, judgement.alerts, window)
    if around is None:
        return None
    before, since = around
    return CountsAroundChange(since.start, count(judgement, before), count(judgement, since))

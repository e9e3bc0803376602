"""The scores of the live rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from alertscore.core.attribution.suggestions import Question, questions_of
from alertscore.core.errors import InputError
from alertscore.core.notify.notifications import Firings, Notified
from alertscore.core.record.events import Incident
from alertscore.core.rules.known import KnownRule
from alertscore.core.rules.routing import Routing
from alertscore.core.scoring.listing import Listing
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.overall import Overall, matched_incidents
from alertscore.core.scoring.windows import Window, count
from alertscore.core.times import Millis
from alertscore.service.scores.notifying import ESTIMATED, notify
from alertscore.service.scores.questions import Questions, RuleQuestion, rule_questions
from alertscore.service.scores.results import (
    INFERRED,
    NO_RECORD,
    RuleChange,
    RuleResult,
    assumed_ends,
    circular_notes,
    fix_first,
)
from alertscore.service.scores.scorer import Scorer
from alertscore.service.scores.timelines import Timeline, Timelines


@dataclass(frozen=True, slots=True)
class ReportRequest:
    length: Millis  # of the window, which ends at the scorer's time
    rule: str | None = None  # this one alone, with its events and no figures across rules
    events: bool = False
    old_routing: Routing | None = None  # to compare the messages with


@dataclass(frozen=True, slots=True)
class Report:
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
    notified: Notified | None = None
    notified_before: Notified | None = None  # under the old routing


def build_report(request: ReportRequest, scorer: Scorer) -> Report:
    window, alone = Window.ending(scorer.at, request.length), request.rule
    if alone is not None:
        scorer.require(alone)
    results, matched = [], np.zeros(len(scorer.inputs.record.incidents), dtype=bool)
    infers, starts = scorer.infers() and alone is None, scorer.inputs.record.incidents.start
    rows = range(len(starts))[window.rows(starts)] if infers else ()
    timelines = Timelines(scorer, rows, coincidences=False)
    questions, about_rules = list[Question](), list[RuleQuestion]()
    paging, firings = scorer.inputs.paging, []
    if request.old_routing and not paging.routing:
        raise InputError("--alertmanager-baseline needs --alertmanager, the config to try")
    for name in scorer.rule_names() if alone is None or paging.routing else [alone]:
        judgement = scorer.judge(name)
        firings += [Firings.of(judgement)] if paging.routing else []
        if alone not in (None, name):
            continue
        results.append(live_result(scorer, judgement, window))
        matched |= matched_incidents(judgement)
        if infers:
            timelines.add(judgement)
            questions += questions_of(judgement)
            about_rules += rule_questions(judgement)
    sent, before = (
        notify(scorer, firings, [window], replace(paging, routing=routing))[0] if routing else None
        for routing in (paging.routing, request.old_routing)
    )
    if sent:
        results = [replace(result, notifications=sent.rules[result.rule]) for result in results]
    results.sort(key=lambda each: fix_first(each.score, each.finding, each.notifications))
    scores = [result.score for result in results]
    across = scorer.overall(scores, [matched], window) if alone is None else None
    incidents, listed = scorer.inputs.record.incidents.events, request.events or alone is not None
    return Report(
        window,
        results,
        notes=([] if all(s.events.sees_misses for s in scores) else [NO_RECORD])
        + [INFERRED] * any(s.assumed_fn is not None and s.events.sees_misses for s in scores)
        + scorer.lacks_evidence()
        + [ESTIMATED] * (not sent and any(s.events.fp for s in scores))
        + assumed_ends([i for i in incidents if window.start < i.start <= window.end]),
        overall=across,
        uncaught=[incidents[row] for row in across.uncaught.tolist()] if across else [],
        listing=(lambda name: Listing(scorer.judge(name), window)) if listed else None,
        zone=scorer.config.zone,
        notified=sent,
        notified_before=before,
        timelines=timelines.finish() if infers else None,
        questions=Questions.of(questions, about_rules, scorer.context) if infers else None,
    )


def live_result(scorer: Scorer, judgement: Judgement, window: Window) -> RuleResult:
    result = RuleResult.of(judgement, window, scorer.finding)
    if (known := scorer.inputs.rules.get(result.rule)) is None:
        return result
    notes = list(result.notes)
    if not known.loaded:
        notes.append("is no longer loaded, so later incidents are not its misses")
    notes += circular_notes(scorer.config, known.current)
    return replace(result, notes=notes, change=_latest_change(known, judgement, window))


def _latest_change(known: KnownRule, judgement: Judgement, window: Window) -> RuleChange | None:
    times = [version.at for version in known.versions[1:] if version.at <= window.end]
    if not times or times[-1] <= window.start:
        return None
    start = max([times[-1] - (window.end - window.start), *times[:-1]])
    before, since = Window(start, times[-1]), Window(times[-1], window.end)
    return RuleChange(times[-1], count(judgement, before), count(judgement, since))

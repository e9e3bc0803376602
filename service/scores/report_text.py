"""A report as text and as JSON: the scorecard, and one rule in detail."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Score
from alertscore.core.scoring.figures import Figure, wilson
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.overall import FIGURES, Overall, noise_makers
from alertscore.core.times import format_time, seconds
from alertscore.core.wording import counted, some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Heading, Table, Text
from alertscore.service.formats.text import Json
from alertscore.service.scores.messages import notification_blocks, notified_json
from alertscore.service.scores.questions import questions_json
from alertscore.service.scores.report import Report
from alertscore.service.scores.rule_result import RuleResult, noise_of
from alertscore.service.scores.score_json import (
    events_json,
    lazy_listing_json,
    partial_figures,
    rule_json,
)
from alertscore.service.scores.score_tables import (
    SCORE_HEADER,
    behaviour_table,
    event_tables,
    footnotes,
    score_cells,
)
from alertscore.service.scores.timelines import story, timeline_json

_INCIDENTS = 30


def report_blocks(report: Report) -> list[Block]:
    """A report as text: the scorecard, then what to do, then any rules in detail."""
    results = report.rules
    window = report.window
    blocks: list[Block] = [
        Heading(
            f"Scores for the {f.length(window.end - window.start)} up to {f.moment(window.end)} UTC"
        )
    ]
    if not results:
        return [
            *blocks,
            Text(
                "No rule is scored, since none has been read and none has fired by this time. To "
                "read your rules, run: alertscore poll --prometheus URL"
            ),
        ]
    if report.timelines is not None:
        blocks += _headline(report)
    shown = [result for result in results if result.finding.kind != "quiet" or report.listing]
    rows = [
        [result.rule, result.score.alerts, *score_cells(result.score), result.finding.kind]
        for result in shown
    ]
    blocks.append(Table(["Rule", "Alerts", *SCORE_HEADER, "Finding"], rows))
    if rows:
        blocks.append(
            Text("TP is incidents caught, FP is false alarms, and FN is incidents missed.")
        )
    quiet = [result.rule for result in results if result.finding.kind == "quiet"]
    if quiet and not report.listing:
        names = ", ".join(quiet)
        blocks.append(Text(f"These rules did not fire, and have no known miss: {names}."))
    if report.overall:
        blocks += _overall(report.overall, report.timelines is not None)
    blocks += footnotes(
        [(result.rule, result.score, result.notes) for result in results], report.notes
    )
    blocks += _changes(results)
    blocks += notification_blocks(report.notified, report.notified_before)
    if report.timelines is not None:
        blocks += _inferred_blocks(report)
    if report.listing:
        for result in results:
            finding = result.finding
            blocks += [Heading(result.rule), Text(f"{finding.summary} {finding.next_step}")]
            blocks += [behaviour_table([(result.rule, result.score)]), _time_table(result.score)]
            blocks += event_tables(report.listing(result.rule))
    return blocks


def _headline(report: Report) -> Iterator[Block]:
    overall = report.overall
    if overall and overall.incidents + overall.just_matched:
        total = overall.incidents + overall.just_matched
        caught = f"{overall.matched + overall.just_matched} of {counted(total, 'incident')}"
        if overall.is_circular:
            confirmed = counted(total, "incident")
            yield Text(f"You confirmed {confirmed} that your alerts suggested.", strong=True)
            yield Text("Such incidents cannot show a miss. Record any outage that raised no alert.")
        else:
            at_least = "at least " if overall.may_have_caught_more else ""
            yield Text(f"Your rules caught {at_least}{caught}.", strong=True)
    scores = [result.score for result in report.rules]
    noise = {result.rule: noise_of(result.score, result.notifications) for result in report.rules}
    names, share = noise_makers(noise, scores)
    unreviewed = Counter({result.rule: result.score.unreviewed for result in report.rules})
    if share:
        what = "false messages" if report.notified else "false pages"
        known = " that are known so far" if unreviewed.total() else ""
        yield Text(f"{share:.0%} of the {what}{known} come from {some(names)}.", strong=True)
    elif unreviewed.total():
        names = [rule for rule, count in unreviewed.most_common() if count]
        alerts = counted(unreviewed.total(), "alert")
        yield Text(f"Nobody has judged {alerts} yet, from {some(names)}.", strong=True)


def _inferred_blocks(report: Report) -> Iterator[Block]:
    """The parts that only inference gives: what to do, the incidents, and the questions."""
    faults = [
        (result.rule, result.finding) for result in report.rules if result.finding.kind in FAULTS
    ]
    if faults and not report.listing:
        yield Heading("What to do")
        yield from (
            Text(f"{rule}: {finding.summary} {finding.next_step}") for rule, finding in faults
        )
    if timelines := report.timelines:
        if len(timelines) > _INCIDENTS:
            yield Heading(f"Incidents, the latest {_INCIDENTS} of {len(timelines)}")
        else:
            yield Heading("Incidents")
        rows = [
            [f.minute(timeline.incident.start), timeline.incident.name, story(timeline)]
            for timeline in timelines[-_INCIDENTS:]
        ]
        yield Table(["Start (UTC)", "Incident", "Rules"], rows)
    if report.questions and report.questions.count:
        yield Text(
            f"To see {counted(report.questions.count, 'open question')}, run: alertscore "
            "incident suggest"
        )


def _overall(overall: Overall, inferred: bool) -> Iterator[Block]:
    micro = overall.micro
    if overall.coverage is not None and not inferred:
        coverage = f.amount(Figure(overall.coverage, overall.may_have_caught_more), 2)
        yield Text(
            f"Coverage {coverage}: some alert matched "
            f"{overall.matched} of {counted(overall.incidents, 'incident')}."
        )
    if micro.tp + micro.fp + micro.fn:
        micros = ", ".join(f.share(getattr(overall.figures, name)) for name in FIGURES)
        macros = ", ".join(
            f.share(replace(getattr(overall.figures, name), value=overall.macro[name]))
            for name in FIGURES
        )
        yield Text(f"Precision, recall and F1 across rules: micro {micros}; macro {macros}.")


def _changes(results: Sequence[RuleResult]) -> Iterator[Block]:
    rows = [
        [
            result.rule,
            f"{side} {f.moment(result.change.at)}",
            *score_cells(counts),
            f.amount(counts.figures.false_alarms_per_week, 1),
        ]
        for result in results
        if result.change
        for side, counts in (("before", result.change.before), ("since", result.change.since))
    ]
    if rows:
        yield Heading("Rules that changed")
        yield Table(["Rule", "When", *SCORE_HEADER, "FP/week"], rows)


def _time_table(score: Score) -> Table:
    time = f.time_cells(score)
    rows = [
        ["Firing", f"TP {time['tp']}", f"FP {time['fp']}"],
        ["Silent", f"FN {time['fn']}", f"TN {time['tn']}"],
    ]
    return Table(["Time", "In an incident", "Outside"], rows)


def report_json(report: Report) -> Json:
    """A report as JSON for `json_chunks`, whose rules and events are made as they are written."""
    data: Json = {
        "at": format_time(report.window.end),
        "window_seconds": seconds(report.window.end - report.window.start),
        "notes": report.notes,
        "rules": (
            rule_json(result)
            | (lazy_listing_json(report.listing(result.rule)) if report.listing else {})
            for result in report.rules
        ),
    }
    data |= notified_json(report.notified, report.notified_before)
    if report.overall:
        data["overall"] = _overall_json(report.overall, report.uncaught)
    data["inferred"] = any(result.score.assumed_fn is not None for result in report.rules)
    if report.timelines is not None and report.questions is not None:
        data["timelines"] = map(timeline_json, report.timelines)
        data["questions"] = questions_json(report.questions, report.zone)
    return data


def _overall_json(overall: Overall, uncaught: Sequence[Incident]) -> Json:
    return {
        "macro": overall.macro,
        "micro": events_json(overall.micro, overall.figures),
        "partial": partial_figures(overall.figures),
        "coverage": {
            "matched": overall.matched,
            "incidents": overall.incidents,
            "ratio": overall.coverage,
            "partial": overall.may_have_caught_more,
            "interval": wilson(overall.matched, overall.incidents),
            "uncaught": [incident.id for incident in uncaught],
        },
    }

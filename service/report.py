"""Live scores, counted from a snapshot of the store."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alertscore.core.errors import quoted, suggest
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.overall import badness, matched_incidents, overall
from alertscore.core.scoring.windows import Score, Window, count, score
from alertscore.core.times import Millis, format_time, seconds
from alertscore.service import shapes
from alertscore.service.config import Config
from alertscore.service.errors import NotFoundError
from alertscore.service.events import Event
from alertscore.service.shapes import Json
from alertscore.service.snapshot import Snapshot


def rule_names(snapshot: Snapshot, config: Config, at: Millis) -> list[str]:
    starts = snapshot.record.incidents.start
    names = {rule for rule, table in snapshot.alerts.items() if len(table) and table.start[0] <= at}
    names |= {rule for rule, rows in snapshot.record.named.items() if starts[rows[0]] <= at}
    names |= {rule for rule, known in snapshot.rules.items() if known.loaded}
    return sorted((names | config.rules.keys()) - set(config.exclude_rules))


def judge_rule(snapshot: Snapshot, config: Config, rule: str, at: Millis) -> Judgement:
    alerts, known = snapshot.alerts_of(rule), snapshot.rules.get(rule)
    if known and known.since is not None and len(alerts) and alerts.start[0] < known.since:
        # An alert proves that the rule existed, and it may have caught an incident under way.
        first, incidents, settings = (
            alerts.start[0],
            snapshot.record.incidents,
            config.settings(rule, known),
        )
        under_way = incidents.start[
            incidents.ends(settings.open_incident_limit) + settings.grace >= first
        ]
        known = known.model_copy(update={"since": int(under_way.min(initial=first))})
    return judge(alerts, snapshot.record, config.settings(rule, known, at), at)


def count_matched(snapshot: Snapshot, config: Config, alerts: Sequence[Event], at: Millis) -> int:
    """How many of these alerts match a recorded incident."""
    ids, matched = {event.id for event in alerts}, 0
    for rule in {str(event.rule) for event in alerts}:
        j = judge_rule(snapshot, config, rule, at)
        rows = np.flatnonzero((j.alert_incident >= 0) & (j.alert_incident < j.recorded))
        matched += sum(j.alerts.id(row) in ids for row in rows.tolist())
    return matched


def require_live(snapshot: Snapshot, config: Config, rule: str, at: Millis) -> None:
    if rule not in (names := rule_names(snapshot, config, at)):
        advice = "it is in exclude_rules" if rule in config.exclude_rules else suggest(rule, names)
        raise NotFoundError(f"no rule {quoted(rule)} is scored; {advice}")


def rule_json(
    snapshot: Snapshot, config: Config, judgement: Judgement, window: Window, result: Score
) -> Json:
    rule = judgement.alerts.rule
    entry = shapes.score_json(
        rule, result, judgement.settings, shapes.is_unscoped(judgement, window)
    )
    if known := snapshot.rules.get(rule):
        if not known.loaded:
            entry["notes"].append("is no longer loaded; add it to exclude_rules to stop scoring it")
        if config.signals:
            entry["notes"] += shapes.circular_notes(config, known.current())
        times = [version.at for version in known.versions[1:] if version.at <= window.end]
        if times and times[-1] > window.start:
            before = Window.ending(times[-1], window.end - window.start)
            entry["change"] = {
                "at": format_time(times[-1]),
                "before": shapes.counts_json(
                    count(judgement, replace(before, start=max([before.start, *times[:-1]])))
                ),
                "since": shapes.counts_json(count(judgement, Window(times[-1], window.end))),
            }
    return entry


def build_report(
    snapshot: Snapshot,
    config: Config,
    window: Window,
    rule: str | None = None,
    details: bool = False,
) -> Json:
    """Worst rule first. With `rule`, that one alone and no figures across rules."""
    at = window.end
    if rule is not None:
        require_live(snapshot, config, rule, at)
    scored, matches = [], []
    for name in rule_names(snapshot, config, at) if rule is None else [rule]:
        judgement = judge_rule(snapshot, config, name, at)
        result = score(judgement, window)
        entry = rule_json(snapshot, config, judgement, window, result)
        if details or rule is not None:
            entry |= shapes.details_json(judgement, window)
        scored.append((result, entry))
        matches.append(matched_incidents(judgement))
    scored.sort(key=lambda pair: (-badness(pair[0]), -pair[0].alerts))
    scores = [result for result, _ in scored]
    report: Json = {
        "at": format_time(at),
        "window_seconds": seconds(at - window.start),
        "notes": [] if all(s.events.sees_misses for s in scores) else [shapes.NO_RECORD],
        "rules": [entry for _, entry in scored],
    }
    if rule is None:
        across = overall(scores, matches, snapshot.record, config.settings("", now=at), window)
        report["overall"] = shapes.overall_json(across, snapshot.record)
    return report

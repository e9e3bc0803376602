"""Checking recent changes to rules, by replaying each previous version beside the loaded one."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.firing.overlap import meets
from alertscore.core.record.answers import SILENCED, said, said_of
from alertscore.core.record.events import Incident, identity
from alertscore.core.rules.rule import Rule, label_names
from alertscore.core.rules.versions import Version
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import DAY, Millis, format_time
from alertscore.service.advice.result import PossibleOutage
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.rules.rule_text import definition
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.result import Replay, RuleReplay
from alertscore.service.replay.run import Run
from alertscore.service.scores.score_json import incident_json
from alertscore.service.scores.scorer import Scorer
from alertscore.service.search.protection import Protection, protected_alerts

WATCHED_FOR = 90 * DAY
_MOST_QUESTIONS = 5  # for one rule


class WatchResult(Struct, frozen=True, kw_only=True):
    """What the previous version of a rule would have done since it was changed."""

    rule: str
    at: Millis
    previous: Sequence[Rule]
    is_removed: bool
    is_loosened: bool = False
    problem: Unjudged | None = None  # why it could not be replayed, so that nothing is known
    lost: Sequence[Incident] = ()
    silenced: Sequence[PossibleOutage] = ()  # firings outside its habit, with no incident yet


def question_id(outage: PossibleOutage) -> str:
    return SILENCED + identity("silenced", outage.rule, outage.labels, outage.start)


def loss_id(rule: str, at: Millis, lost: Sequence[Incident]) -> str:
    """The id under which the user accepts what a change lost. One more loss gives another id."""
    return SILENCED + identity("lost", rule, {incident.id: "lost" for incident in lost}, at)


def recent_changes(scorer: Scorer) -> dict[str, tuple[Millis, Version]]:
    """For each rule that was lately changed or removed: when, and the version until then."""
    changes = {}
    for name, known in scorer.inputs.rules.items():
        if known.loaded and len(known.versions) > 1:
            changes[name] = known.versions[-1].at, known.versions[-2]
        elif not known.loaded and known.versions and known.absences:
            changes[name] = known.absences[-1][0], known.versions[-1]
    return {
        name: (at, version)
        for name, (at, version) in changes.items()
        if scorer.at - at < WATCHED_FOR and version.rules
        if name not in scorer.config.exclude_rules
    }


def watch(
    rules: Sequence[Rule], run: Run, progress: Progress = lambda _: None
) -> list[WatchResult]:
    """Replay the current rules against their previous versions, to see what each change lost."""
    changes = recent_changes(run.scorer)
    if not changes:
        return []
    versions = [version for _, version in changes.values()]
    recordings = {(r.name, r.expr): r for version in versions for r in version.recordings or ()}
    replaced = {*changes, *(name for name, _ in recordings)}
    old = [rule for rule in rules if rule.name not in replaced]
    old += [*recordings.values(), *(rule for version in versions for rule in version.rules)]
    replay = run_replay(ReplayRequest(rules=rules, baseline=old, explain=False), run, progress)
    return [
        _result_of_change(rule, changes[rule.name][0], old, replay, run)
        for rule in replay.rules
        if rule.name in changes and rule.baseline
    ]


def _result_of_change(
    rule: RuleReplay, at: Millis, rule_set: Sequence[Rule], replay: Replay, run: Run
) -> WatchResult:
    assert rule.baseline is not None
    old, new = rule.baseline, rule.candidate
    watched = WatchResult(rule=rule.name, at=at, previous=old.rules, is_removed=rule.is_removed)
    if old.in_range is None or (new.rules and not (new.in_range or new.dead)):
        otherwise = Unjudged(rule.message or "it could not be replayed")
        return replace(watched, problem=old.problem or otherwise)
    lost = replay.change.rules[rule.name].lost
    if watched.is_removed:  # another rule may have taken its place
        lost = [catch.incident for catch in replay.change.lost if catch.incident in lost]
    answers = run.scorer.inputs.answers.get(rule.name, {})
    # An outage may be written down long after it happened, and after the change too.
    lost = [incident for incident in lost if said_of(answers, incident) is not False]
    if said(run.scorer.inputs.answers.get("", {}), loss_id(rule.name, at, lost)) is False:
        lost = []
    protections = [Protection(run, r, rule_set, old.in_range, replay.uncaught) for r in old.rules]
    return replace(
        watched,
        is_loosened=new.in_range is not None
        and not meets(old.in_range.judgement.alerts, new.in_range.judgement.alerts).all(),
        lost=lost,
        silenced=list(_silenced(protections, rule, at, replay))[-_MOST_QUESTIONS:],
    )


def _silenced(
    protections: Sequence[Protection], rule: RuleReplay, at: Millis, replay: Replay
) -> Iterator[PossibleOutage]:
    alerts = protected_alerts(protections)
    is_silenced = protections[0].run.scorer.inputs.record.is_outside(alerts.start)
    is_silenced &= alerts.start >= at
    if in_range := rule.candidate.in_range:
        # The rule's own labels may be what was changed.
        rule_labels = label_names([*rule.candidate.rules, *(p.rule for p in protections)])
        is_silenced &= ~meets(alerts, in_range.judgement.alerts, ignoring=rule_labels)
    for row in is_silenced.nonzero()[0].tolist():
        start, end = int(alerts.start[row]), min(int(alerts.end[row]), replay.window.end)
        yield PossibleOutage(rule.name, alerts.labels(row), start - protections[0].rule.hold, end)


def watch_json(changes: Sequence[WatchResult]) -> Json:
    return {"changes": list(map(_change_json, changes))}


def _change_json(change: WatchResult) -> Json:
    return {
        "rule": change.rule,
        "at": format_time(change.at),
        "removed": change.is_removed,
        "previous": definition(change.previous),
        "problem": change.problem.reason if change.problem else None,
        "lost": list(map(incident_json, change.lost)),
        "loss_id": loss_id(change.rule, change.at, change.lost) if change.lost else None,
        "questions": [
            {
                "id": question_id(outage),
                "labels": outage.labels,
                "subject": outage.subject,
                **span_json(outage.start, outage.end),
            }
            for outage in change.silenced
        ],
    }

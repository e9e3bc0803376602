"""Run rules on every segment of the history, compare, and check.

Snapshots, routes, drills and inference are imported only by a replay that has them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.gate.check import check
from alertscore.core.gate.compare import compare
from alertscore.core.gate.outcome import Outcome, RuleOutcome
from alertscore.core.record.events import Incident
from alertscore.core.rules import recording
from alertscore.core.rules.heartbeats import is_heartbeat, stopped_heartbeats
from alertscore.core.rules.rule import by_name
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.wording import counted, some
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay import diagnostics
from alertscore.service.replay.engine import Engine, FiredRule
from alertscore.service.replay.expired_incidents import expired_for, incidents_except
from alertscore.service.replay.range_segment import (
    FailedPair,
    FiredPair,
    RangeJudge,
    fire_pair,
    fire_pairs,
    unscored,
)
from alertscore.service.replay.request import Pair, ReplayRequest
from alertscore.service.replay.result import DrillSegment, Messages, Replay, RuleReplay
from alertscore.service.replay.rule_expectations import is_live
from alertscore.service.replay.run import Run
from alertscore.service.scores.rule_result import INFERRED, missing_ends
from alertscore.service.scores.scorer import Scorer

if TYPE_CHECKING:
    from alertscore.core.drills.results import DrillResult, DrillResults
    from alertscore.service.replay.replay_evidence import SetEvidence

_ONLY_SUGGESTED = (
    "your alerts suggested every recorded incident, and such incidents cannot show a miss; record "
    "any outage that raised no alert"
)
_NO_INCIDENTS = (
    "no incident is recorded, so alerts that match nothing are unreviewed rather than false"
)
_FIRING, _EVIDENCE, _JUDGING, _DRILLS = 0.5, 0.15, 0.15, 0.2  # shares of the progress bar


def run_replay(request: ReplayRequest, run: Run, progress: Progress = lambda _: None) -> Replay:
    """Replay rules beside their baseline, if there is one, and check the change by the policy."""
    if request.verify:
        diagnostics.server_to_verify(run.history)
    pairs = request.pairs(run.scorer.config.exclude_rules)
    whole = run.engine.window if run.engine else _window_of_snapshots(run)

    fired: dict[str, FiredPair | FailedPair] = {}
    judge = None
    if engine := run.engine:
        fired = fire_pairs(pairs, request, engine, share_of(progress, 0, 1, _FIRING))
        part = share_of(progress, _FIRING, 1, _EVIDENCE)
        judge = RangeJudge(request, engine, run, _evidence(request, run, pairs, fired, part))

    replays = []
    for done, pair in enumerate(pairs, 1):
        replay = judge.replay(pair, fired[pair.name]) if judge else unscored(pair, "snapshots_only")
        if run.snapshots:
            from alertscore.service.replay.snapshot_segment import with_snapshots

            replay = with_snapshots(replay, pair, request, run)
        candidate = replace(
            replay.candidate,
            dead=request.why_dead_without_recordings(pair) or replay.candidate.dead,
            problem=replay.candidate.problem or _why_not_replayable(pair, request),
        )
        recordings = recording.read_by(pair.new, request.rules)
        replay = replace(replay, candidate=candidate, recordings=recordings)
        replays.append(_with_expired(replay, run) if request.policy.needs_incident else replay)
        progress(_FIRING + _EVIDENCE + _JUDGING * done / len(pairs))

    window = _spanning(
        [r.candidate.in_range.window for r in replays if r.candidate.in_range], whole
    )
    messages = Messages()
    if run.paging.routing or run.old_routing or request.routing:
        from alertscore.service.replay.replay_messages import simulate_messages

        messages = simulate_messages(replays, window, run, request)
    edited = [pair.name for pair in pairs if request.is_edited(pair)]
    if _is_for_vmalert(request, run):
        request = replace(request, refused={})
    drills = DrillSegment()
    if request.drills and request.baseline is not None:
        from alertscore.service.replay.drill_segment import drill_both

        part = share_of(progress, 1 - _DRILLS, 1, _DRILLS)
        drills = drill_both(request, run, pairs, replays, part)
    replay_of_set = conclude(request, replays, window, edited, messages, drills)
    unread_notes = [why.text for why in request.unread.values()]
    version_notes = run.snapshots.version_notes() if run.snapshots else []
    return replace(
        replay_of_set,
        has_range=run.history is not None,
        notes=[
            *_notes(request, run.scorer),
            *_notes_on_incidents(replays, window, run),
            *unread_notes,
            *version_notes,
        ],
        uncaught=judge.evidence.uncaught
        if judge and judge.evidence
        else _uncaught(replays, window, run),
    )


def conclude(
    request: ReplayRequest,
    replays: Sequence[RuleReplay],
    window: Window,
    edited: Sequence[str],
    messages: Messages,
    drills: DrillSegment,
) -> Replay:
    """Compare the two sides of these replays as rule sets, and check the change."""
    stopped = stopped_heartbeats(request.baseline or [], request.rules, request.renames)
    after = Outcome(
        rules={replay.name: replay.candidate.outcome_with(drills.after) for replay in replays},
        notified=messages.after,
        drilled=drills.after,
        unread=request.unread,
        refused=request.refused,
        stopped_heartbeats=[] if request.only else stopped,
    )
    before = Outcome(
        rules={
            replay.name: _as_baseline(
                replay.baseline.outcome_with(drills.before), replay, request, drills
            )
            for replay in replays
            if replay.baseline
        },
        notified=messages.before,
        drilled=_with_new_names(drills.before, request.renames),
        unread=request.unread if request.unread_before is None else request.unread_before,
        refused=request.refused_before,
    )
    change = compare(before, after, edited)
    return Replay(
        window=window,
        rules=[replay.with_messages(messages) for replay in replays],
        change=change,
        check=check(change, request.policy),
        notified=messages.after,
        notified_before=messages.before,
        drills=drills,
    )


def _as_baseline(
    old: RuleOutcome, replay: RuleReplay, request: ReplayRequest, drills: DrillSegment
) -> RuleOutcome:
    """Prepare an old outcome for `compare`: rename its catches, and add what must be kept."""
    name = replay.name
    weakened = request.weakened(Pair(name, replay.candidate.rules, old.rules))
    if old.problem and old.problem.obstacle == "invalid":  # so it is known never to have fired
        old, weakened = replace(old, problem=None), []
    return replace(
        old,
        catches=[replace(catch, rule=name) for catch in old.catches],
        protected=request.protected.get(name),
        untested=drills.untested.get(name),
        weakened=[rule for rule in weakened if not (rule in drills.excused or is_heartbeat(rule))],
    )


def _with_new_names(
    drilled: "DrillResults | None", renames: Mapping[str, str]
) -> "DrillResults | None":
    if drilled is None or not renames:
        return drilled
    new_names = {old: new for new, old in renames.items()}

    def renamed(results: Sequence["DrillResult"]) -> list["DrillResult"]:
        return [replace(r, rules=[new_names.get(name, name) for name in r.rules]) for r in results]

    return replace(drilled, results=renamed(drilled.results), breaches=renamed(drilled.breaches))


def _with_expired(replay: RuleReplay, run: Run) -> RuleReplay:
    """Add to the baseline the incidents that it may have caught, but that no history holds."""
    old = replay.baseline
    if old is None or not (old.in_range or old.on_snapshots):
        return replay
    seen = {*old.outcome.judged, *old.outcome.unjudged}
    return replace(replay, baseline=replace(old, expired=expired_for(old.rules, seen, run)))


def _is_for_vmalert(request: ReplayRequest, run: Run) -> bool:
    source = run.history or run.snapshots
    was_for_vmalert = any(rule.exports_labels for rule in request.baseline or ())
    return was_for_vmalert or bool(source and source.ruler().is_vmalert)


def _why_not_replayable(pair: Pair, request: ReplayRequest) -> Unjudged | None:
    """Why an edited rule cannot be replayed as it would run, or None if it can."""
    if request.is_edited(pair) and any(rule.reads_own_alerts for rule in pair.new):
        return Unjudged("reads its own ALERTS, which the history holds only for its old version")
    return None


def _uncaught(replays: Sequence[RuleReplay], window: Window, run: Run) -> list[Incident]:
    """Without inference: the incidents in the range that no rule of the baseline matched."""
    sides = [replay.baseline or replay.candidate for replay in replays]
    caught = {catch.incident.id for side in sides for catch in side.outcome.catches}
    return incidents_except(caught, window, run)


def _window_of_snapshots(run: Run) -> Window:
    """The time that the snapshots span, for a run that has no other history."""
    if replayer := run.snapshot_replayer(None):
        return replayer.window
    raise InputError("no snapshot lies between --start and --end")


def _evidence(
    request: ReplayRequest,
    run: Run,
    pairs: Sequence[Pair],
    fired: Mapping[str, FiredPair | FailedPair],
    progress: Progress,
) -> "SetEvidence | None":
    """Gather what inference learns from the whole rule set. None without inference."""
    scorer, engine = run.scorer, run.engine
    if engine is None or not scorer.infers():
        return None
    from alertscore.service.replay.replay_evidence import SetEvidence

    others = _fire_the_rest(request, pairs, engine, scorer)
    old, new = dict(others), dict(others)
    windows = []
    for pair in pairs:
        both = fired[pair.name]
        if isinstance(both, FailedPair):
            continue
        windows.append(both.window)
        if both.new:
            new[pair.name] = both.new
        if both.old:
            old[pair.old[0].name] = both.old
        elif request.baseline is None and not is_live(scorer, pair.replaces or pair.name):
            old[pair.name] = both.new  # with no baseline, the rule stands for its own old version
    window = _spanning(windows, engine.window)
    return SetEvidence.gather(run, window, old, new, progress)


def _fire_the_rest(
    request: ReplayRequest, pairs: Sequence[Pair], engine: Engine, scorer: Scorer
) -> dict[str, Sequence[FiredRule]]:
    """Run the rules outside `only` that the store has not seen, since inference needs them."""
    skipped = {*(pair.name for pair in pairs), *scorer.config.exclude_rules}
    rest = {}
    for name, rules in by_name(request.rules).items():
        if name not in skipped and not is_live(scorer, name):
            fired = fire_pair(Pair(name, rules, ()), request, engine, lambda _: None)
            if isinstance(fired, FiredPair):
                rest[name] = fired.new
    return rest


def _spanning(windows: Sequence[Window], otherwise: Window) -> Window:
    windows = windows or [otherwise]
    return Window(min(w.start for w in windows), max(w.end for w in windows), closed=True)


def _notes(request: ReplayRequest, scorer: Scorer) -> Iterator[str]:
    record = scorer.inputs.record
    if scorer.settings().unmatched == "auto" and not len(record.incidents):
        yield _NO_INCIDENTS
    elif len(record.incidents) and record.suggested.all():
        yield _ONLY_SUGGESTED
    elif scorer.infers():
        yield INFERRED
    new, old = by_name(request.rules), by_name(request.baseline or [])
    for name in () if request.only else scorer.config.exclude_rules:
        if request.is_edited(Pair(name, new.get(name, []), old.get(name, []))):
            yield f"{name} changed, but it is in exclude_rules, so its own alerts are not judged"


def _notes_on_incidents(replays: Sequence[RuleReplay], window: Window, run: Run) -> list[str]:
    """Notes on the incidents that have no end, and on those for which there are no samples."""
    scorer = run.scorer
    limit = scorer.settings().open_incident_limit
    notes = missing_ends(incidents_except((), window, run), limit, window.end)
    in_snapshots = {
        case.incident.id
        for replay in replays
        if replay.candidate.on_snapshots
        for case in replay.candidate.on_snapshots.cases
    }
    earlier = Window(run.range.start or 0, window.start - 1, closed=True)
    if older := [each.name for each in incidents_except(in_snapshots, earlier, run)]:
        notes.append(
            f"the samples begin after {counted(len(older), 'incident')} ({some(older, 3)}), so no "
            "rule is scored there"
        )
    return notes

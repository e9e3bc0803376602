"""The gates on a replay: those on each rule, and the one on the set as a whole."""

from collections.abc import Mapping, Sequence

from alertscore.core.attribution.expressions import dead_selectors
from alertscore.core.replay.gates import GateResult
from alertscore.core.replay.regressions import Margins, Moved, Regressions, first_catches
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.wording import some
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import ReplayResult, RuleReplay


def regressions_of(
    result: ReplayResult, margins: Margins, unread: Mapping[str, str]
) -> Regressions:
    """`unread`: the files that only the change makes unreadable."""
    replays, sent, sent_before = result.rules, result.notified, result.notified_before
    before, after = (
        first_catches(catch for replay in replays for catch in replay.catches(old))
        for old in (True, False)
    )
    gone = [catch for key, catch in before.items() if key not in after]
    lacking = {
        case.incident.id
        for replay in replays
        for case in replay.lost_on_snapshots
        if case.outcome == "not_enough_data"
    }
    incidents = len(set().union(*(replay.incidents for replay in replays)))
    old, new = (sum(replay.false_pages(old) for replay in replays) for old in (True, False))
    unit, untold, told_later, rerouted = "false pages", [], [], []
    if sent and sent_before:
        old, new = (side.overall.total.only_false or 0 for side in (sent_before, sent))
        unit = "messages of only false alarms"
        untold = [told.incident for told in sent.no_longer_told(sent_before)]
        for key in sent.told.keys() & sent_before.told.keys() & before.keys() & after.keys():
            now, was = sent.told[key].at, sent_before.told[key].at
            if now is not None and (left := sent_before.told[key].reached - sent.told[key].reached):
                rerouted.append((after[key].incident, sorted(left)))
            waited = max(0, after[key].at - before[key].at)
            if now is not None and was is not None and now - was - waited > margins.delay:
                told_later.append((after[key].incident, now - was))
    unjudged = {
        replay.rule: str(replay.snapshot_error or replay.message)
        for replay in replays
        if replay.is_changed
        and (replay.snapshot_error or (replay.status == "error" and replay.rules))
    }
    for replay in (r for r in replays if r.is_changed and r.lacks_range and r.rules and not r.dead):
        if (
            replay.baseline_on_snapshots
            and not replay.incidents
            and replay.on_snapshots
            and incidents
        ):
            reason = replay.on_snapshots.cases[0].reason
            unjudged[replay.rule] = f"{reason}; take or export the snapshots again"
    return Regressions(
        unjudged=unjudged | dict(unread),
        rerouted=sorted(rerouted, key=lambda pair: pair[0].start),
        told_later=sorted(told_later, key=lambda pair: pair[0].start),
        margins=margins,
        incidents=incidents,
        caught=(len(before), len(after)),
        noise=(old, new) if incidents else None,
        noise_unit=unit + " in the snapshots" * (not any(replay.candidate for replay in replays)),
        untold=untold,
        lost=[catch for catch in gone if catch.incident.id not in lacking],
        unproven=[catch for catch in gone if catch.incident.id in lacking],
        gained=[catch for key, catch in after.items() if key not in before],
        moved=[
            Moved(catch, after[key])
            for key, catch in before.items()
            if key in after and after[key].at != catch.at
        ],
        dead={r.rule: r.dead for r in replays if r.is_changed and r.dead},
    )


def gates_of(replay: RuleReplay, request: ReplayRequest) -> list[GateResult]:
    score, lost = replay.candidate.result.score if replay.candidate else None, None
    if not (score or replay.on_snapshots):
        return request.gates.check(None, None)
    if not replay.incidents:
        return request.gates.without_incidents()
    if request.baseline is not None and not (replay.is_changed and replay.snapshot_error):
        lost = len(replay.lost_on_snapshots)
        lost += len(replay.comparison.lost) if replay.comparison else 0
    gates = request.gates.check(score, lost, bool(score and not score.unreviewed))
    return [g for g in gates if replay.status != "removed" or g.gate == "no_new_misses"]


def starved(rules: Sequence[Rule], request: ReplayRequest) -> str | None:
    """Why they can never fire, if the change drops a recording rule that they need."""
    dropped, left = request.dropped_recordings, by_name(request.rules, records=True)
    causes = [
        dead_selectors(rule.expr, lambda s: s.partition("{")[0] in {*dropped, *left}, left)
        for rule in (rules if dropped else ())
    ]
    return f"nothing would record {some(causes[0], 2)} any more" if causes and all(causes) else None

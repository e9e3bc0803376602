"""A replay against a baseline, summed up over the whole rule set."""

from alertscore.core.replay.regressions import Margins, Moved, Regressions, first_catches
from alertscore.service.replay.results import ReplayResult


def regressions_of(result: ReplayResult, margins: Margins) -> Regressions:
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
    unit, untold = "false pages", []
    if sent and sent_before:
        old, new = (side.overall.total.only_false or 0 for side in (sent_before, sent))
        unit = "messages of only false alarms"
        untold = [told.incident for told in sent.no_longer_told(sent_before)]
    return Regressions(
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

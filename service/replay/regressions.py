"""A replay against a baseline, summed up over the whole rule set."""

from collections.abc import Sequence

from alertscore.core.replay.regressions import Margins, Moved, Regressions, first_catches
from alertscore.service.replay.results import RuleReplay


def regressions_of(replays: Sequence[RuleReplay], margins: Margins) -> Regressions:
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
    in_range = any(replay.candidate for replay in replays)
    return Regressions(
        margins=margins,
        incidents=incidents,
        caught=(len(before), len(after)),
        noise=(old, new) if incidents else None,
        noise_unit="false pages" if in_range else "false pages in the snapshots",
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

"""The third segment of a replay: both rule sets through the same drills."""

from collections.abc import Collection, Sequence

from alertscore.core.drills.results import Drilled
from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.errors import (
    MissingProgramError,
    NoCalmError,
    SourceError,
    UnreachableError,
)
from alertscore.service.progress import Progress, share_of
from alertscore.service.replay.notifying import paging_of, pagings_of
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.results import DrillSegment
from alertscore.service.replay.run import Run


def drill_both(request: ReplayRequest, run: Run, progress: Progress) -> DrillSegment:
    """Drill the baseline and the new rules. Where that cannot be done, the rest still counts."""
    if not request.drills or request.baseline is None:
        return DrillSegment()
    old, new = request.baseline, request.rules
    if request.only:
        names = {*request.only, *(request.renames.get(name) for name in request.only)}
        new = [r for r in old if not (r.records or r.name in names)]
        new += [r for r in request.rules if r.records or r.name in names]
    old_paging, paging = pagings_of(request, run)
    try:
        drills = run.driller.plan(old, new)
        if not drills:
            return DrillSegment(problem="no failure applies to these metrics")
        before = run.driller.run(old, drills, old_paging, share_of(progress, 0, 2))
        return DrillSegment(before, run.driller.run(new, drills, paging, share_of(progress, 1, 2)))
    except MissingProgramError:
        return DrillSegment(problem="the program `prometheus` is not on PATH")
    except UnreachableError:
        raise
    except (NoCalmError, SourceError) as error:
        return DrillSegment(problem=str(error))


def run_drills(
    rules: Sequence[Rule], run: Run, progress: Progress, only: Collection[str] = ()
) -> Drilled:
    """Put one rule set through the drills: of all failures, or of some."""
    drills = run.driller.plan(rules, only=only)
    if not drills and (empty := [name for name in run.driller.without_subjects if name in only]):
        raise InputError(f"the `subjects` of {empty[0]} has no result here; check its spelling")
    if not drills:
        which = "none of those failures" if only else "no failure"
        raise InputError(
            f"{which} applies to these metrics; --failures FILE adds failures of your own"
        )
    return run.driller.run(rules, drills, paging_of(run), progress)

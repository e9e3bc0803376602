"""How the tuner's choices do on held-out data, and whether that justifies a change."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.scoring import bootstrap
from alertscore.core.scoring.counts import count, detection_times
from alertscore.core.scoring.figures import EventMatrix, Interval
from alertscore.core.scoring.matching import IncidentOutcome
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.edits import Edit
from alertscore.core.search.heuristics import SHIFTS, SMALLEST_SHIFT, USELESS_F1
from alertscore.core.search.splits import Fold, time_blocks
from alertscore.core.search.sweep import FN, FP, PAGES, TP, Objective, Sweep, Tally, f1, sums_of
from alertscore.core.wording import counted

Action = Literal["change", "keep", "too few incidents"]


class HeldOut(Struct, frozen=True):
    """Scores summed over the test parts of all folds."""

    sums: Floats
    blocks: Floats
    detection: float | None
    score_interval: Interval | None
    f1_interval: Interval | None

    @property
    def events(self) -> EventMatrix:
        return EventMatrix(int(self.sums[TP]), int(self.sums[FP]), int(self.sums[FN]))

    @property
    def false_pages(self) -> float:
        return float(self.sums[PAGES])


def hold_out(
    sweep: Sweep, folds: Sequence[Fold], chosen: Sequence[Edit], objective: Objective
) -> HeldOut:
    """Score each fold's choice on that fold's test part, and add them up."""
    sums, blocks, delays = np.zeros(5), [], []
    for fold, candidate in zip(folds, chosen, strict=True):
        judgement = sweep.trial(candidate, fold.test).judgement
        sums += Tally.of(judgement, fold.test).sums
        delays += detection_times(judgement, fold.test.window).tolist()
        if fold.blocks:
            blocks += [sweep.tally(candidate, block).sums for block in fold.blocks]
        else:
            blocks += [
                sums_of(count(judgement, block)) for block in time_blocks(fold.test, len(folds))
            ]
    table = np.array(blocks).reshape(-1, 5)
    detection = float(np.median(delays)) if delays else None
    if sums[TP] + sums[FN] < bootstrap.MIN_INCIDENTS:  # resampling so few would feign certainty
        return HeldOut(sums, table, detection, None, None)
    return HeldOut(
        sums,
        table,
        detection,
        bootstrap.interval(table, objective.score),
        bootstrap.interval(table, f1),
    )


def gain_interval(tuned: HeldOut, current: HeldOut, objective: Objective) -> Interval | None:
    """How much better the tuner's choices did than the current rule, on the same blocks.

    A paired bootstrap: both tallies of a block stand in one row, so a resample takes both or
    neither, and a hard week counts against both rules alike.

        block 1    tuned (tp 2, fp 0, ...)  current (tp 2, fp 9, ...)
        block 2    tuned (tp 1, fp 1, ...)  current (tp 0, fp 4, ...)
        drawing block 2 twice compares (tp 2, fp 2) with (tp 0, fp 8)
    """
    if tuned.sums[TP] + tuned.sums[FN] < bootstrap.MIN_INCIDENTS:
        return None
    paired = np.concatenate((tuned.blocks, current.blocks), axis=1)

    def gain(sums: Floats) -> Floats:
        # A resample with no incident has no F1 and no recall, and so is no tie either.
        is_judged = (sums[TP] + sums[FN] > 0) | (objective.kind == "cost")
        return np.where(is_judged, objective.merit(sums[:5]) - objective.merit(sums[5:]), np.nan)

    return bootstrap.interval(paired, gain)


def beats_chance(
    sweep: Sweep, folds: Sequence[Fold], chosen: Sequence[Edit], caught: float
) -> bool:
    """Whether the same alerts, slid to other times, would catch fewer incidents.

    A rule that fires often catches some by luck, and so outscores one that never fires. A
    circular shift keeps the alerts' number and spacing, and breaks only their tie to incidents:

        in a window of 100, alerts at    10  15  80
        slid by 30, and wrapped round    40  45  10
        the real times must catch more than every such slide does
    """
    by_luck = np.zeros(SHIFTS)
    random = np.random.default_rng(bootstrap.SEED)
    for fold, candidate in zip(folds, chosen, strict=True):
        alerts, window = sweep.trial(candidate, fold.test).alerts, fold.test.window
        length = max(1, window.end - window.start)
        shifts = random.uniform(SMALLEST_SHIFT, 1 - SMALLEST_SHIFT, SHIFTS) * length
        for number, shift in enumerate(shifts):
            start = window.start + (alerts.start - window.start + int(shift)) % length
            slid = AlertTable.build(alerts.rule, alerts.label_sets, alerts.series, start, start)
            outcomes = fold.test.expectations.judge(slid, window).incident_outcome
            by_luck[number] += np.count_nonzero(outcomes == IncidentOutcome.CAUGHT)
    return bool(caught > by_luck.max())


def decide(
    sweep: Sweep,
    folds: Sequence[Fold],
    chosen: Sequence[Edit],
    tuned: HeldOut,
    current: HeldOut,
    objective: Objective,
    best: Tally | None,
) -> tuple[Action, str]:
    """Whether to change the rule, and why.

    `best` is the rule that would be recommended, or None if that is the current one.
    """
    incidents = int(tuned.sums[TP] + tuned.sums[FN])
    if incidents < bootstrap.MIN_INCIDENTS:
        return "too few incidents", (
            f"the held-out data has {counted(incidents, 'incident')} for this rule, and it takes "
            f"{bootstrap.MIN_INCIDENTS} to tell a better rule from a lucky one; record more, or "
            "widen the range"
        )
    if objective.kind in ("paged-f1", "f-beta") and not objective.score(tuned.sums) >= USELESS_F1:
        return "keep", (
            f"even tuned, held-out {objective.name} is under {USELESS_F1}, so no one setting suits "
            "these series; try another expression, or a rule for each kind of series"
        )
    if best is None:
        return "keep", "no candidate scores better, even on the data that it was chosen on"
    if (caught := best.counts.events.tp) < bootstrap.MIN_INCIDENTS:
        return "keep", f"the best candidate catches only {caught}, too few incidents to trust it"
    if not objective.is_quick_enough(tuned.detection):
        return "keep", "on held-out data the tuned rules did not meet the limit on detection time"
    if not objective.is_within_budget(tuned.sums):
        return "keep", "on held-out data the tuned rules did not stay within the budget"
    gain = gain_interval(tuned, current, objective)
    too_slow = not objective.is_quick_enough(current.detection)
    if gain is None or not (gain[0] > 0 or (too_slow and gain[0] >= 0)):
        return "keep", "on held-out data the tuned rules did not clearly beat it"
    if not beats_chance(sweep, folds, chosen, tuned.sums[TP]):
        return "keep", "the tuned rules caught no more incidents than alerts at random times would"
    return "change", "on held-out data, tuning beat the current rule by more than chance explains"

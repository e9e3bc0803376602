"""The values and firings behind each change, for drawing it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.replay.firing import combine
from alertscore.core.replay.keeping import meets
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.tuning.edits import AsWritten, Average, Condition, Floor, Limit, OutsideHours
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Loosened, Picture, Proposal
from alertscore.service.errors import noting
from alertscore.service.replay import diagnostics
from alertscore.service.replay.results import ValueChart
from alertscore.service.tuning.signal import FetchedSignal


def pictures_of(
    proposals: Sequence[Proposal], baseline: Baseline, notes: list[str]
) -> dict[str, Picture]:
    """A picture for each proposal that changes or adds a rule."""
    pictures = {}
    for proposal in (each for each in proposals if each.new):
        with noting(notes.append, f"the change to {proposal.rule} could not be drawn: "):
            pictures[proposal.rule] = _picture(proposal, baseline)
    return pictures


def _picture(proposal: Proposal, baseline: Baseline) -> Picture:
    window, name = baseline.window, proposal.rule
    before, after = (
        combine(name, [AlertTable.of(name), *map(baseline.alerts_of, rules)])
        for rules in (proposal.old, proposal.new)
    )
    edit = next((basis.edit for basis in proposal.basis if isinstance(basis, Loosened)), None)
    conditions = edit.conditions if edit else ()
    changed = next((each for each in conditions if not isinstance(each, AsWritten)), None)
    rule = proposal.new[0]
    drawn, limit = _comparison(proposal, changed)

    firing = [t.label_sets.labels[n] for t in (before, after) for n in np.unique(t.series).tolist()]
    if edit and edit.named:
        firing = list(compress(firing, edit.named.among(LabelSets(firing))))

    def chart(threshold: Threshold | None) -> ValueChart | None:
        if threshold is None or not threshold.value_expr:
            return None
        signal = FetchedSignal(
            baseline.engine, rule, baseline.recordings, window, [], firing or None
        )
        focused = replace(threshold, value_expr=signal.focused(threshold.value_expr).expr)
        return diagnostics.chart(baseline.engine, focused, signal.grid)

    incidents = baseline.run.scorer.inputs.record.incidents
    return Picture(
        window=window,
        value=chart(drawn),
        average=chart(changed.averaged if isinstance(changed, Average) else None),
        new_limit=limit,
        quiet=changed.hours.spans(window.start, window.end)
        if isinstance(changed, OutsideHours)
        else (),
        incidents=incidents.events[window.rows(incidents.start)],
        before=before,
        is_kept=meets(before, after, ignoring=["severity"]),
        gained=after.take(~meets(after, before, ignoring=["severity"])),
    )


def _comparison(
    proposal: Proposal, changed: Condition | None
) -> tuple[Threshold | None, float | None]:
    """The comparison whose value is drawn, and the limit that it gains."""
    match changed:
        case Limit():
            return changed.threshold, changed.value
        case Average():
            return changed.threshold, changed.quick.value if changed.quick else None
        case OutsideHours():
            return main_threshold(changed.original), changed.quick.value if changed.quick else None
        case Floor():
            return changed.threshold, None
    new = main_threshold(proposal.new[0].expr)
    old = main_threshold(proposal.old[0].expr) if proposal.old else None
    if old and new and old.operand == new.operand and old.value != new.value:
        return old, new.value
    return new, None

"""The picture of a change, as JSON for drawing."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import for_chart
from alertscore.core.firing.overlap import meets
from alertscore.core.firing.states import combine
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.promql.units import in_units
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.edits import (
    AsWritten,
    Average,
    Condition,
    Limit,
    MinimumTraffic,
    OutsideHours,
)
from alertscore.core.times import Millis
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import NoiseFix, Picture, Proposal
from alertscore.service.errors import noting
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.text import Json
from alertscore.service.replay import diagnostics
from alertscore.service.replay.result import ValueChart
from alertscore.service.search.signal import FetchedSignal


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
    edit = next((basis.edit for basis in proposal.basis if isinstance(basis, NoiseFix)), None)
    conditions = edit.conditions if edit else ()
    changed = next((each for each in conditions if not isinstance(each, AsWritten)), None)
    rule = proposal.new[0]
    drawn, limit = _comparison(proposal, changed)

    firing = [*before.firing_series(), *after.firing_series()]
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
    """The comparison whose value is drawn, and its new limit if the change sets one."""
    match changed:
        case Limit():
            return changed.threshold, changed.value
        case Average(immediate=immediate):
            return changed.threshold, immediate.value if immediate else None
        case OutsideHours(immediate=immediate):
            return main_threshold(changed.original), immediate.value if immediate else None
        case MinimumTraffic():
            return changed.threshold, None
    new = main_threshold(proposal.new[0].expr)
    old = main_threshold(proposal.old[0].expr) if proposal.old else None
    if old and new and old.operand == new.operand and old.value != new.value:
        return old, new.value
    return new, None


def picture_json(picture: Picture) -> Json:
    value, window = picture.value, picture.window
    before = picture.before

    def spans(alerts: AlertTable) -> list[tuple[Millis, Millis]]:
        joined = Spans.union(alerts.start, np.minimum(alerts.end, window.end))
        return list(joined.stretches())

    def limit(number: float | None) -> Json | None:
        if value is None or number is None:
            return None
        return {"value": number, "text": in_units(value.expr, number)}

    return {
        **span_json(window.start, window.end),
        "value": value and _worst(value),
        "average": picture.average and _worst(picture.average),
        "old_limit": limit(value.threshold if value else None),
        "new_limit": limit(picture.new_limit),
        "quiet": picture.quiet,
        "incidents": [
            {"title": incident.name, "span": (incident.start, incident.end or window.end)}
            for incident in picture.incidents
        ],
        "firings": {
            kind: {"count": len(alerts), "spans": spans(alerts)}
            for kind, alerts in (
                ("go", before.take(~picture.is_kept)),
                ("stay", before.take(picture.is_kept)),
                ("new", picture.gained),
            )
        },
    }


def _worst(chart: ValueChart) -> Json | None:
    """Reduce a chart to one line, which has the worst value of its series at each time."""
    if not chart.lines:
        return None
    worst = chart.sign * np.fmax.reduce([chart.sign * line for line in chart.lines.values()])
    values = for_chart(worst, 4)
    return {"start": chart.start, "step": chart.step, "values": values}

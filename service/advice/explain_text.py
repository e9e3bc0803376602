"""The result of `explain`, as text and as JSON."""

from math import isfinite

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.labels import without
from alertscore.core.search.anomalies import Anomaly
from alertscore.core.times import seconds
from alertscore.core.wording import counted, some
from alertscore.service.advice.drafts import Draft
from alertscore.service.advice.explain import Explanation
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Code, Heading, Table, Text
from alertscore.service.formats.rules.rule_text import definition, pasteable, rule_item
from alertscore.service.formats.text import Json
from alertscore.service.scores.report_json import incident_json, span_json

_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 24


def explanation_json(found: Explanation) -> Json:
    chart, draft = found.chart, found.draft
    return {
        "incident": incident_json(found.incident),
        "searched": {
            "series": found.searched,
            "left_out": found.left_out,
            "summary": _searched(found),
        },
        "chart": span_json(chart.time(chart.first), chart.time(chart.last))
        | {"step_seconds": seconds(chart.step)},
        "series": [
            {
                "metric": each.metric,
                "labels": each.labels,
                "rate": each.is_rate,
                "share": each.departure.share,
                "calm": [each.departure.low, each.departure.high],
                "during": each.departure.typical,
                "summary": _behaviour(each),
                "other_series": each.others,
                "values": [
                    float(f"{v:.5g}") if isfinite(v) else None for v in each.values.tolist()
                ],
            }
            for each in found.anomalies
        ],
        "draft": draft
        and {
            **rule_item(draft.rule),
            "yaml": definition([draft.rule]),
            "false_alarms": draft.false_alarms,
            "held_out_false_alarms": draft.held_out_false_alarms if draft.held_out else None,
            "summary": _describe_draft(draft),
        },
    }


def explanation_blocks(found: Explanation) -> list[Block]:
    incident = found.incident
    rows = [
        [
            f"rate({each.metric})" if each.is_rate else each.metric,
            f.labels(without(each.labels, ["job"]))
            + (f" and {each.others} more" if each.others else ""),
            _sparkline(each.values),
            _behaviour(each),
        ]
        for each in found.anomalies
    ]
    blocks: list[Block] = [
        Heading(f"{incident.name}: {f.moment(incident.start)} to {f.moment(incident.end)} UTC"),
        Table(["Metric", "Series", "Graph", "During the incident"], rows)
        if rows
        else Text("No series left its normal range."),
        Text(_searched(found)),
    ]
    if found.draft:
        blocks += [
            Heading("A rule that would have caught it"),
            Text(_describe_draft(found.draft)),
            Code(pasteable([(found.draft.rule, None)]), "yaml"),
        ]
    elif rows:
        blocks.append(Text(why_no_draft(found)))
    return blocks


def why_no_draft(found: Explanation) -> str:
    if any(each.departure.share and not each.is_elsewhere for each in found.anomalies):
        return "No rule is drafted, because no rule on these series fires during the incident."
    return (
        "No rule is drafted, because no series of the affected host or service left its "
        "normal range."
    )


def _behaviour(each: Anomaly) -> str:
    found = each.departure
    calm = " to ".join(dict.fromkeys(map(f.significant, (found.low, found.high))))
    if not found.share:
        return (
            f"about {f.significant(found.typical)}: unusual, but within its normal range of {calm}"
        )
    return (
        f"about {f.significant(found.typical)} for {found.share:.0%} of the time; normally {calm}"
    )


def _searched(found: Explanation) -> str:
    text = (
        f"Searched {found.searched:,} series in {found.source}, against {f.length(found.calm)} "
        "without incidents. Histogram buckets and series that exist only during the incident are "
        "not ranked."
    )
    if found.left_out:
        metrics = counted(len(found.left_out), "large metric")
        text += (
            f" In {metrics}, at most the series of the affected host or service were "
            f"searched: {some(found.left_out, 4)}."
        )
    return text


def _describe_draft(draft: Draft) -> str:
    when = f"{f.length(abs(draft.delay))} {'after' if draft.delay >= 0 else 'before'}"
    text = (
        f"The rule is fitted to this one incident. It fires {when} the start, and raises "
        f"{counted(draft.false_alarms, 'false alarm')} in {f.length(draft.observed)}."
    )
    if draft.held_out:
        text += (
            f" In the {f.length(draft.held_out)} of that time not used for fitting, it raises "
            f"{draft.held_out_false_alarms or 'none'}."
        )
    if not draft.fits:
        return f"{text} It does not begin and end with the incident, so it may be a coincidence."
    return text


def _sparkline(values: Floats) -> str:
    low, high = np.nanmin(values[np.isfinite(values)]), np.nanmax(values[np.isfinite(values)])
    parts = (part[np.isfinite(part)] for part in np.array_split(values, min(_WIDTH, len(values))))
    return "".join(
        _BARS[round(7 * (p.mean() - low) / (high - low or 1))] if len(p) else " " for p in parts
    )

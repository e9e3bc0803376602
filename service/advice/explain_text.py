"""The result of `explain`, as text and as JSON."""

import numpy as np

from alertscore.core.arrays import Floats, for_chart
from alertscore.core.labels import without
from alertscore.core.search.anomalies import Anomaly
from alertscore.core.times import seconds
from alertscore.core.wording import counted, some
from alertscore.service.advice.drafts import Draft
from alertscore.service.advice.explain import Explanation
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Code, Heading, Table, Text
from alertscore.service.formats.numbers import span_json
from alertscore.service.formats.rules.rule_text import definition, pasteable, rule_item
from alertscore.service.formats.text import Json
from alertscore.service.scores.score_json import incident_json

_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 24


def explanation_json(result: Explanation) -> Json:
    chart, draft = result.chart, result.draft
    return {
        "incident": incident_json(result.incident),
        "searched": {
            "series": result.searched,
            "left_out": result.left_out,
            "summary": _searched(result),
        },
        "chart": span_json(chart.time(chart.first), chart.time(chart.last))
        | {"step_seconds": seconds(chart.step)},
        "series": [
            {
                "metric": anomaly.metric,
                "labels": anomaly.labels,
                "rate": anomaly.is_rate,
                "share": anomaly.departure.share,
                "calm": [anomaly.departure.low, anomaly.departure.high],
                "during": anomaly.departure.typical,
                "summary": _behaviour(anomaly),
                "other_series": anomaly.others,
                "values": for_chart(anomaly.values, 5),
            }
            for anomaly in result.anomalies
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


def explanation_blocks(result: Explanation) -> list[Block]:
    incident = result.incident
    rows = [
        [
            f"rate({anomaly.metric})" if anomaly.is_rate else anomaly.metric,
            f.labels(without(anomaly.labels, ["job"]))
            + (f" and {anomaly.others} more" if anomaly.others else ""),
            _sparkline(anomaly.values),
            _behaviour(anomaly),
        ]
        for anomaly in result.anomalies
    ]
    blocks: list[Block] = [
        Heading(f"{incident.name}: {f.moment(incident.start)} to {f.moment(incident.end)} UTC"),
        Table(["Metric", "Series", "Graph", "During the incident"], rows)
        if rows
        else Text("No series left its normal range."),
        Text(_searched(result)),
    ]
    if result.draft:
        blocks += [
            Heading("A rule that would have caught it"),
            Text(_describe_draft(result.draft)),
            Code(pasteable([(result.draft.rule, None)]), "yaml"),
        ]
    elif rows:
        blocks.append(Text(_why_no_draft(result)))
    return blocks


def _why_no_draft(result: Explanation) -> str:
    if any(anomaly.departure.share and not anomaly.is_elsewhere for anomaly in result.anomalies):
        return "No rule is drafted, because no rule on these series fires during the incident."
    return (
        "No rule is drafted, because no series of the affected host or service left its "
        "normal range."
    )


def _behaviour(anomaly: Anomaly) -> str:
    departure = anomaly.departure
    typical = f.significant(departure.typical)
    calm = " to ".join(dict.fromkeys(map(f.significant, (departure.low, departure.high))))
    if not departure.share:
        return f"about {typical}: unusual, but within its normal range of {calm}"
    return f"about {typical} for {departure.share:.0%} of the time; normally {calm}"


def _searched(result: Explanation) -> str:
    text = (
        f"Searched {result.searched:,} series in {result.source}, against {f.length(result.calm)} "
        "without incidents. Histogram buckets and series that exist only during the incident are "
        "not ranked."
    )
    if result.left_out:
        metrics = counted(len(result.left_out), "large metric")
        text += (
            f" In {metrics}, at most the series of the affected host or service were "
            f"searched: {some(result.left_out, 4)}."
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

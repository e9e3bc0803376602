"""The scorecard, and one rule in detail."""

from collections.abc import Iterator, Sequence

from alertscore.core.scoring.figures import ENOUGH_INCIDENTS
from alertscore.service.shapes import Json
from alertscore.service.views import formats as f
from alertscore.service.views.blocks import Block, Heading, Table, Text

SCORE_HEADER = ("TP", "FP", "FN", "Precision (95%)", "Recall (95%)", "F1")


def score_cells(entry: Json) -> list[object]:
    events = entry["events"]
    if events["tp"] is None:
        return [f.DASH] * len(SCORE_HEADER)
    thin = (
        " *" if events["f1"] is not None and events["tp"] + events["fn"] < ENOUGH_INCIDENTS else ""
    )
    ratios = [f.proportion(events, "precision"), f.proportion(events, "recall")]
    return [events["tp"], events["fp"], f.misses(events), *ratios, f.number(events["f1"]) + thin]


def footnotes(result: Json) -> Iterator[Block]:
    """Each note once, with the rules that it applies to."""
    entries = result["rules"]
    if any(entry.get("little_evidence") and entry["events"]["f1"] is not None for entry in entries):
        yield Text(f"* rests on fewer than {ENOUGH_INCIDENTS} incidents; go by the intervals.")
    notes: dict[str, list[str]] = {}
    for entry in entries:
        implied = entry["events"].get("tp_implied")
        own = [f"{implied} of its TP are implied by alerts labelled real"] if implied else []
        for note in (*filter(None, [entry.get("message")]), *entry["notes"], *own):
            notes.setdefault(note, []).append(entry["rule"])
    for note, rules in notes.items():
        yield Text(f"{f.some(rules)}: {note}.")
    for note in result["notes"]:
        yield Text(f"Note: {note}.")


def report_blocks(report: Json) -> list[Block]:
    entries = report["rules"]
    blocks: list[Block] = [
        Heading(f"The {f.duration(report['window_seconds'])} to {f.moment(report['at'])} UTC")
    ]
    if not entries:
        return [
            *blocks,
            Text("No rules yet. Import events, or run: alertscore serve --prometheus URL"),
        ]
    rows = [
        [e["rule"], sum(e["outcomes"].values()), *score_cells(e), e["finding"]["kind"]]
        for e in entries
    ]
    blocks.append(Table(["Rule", "Alerts", *SCORE_HEADER, "Finding"], rows))
    if overall := report.get("overall"):
        blocks += _overall(overall)
    blocks += footnotes(report)
    if changed := [entry for entry in entries if "change" in entry]:
        rows = [
            [
                entry["rule"],
                f"{side} {f.moment(entry['change']['at'])}",
                *score_cells(counts),
                f.number(counts["false_alarms_per_week"], 1),
            ]
            for entry in changed
            for side, counts in ((side, entry["change"][side]) for side in ("before", "since"))
        ]
        blocks += [
            Heading("Rules that changed"),
            Table(["Rule", "When", *SCORE_HEADER, "FP/week"], rows),
        ]
    for entry in entries:
        if "alerts" in entry:
            finding = entry["finding"]
            blocks += [Heading(entry["rule"]), Text(f"{finding['summary']} {finding['next_step']}")]
            blocks += [behaviour_table([entry]), _time_table(entry), *event_tables(entry)]
    return blocks


def _overall(overall: Json) -> Iterator[Block]:
    coverage, micro, macro = overall["coverage"], overall["micro"], overall["macro"]
    if coverage["incidents"]:
        yield Text(
            f"Coverage {f.number(coverage['ratio'])}: some alert matched "
            f"{coverage['matched']} of {f.counted(coverage['incidents'], 'incident')}."
        )
    if micro["tp"] + micro["fp"] + micro["fn"]:
        micros, macros = (
            ", ".join(f.number(m[n]) for n in ("precision", "recall", "f1")) for m in (micro, macro)
        )
        yield Text(f"Precision, recall and F1 across rules: micro {micros}; macro {macros}.")


def behaviour_table(entries: Sequence[Json]) -> Table:
    def delay(value: Json) -> str:
        if value["median"] is None:
            return f.DASH
        bounds = value["median_interval"]
        spread = f" ({f.duration(bounds[0])} to {f.duration(bounds[1])})" if bounds else ""
        return f"{f.duration(value['median'])}{spread}, {f.duration(value['worst'])}"

    rows = [
        [
            entry["rule"],
            f.estimate(entry["false_alarms_per_week"], entry["false_alarms_per_week_interval"], 1),
            f.percent(entry["firing_share"]),
            f.number(entry["paged_f1"]),
            delay(entry["detection_seconds"]),
            delay(entry["reset_seconds"]),
        ]
        for entry in entries
    ]
    header = [
        "Rule",
        "False alarms/week",
        "Firing",
        "Paged F1",
        "Detection: median, worst",
        "Reset: median, worst",
    ]
    return Table(header, rows)


def _time_table(entry: Json) -> Table:
    time = {cell: f.duration(value) for cell, value in entry["time"].items()}
    rows = [
        ["Firing", f"TP {time['tp']}", f"FP {time['fp']}"],
        ["Silent", f"FN {time['fn']}", f"TN {time['tn']}"],
    ]
    return Table(["Time", "In an incident", "Outside"], rows)


def event_tables(entry: Json) -> Iterator[Block]:
    if entry["incidents"]:
        yield incident_table(entry["incidents"])
    if alerts := entry["alerts"]:
        header = ["Id", "Start (UTC)", "End", "Labels", "Outcome", "Reason"]
        rows = [
            [
                a["id"] or n,
                f.moment(a["start"]),
                f.moment(a["end"]),
                f.labels(a["labels"]),
                a["outcome"],
                a["reason"],
            ]
            for n, a in enumerate(alerts, 1)
        ]
        yield Table(header, rows)


def incident_table(incidents: Sequence[Json]) -> Table:
    rows = [
        [i["title"] or i["id"], f.moment(i["start"]), i["outcome"], i["reason"]] for i in incidents
    ]
    return Table(["Incident", "Start (UTC)", "Outcome", "Reason"], rows)

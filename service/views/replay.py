"""A replay's result."""

from collections.abc import Iterator

from alertscore.core.scoring.bootstrap import MIN_INCIDENTS
from alertscore.service.shapes import Json
from alertscore.service.views import formats as f
from alertscore.service.views.blocks import Block, Heading, Table, Text
from alertscore.service.views.report import (
    SCORE_HEADER,
    behaviour_table,
    event_tables,
    footnotes,
    incident_table,
    score_cells,
)

_FEW = 5  # misses shown for each rule, unless one rule was asked for
_DIFFERENCES = {
    "only_replayed": "only in the replay",
    "only_fired": "only in ALERTS",
    "timing": "at other times",
}


def replay_blocks(result: Json, detail: bool = False) -> list[Block]:
    entries = result["rules"]
    sides = [side for entry in entries for side in _sides(entry)]
    rows = [
        [s["rule"], len(s["alerts"]) if "start" in s else f.DASH, *score_cells(s)] for s in sides
    ]
    blocks: list[Block] = [
        Heading(f"Replay from {f.moment(result['start'])} to {f.moment(result['end'])} UTC"),
        Table(["Rule", "Alerts", *SCORE_HEADER], rows),
        *_gates(entries),
    ]
    if fired := [side for side in sides if side["alerts"]]:
        blocks.append(behaviour_table(fired))
    blocks += footnotes(result)
    for entry in entries:
        if parts := [
            *_comparison(entry),
            *_verification(entry),
            *_forecasts(entry),
            *_events(entry, detail),
        ]:
            blocks += [Heading(entry["rule"]), *parts]
    return blocks


def conclusion(entry: Json) -> str:
    comparison, events = entry["comparison"], entry["events"]
    if comparison["conclusion"] == "same":
        return (
            "No difference: both versions catch the same incidents and raise the same false alarms."
        )
    if comparison["f1_change"] is None:
        return "Too little evidence to compare: F1 is undefined."
    change = f"F1 changes by {comparison['f1_change']:+.2f}"
    if interval := comparison["f1_change_interval"]:
        change += f" (95%: {interval[0]:+.2f} to {interval[1]:+.2f})"
    if comparison["conclusion"] != "too little evidence":
        return f"{comparison['conclusion'].capitalize()}: {change}."
    incidents = events["tp"] + events["fn"]
    why = (
        f"on only {f.counted(incidents, 'incident')}"
        if incidents < MIN_INCIDENTS
        else "which chance could explain"
    )
    return f"Too little evidence to call it better or worse: {change}, {why}."


def _sides(entry: Json) -> list[Json]:
    if "baseline" not in entry:
        return [entry]
    old = entry["baseline"]
    return [old | {"rule": f"{old['rule']} (old)"}, entry | {"rule": f"{entry['rule']} (new)"}]


def _gates(entries: list[Json]) -> Iterator[Block]:
    gates = [(entry["rule"], gate) for entry in entries for gate in entry.get("gates", [])]
    if failed := [(rule, gate) for rule, gate in gates if not gate["passed"]]:
        yield Text(f"{len(failed)} of {f.counted(len(gates), 'gate')} failed.", strong=True)
        rows = [
            [
                rule,
                "--" + g["gate"].replace("_", "-"),
                f.significant(g["limit"]),
                "undefined" if g["value"] is None else f.significant(g["value"]),
            ]
            for rule, g in failed
        ]
        yield Table(["Rule", "Failed gate", "Limit", "Value"], rows)
    elif gates:
        yield Text(f"{f.counted(len(gates), 'gate')} passed, none failed.", strong=True)


def _comparison(entry: Json) -> Iterator[Block]:
    if comparison := entry.get("comparison"):
        yield Text(conclusion(entry), strong=True)
        gained, lost = comparison["incidents_gained"], comparison["incidents_lost"]
        if comparison["conclusion"] != "same":
            yield Text(
                f"Incidents: {len(gained)} gained, {len(lost)} lost. False alarms: "
                f"{len(comparison['false_alarms_removed'])} removed, "
                f"{len(comparison['false_alarms_added'])} added."
            )
        rows = [
            [word, i["title"] or i["id"], f.moment(i["start"])]
            for word, side in (("lost", lost), ("gained", gained))
            for i in side
        ]
        rows += [
            ["new false alarm", f.labels(a["labels"]), f.moment(a["start"])]
            for a in comparison["false_alarms_added"][:_FEW]
        ]
        if rows:
            yield Table(["Change", "What", "Start (UTC)"], rows)


def _verification(entry: Json) -> Iterator[Block]:
    def times(span: Json | None) -> str:
        return f"{f.moment(span['start'])} to {f.moment(span['end'])}" if span else f.DASH

    if check := entry.get("verify"):
        differences = check["differences"]
        yield Text(
            f"ALERTS holds {f.counted(check['fired'], 'firing')}; {check['agreed']} agree with the "
            f"replay within one step, with {f.counted(len(differences), 'difference')}."
        )
        if differences:
            rows = [
                [
                    _DIFFERENCES[d["kind"]],
                    f.labels(d["labels"]),
                    times(d["replayed"]),
                    times(d["fired"]),
                ]
                for d in differences
            ]
            yield Table(["Difference", "Labels", "Replayed", "Fired"], rows)


def _forecasts(entry: Json) -> Iterator[Block]:
    for item in entry.get("forecasts", []):
        yield Text(
            f"{item['expr']} against the value {f.duration(item['horizon_seconds'])} later, "
            f"at {f.counted(item['samples'], 'point')}:"
        )
        rows = [
            [
                name,
                *(f.significant(item[key][n]) for n in ("mae", "rmse", "r2")),
                f.percent(item[key]["mape"]),
            ]
            for name, key in (
                ("predict_linear", "forecast"),
                ("the value stays as it is", "unchanged"),
            )
        ]
        yield Table(["Forecast", "MAE", "RMSE", "R²", "MAPE"], rows)


def _events(entry: Json, detail: bool) -> Iterator[Block]:
    if detail:
        yield from event_tables(entry)
        return
    missed = [incident for incident in entry["incidents"] if incident["outcome"] == "missed"]
    outside = sum(incident["outcome"] == "outside_range" for incident in entry["incidents"])
    if len(missed) > _FEW:
        yield Text(f"The last {_FEW} of {len(missed)} misses; --rule lists every event.")
    if missed:
        yield incident_table(missed[-_FEW:])
    if outside:
        yield Text(f"Not counted: {f.counted(outside, 'incident')} outside the range.")

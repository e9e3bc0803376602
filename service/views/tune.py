"""A tuning's result."""

from collections.abc import Iterator

from alertscore.core.promql.threshold import format_number
from alertscore.service.shapes import Json
from alertscore.service.views import formats as f
from alertscore.service.views.blocks import Block, Code, Heading, Table, Text

_ADVICE = {
    "change": "Change it to {}",
    "keep": "Keep your rule",
    "too few incidents": "Too few incidents to choose",
}


def describe(candidate: Json) -> str:
    threshold, keep = candidate["threshold"], candidate["keep_firing_for_seconds"]
    parts = [
        None if threshold is None else format_number(threshold),
        f"for {f.duration(candidate['for_seconds'])}",
    ]
    return " ".join(filter(None, [*parts, keep and f"keep {f.duration(keep)}"]))


def recommendation(result: Json) -> str:
    advice = result["recommendation"]
    best = "threshold " * bool(result["tuned"]) + describe(result["best"])
    return f"{_ADVICE[advice['action']].format(best)}: {advice['reason']}."


def tune_blocks(result: Json) -> list[Block]:
    name = result["objective"]
    blocks: list[Block] = [
        Heading(
            f"Tuning {result['rule']} on {f.moment(result['start'])} "
            f"to {f.moment(result['end'])} UTC"
        ),
        Text(recommendation(result), strong=True),
    ]
    if result["folds"]:
        blocks += _held_out(result)
    named = [
        (f"best: {describe(result['best'])}", result["best"]),
        (f"current: {describe(result['current'])}", result["current"]),
        ("never fires", result["never_fires"]),
        ("always fires", result["always_fires"]),
    ]
    blocks += [
        Heading(f"In sample: the best of {len(result['candidates'])} candidates, on all the data"),
        _trials(name, named),
    ]
    if (optimism := result["optimism"]) is not None:
        blocks.append(Text(f"Optimism, the best's lead over the held-out {name}: {optimism:+.2f}."))
    if not result["best"]["meets_limits"]:
        blocks.append(Text("No candidate meets your limits; this one comes nearest."))
    blocks += [
        Heading("Trade-off: the fewest false pages for each number caught"),
        _trials(name, [(describe(c), c) for c in result["front"]]),
    ]
    if (curves := result["curves"]) and curves["average_precision"] is not None:
        text = (
            "The value by itself, per series and step: average precision "
            f"{f.number(curves['average_precision'], 3)} "
            f"against a base rate of {f.number(curves['base_rate'], 3)}; "
            f"ROC AUC {f.number(curves['roc_auc'], 3)}, "
            "which flatters when incidents are rare."
        )
        blocks.append(Text(text))
    blocks += [Text(f"Note: {note}.") for note in result["notes"]]
    if result["recommendation"]["action"] == "change":
        blocks.append(
            Code(result["diff"], "diff") if result["diff"] else Code(result["yaml"], "yaml")
        )
    return blocks


def _counts(events: Json) -> list[object]:
    return [events["tp"], events["fp"], events["fn"]]


def _held_out(result: Json) -> Iterator[Block]:
    name, by_time = result["objective"], result["split"] == "time"
    yield Heading(
        f"Held out: chosen without {'the future' if by_time else 'the groups'} that it is scored on"
    )
    rows = [
        [
            label,
            f.estimate(h["score"], h["score_interval"]),
            *_counts(h),
            f.number(h["false_pages"], 1),
            f.estimate(h["f1"], h["f1_interval"]),
        ]
        for label, h in (
            ("tuned in each fold", result["held_out"]),
            ("current rule", result["current_held_out"]),
        )
    ]
    yield Table(["Rule", f"{name} (95%)", "TP", "FP", "FN", "False pages", "F1 (95%)"], rows)

    def both(fold: Json, key: str) -> str:
        return f"{fold['train'][key]:,}/{fold['test'][key]:,}"

    rows = [
        [
            number,
            f.moment(fold["test"]["start"])[:16] if by_time else both(fold, "groups"),
            both(fold, "size"),
            both(fold, "incidents"),
            f.percent(fold["test"]["positive_rate"]),
            fold["overlap"],
            describe(fold["chosen"]),
            *_counts(fold["events"]),
            f.number(fold["score"]),
        ]
        for number, fold in enumerate(result["folds"], 1)
    ]
    first = "Test from" if by_time else "Groups"
    yield Table(
        [
            "Fold",
            first,
            "Size",
            "Incidents",
            "Positive",
            "Overlap",
            "Chosen",
            "TP",
            "FP",
            "FN",
            name,
        ],
        rows,
    )
    scores = result["fold_scores"]
    yield Text(
        f"Pairs are training/test; size is series × steps. Mean {name} {f.number(scores['mean'])}, "
        f"standard deviation {f.number(scores['spread'])}."
    )


def _trials(objective: str, named: list[tuple[str, Json]]) -> Table:
    rows = [
        [
            label,
            f.number(t["score"]),
            *_counts(t["events"]),
            f.number(t["false_pages"], 1),
            f.duration(t["detection_seconds"]),
        ]
        for label, t in named
    ]
    return Table(["Rule", objective, "TP", "FP", "FN", "False pages", "Detection"], rows)

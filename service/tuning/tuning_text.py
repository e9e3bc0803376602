"""A tuning, as text and as JSON. The held-out score comes first, since it is the one to believe."""

from collections.abc import Iterator

from alertscore.core.evaluate.curves import Curves
from alertscore.core.promql.threshold import format_number
from alertscore.core.scoring.figures import EventMatrix
from alertscore.core.search.edits import Edit
from alertscore.core.search.sweep import Tally, front
from alertscore.core.search.validation import HeldOut
from alertscore.core.times import Millis, seconds
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Code, Heading, Table, Text
from alertscore.service.formats.file_edits import diff
from alertscore.service.formats.numbers import matrix_json, span_json
from alertscore.service.formats.rules.rule_text import definition, rule_file
from alertscore.service.formats.text import Json
from alertscore.service.replay.gate_text import incident_changes, reasons, regressions_json
from alertscore.service.replay.replay_json import rule_replay_json, snapshot_replay_json
from alertscore.service.replay.replay_text import case_rows
from alertscore.service.scores.score_json import counts_json
from alertscore.service.tuning.result import FoldResult, FoldSide, TuningResult

_ADVICE = {
    "change": "Change it to {}",
    "keep": "Keep your rule",
    "too few incidents": "Too few incidents to choose",
}


def describe(
    threshold: float | None, hold: Millis, keep_firing_for: Millis, shape: str = ""
) -> str:
    parts = [
        None if threshold is None else format_number(threshold),
        shape and f"({shape})",
        f"for {f.length(hold)}",
        keep_firing_for and f"keep_firing_for {f.length(keep_firing_for)}",
    ]
    return " ".join(str(part) for part in parts if part)


def recommendation(action: str, reason: str, best: str, has_threshold: bool) -> str:
    return f"{_ADVICE[action].format(f'threshold {best}' if has_threshold else best)}: {reason}."


def losses(result: TuningResult) -> str | None:
    """Describe the regressions that the best candidate causes, or return None if it has none."""
    if result.replay is None or result.is_safe or result.best == result.target.current:
        return None
    return "; ".join(reasons(result.replay.change, result.replay.check))


def tuning_summary(result: TuningResult) -> str:
    return _ADVICE[result.recommendation.action].format(_name(result.best)).lower()


def tune_blocks(result: TuningResult) -> list[Block]:
    target, tallies, window = result.target, result.tallies, result.window
    advice = result.recommendation
    best = _name(result.best)
    blocks: list[Block] = [
        Heading(
            f"Tuning {target.rule.name} on {f.moment(window.start)} to {f.moment(window.end)} UTC"
        ),
        Text(
            recommendation(advice.action, advice.reason, best, bool(target.threshold)), strong=True
        ),
    ]
    if advice.action == "too few incidents":
        blocks.append(
            Text("`alertscore advise` needs no incidents, because it removes only recurring noise.")
        )
    notes = [Text(f"Note: {note}.") for note in result.notes]
    events = tallies[target.current].counts.events
    if not events.incidents:  # with no incident to catch, the best is one that never fires
        return [*blocks, *notes]
    if result.replay and advice.action == "change" and (lost := losses(result)):
        blocks.append(
            Text(
                f"The change causes regressions: {lost}. To apply it, pass `--write --force`.",
                strong=True,
            )
        )
        blocks += incident_changes(result.replay.change, result.replay.check)
    if result.validation.folds:
        blocks += [*_held_out(result), *_folds(result)]
    named = [
        (f"best: {best}", tallies[result.best]),
        (f"current: {_name(target.current)}", tallies[target.current]),
        ("never fires", result.never_fires),
        ("always fires", result.always_fires),
    ]
    blocks.append(Heading(f"In sample: the best of {len(tallies)} candidates, on all the data"))
    blocks.append(_tallies(result, named))
    if (optimism := result.optimism) is not None:
        name = result.objective.name
        blocks.append(
            Text(
                f"Optimism (how much better the best candidate's {name} looks in sample than the "
                f"held-out one): {optimism:+.2f}."
            )
        )
    if not result.meets_limits(tallies[result.best]):
        blocks.append(Text("No candidate meets your limits; this one comes nearest."))
    blocks.append(Heading("Trade-off: the fewest false pages for each number of incidents caught"))
    blocks.append(_tallies(result, [(_name(c), tallies[c]) for c in front(tallies)]))
    if (curves := result.curves) and curves.average_precision is not None:
        text = (
            "How well the value alone separates incidents, per series and step: average precision "
            f"{f.number(curves.average_precision, 3)} "
            f"against a base rate of {f.number(curves.base_rate, 3)}; "
            f"ROC AUC {f.number(curves.roc_auc, 3)}, which is optimistic when incidents are rare."
        )
        if result.curves_step:
            text += f" The values were sampled every {f.length(result.curves_step)} for this."
        blocks.append(Text(text))
    if result.replay and (rows := case_rows(result.replay.rules[0])):
        header = ["Incident", "Start (UTC)", "Current", "Best"]
        blocks += [Heading("In snapshots, which none of the figures include"), Table(header, rows)]
    blocks += notes
    if advice.action == "change" and advice.edit:
        blocks.append(Code(diff(*advice.edit), "diff"))
    elif advice.action == "change":
        blocks.append(Code(definition([advice.rule]), "yaml"))
    return blocks


def _name(candidate: Edit) -> str:
    limit = candidate.limit
    value, shape = (limit.value, limit.shape) if limit else (None, "")
    return describe(value, candidate.hold, candidate.keep_firing_for, shape)


def _counts(events: EventMatrix) -> list[object]:
    return [events.tp, events.fp, events.fn]


def _held_out(result: TuningResult) -> Iterator[Block]:
    unseen = "later data" if result.split == "time" else "other groups"
    yield Heading(f"Held out: tuned on part of the data, and scored on {unseen}")
    validation = result.validation
    rows = [
        [
            label,
            f.estimate(result.score(held.sums), held.score_interval),
            *_counts(held.events),
            f.number(held.false_pages, 1),
            f.estimate(held.events.f1, held.f1_interval),
        ]
        for label, held in (
            ("tuned in each fold", validation.tuned),
            ("current rule", validation.current),
        )
    ]
    name = result.objective.name
    yield Table(["Rule", f"{name} (95%)", "TP", "FP", "FN", "False pages", "F1 (95%)"], rows)


def _folds(result: TuningResult) -> Iterator[Block]:
    name, by_time = result.objective.name, result.split == "time"
    rows = [
        [
            number,
            f.minute(fold.test.window.start)
            if by_time
            else f"{fold.train.groups:,}/{fold.test.groups:,}",
            f"{fold.train.size:,}/{fold.test.size:,}",
            f"{fold.train.incidents:,}/{fold.test.incidents:,}",
            f.percent(fold.test.positive_rate),
            fold.overlap,
            _name(fold.chosen),
            *_counts(fold.tally.counts.events),
            f.number(result.score(fold.tally.sums)),
        ]
        for number, fold in enumerate(result.validation.folds, 1)
    ]
    sides = ["Test from" if by_time else "Groups", "Size", "Incidents", "Positive", "Overlap"]
    yield Table(["Fold", *sides, "Chosen", "TP", "FP", "FN", name], rows)
    mean, spread = result.fold_scores
    deviation = "" if spread is None else f", with a standard deviation of {f.number(spread)}"
    yield Text(
        "A pair of numbers gives the training part and then the test part. The size is the number "
        f"of series times the number of steps. The mean {name} is {f.number(mean)}{deviation}."
    )


def _tallies(result: TuningResult, named: list[tuple[str, Tally]]) -> Table:
    rows = [
        [
            label,
            f.number(result.score(tally.sums)),
            *_counts(tally.counts.events),
            f.number(tally.counts.false_pages, 1),
            f.length(tally.detection),
        ]
        for label, tally in named
    ]
    return Table(
        ["Rule", result.objective.name, "TP", "FP", "FN", "False pages", "Detection"], rows
    )


def tuning_json(result: TuningResult) -> Json:
    target, advice, validation = result.target, result.recommendation, result.validation

    def candidate(which: Edit) -> Json:
        return _settings(which) | _tally(result, result.tallies[which])

    data: Json = {
        "rule": target.rule.name,
        **span_json(result.window.start, result.window.end),
        "tuned": str(target.threshold) if target.threshold else None,
        "objective": result.objective.name,
        "split": result.split,
        "recommendation": {"action": advice.action, "reason": advice.reason},
        "held_out": _held_out_json(result, validation.tuned),
        "current_held_out": _held_out_json(result, validation.current),
        "gain_interval": validation.gain,
        "optimism": result.optimism,
        "best": candidate(result.best),
        "current": candidate(target.current),
        "never_fires": _tally(result, result.never_fires),
        "always_fires": _tally(result, result.always_fires),
        "folds": [_fold(result, fold) for fold in validation.folds],
        "fold_scores": dict(zip(("mean", "spread"), result.fold_scores, strict=True)),
        "front": [candidate(which) for which in front(result.tallies)],
        "candidates": [candidate(which) for which in result.tallies],
        "curves": result.curves
        and _curves(result.curves) | {"sampled_every_seconds": seconds(result.curves_step)},
        "yaml": definition([advice.rule]),
        "rule_file": rule_file(advice.rules),
        "diff": advice.edit and diff(*advice.edit),
        "notes": result.notes,
    }
    if replay := result.replay:
        (rule,) = replay.rules
        data["regressions"] = regressions_json(replay.change, replay.check)
        data |= snapshot_replay_json(rule)
        if rule.diagnostics.charted:
            data["timeline"] = rule_replay_json(rule, replay)
    return data


def _settings(candidate: Edit) -> Json:
    limit = candidate.limit
    return {
        "threshold": limit.value if limit else None,
        **({"shape": limit.shape, "expr": limit.expr} if limit and limit.shape else {}),
        "for_seconds": seconds(candidate.hold),
        "keep_firing_for_seconds": seconds(candidate.keep_firing_for),
    }


def _tally(result: TuningResult, tally: Tally) -> Json:
    return counts_json(tally.counts) | {
        "score": result.score(tally.sums),
        "detection_seconds": seconds(tally.detection),
        "meets_limits": result.meets_limits(tally),
    }


def _held_out_json(result: TuningResult, held_out: HeldOut) -> Json:
    return matrix_json(held_out.events) | {
        "f1_interval": held_out.f1_interval,
        "false_pages": held_out.false_pages,
        "score": result.score(held_out.sums),
        "score_interval": held_out.score_interval,
    }


def _fold(result: TuningResult, fold: FoldResult) -> Json:
    def side(part: FoldSide) -> Json:
        sizes = {
            name: getattr(part, name) for name in ("size", "groups", "incidents", "positive_rate")
        }
        return span_json(part.window.start, part.window.end) | sizes

    sides = {"overlap": fold.overlap, "train": side(fold.train), "test": side(fold.test)}
    return sides | {"chosen": _settings(fold.chosen)} | _tally(result, fold.tally)


def _curves(curves: Curves) -> Json:
    areas = {name: getattr(curves, name) for name in ("average_precision", "base_rate", "roc_auc")}
    return areas | curves.points()

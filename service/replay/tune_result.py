"""A tuning as JSON. The held-out score comes first, because it is the one to believe."""

from collections.abc import Sequence
from math import isfinite
from statistics import fmean, stdev

from alertscore.core.errors import InputError
from alertscore.core.scoring.figures import EventMatrix
from alertscore.core.scoring.spans import Floats
from alertscore.core.times import format_time, seconds
from alertscore.core.tuning.objectives import FN, FP, PAGES, TP, Objective
from alertscore.core.tuning.splits import Fold, Part
from alertscore.core.tuning.sweep import Candidate, Trial, front
from alertscore.core.tuning.validation import HeldOut, advise, gain_interval, hold_out
from alertscore.service import shapes
from alertscore.service.files.rewrite import diff, rewrite, tuned_rule
from alertscore.service.files.rules import RuleEntry
from alertscore.service.replay import evidence
from alertscore.service.replay.replay import replayed_json
from alertscore.service.replay.tune import Tuning
from alertscore.service.rules import definition
from alertscore.service.shapes import Json


def tuning_json(
    tuning: Tuning, entries: Sequence[RuleEntry], chart: bool
) -> tuple[Json, tuple[RuleEntry, str] | None]:
    """Also the rule's file with its new text, where it came from one and the best differs."""
    objective, sweep, folds, target = tuning.objective, tuning.sweep, tuning.folds, tuning.target
    best, current, whole = tuning.best, target.current, tuning.ground.whole
    tuned = hold_out(sweep, folds, tuning.chosen, objective)
    unchanged = hold_out(sweep, folds, [current] * len(folds), objective)
    advice, reason = advise(
        sweep,
        folds,
        tuning.chosen,
        tuned,
        unchanged,
        objective,
        None if best == current else tuning.trials[best],
    )

    def candidate(which: Candidate) -> Json:
        return _settings(which) | _trial(tuning.trials[which], objective)

    edit = None
    if tied := [
        c
        for c, t in tuning.trials.items()
        if c != best and (t.sums == tuning.trials[best].sums).all()
    ]:
        values = sorted(c.threshold for c in (best, *tied) if c.threshold is not None)
        among = f", with thresholds from {values[0]:g} to {values[-1]:g}" if values else ""
        tuning.notes.append(
            f"{len(tied) + 1} candidates tie for best{among}; the data cannot tell them apart"
        )
    for entry in (entry for entry in entries if entry.rule is target.rule and best != current):
        try:
            edit = entry, rewrite(entry, target.threshold, best)
        except InputError as error:
            tuning.notes.append(str(error))
    held_out, in_sample = _score(tuned.sums, objective), _score(tuning.trials[best].sums, objective)
    rows = [_fold(tuning, fold, chosen) for fold, chosen in zip(folds, tuning.chosen, strict=True)]
    scores = [row["score"] for row in rows if row["score"] is not None]
    curves = tuning.curves()
    result: Json = {
        "rule": target.rule.name,
        "start": format_time(tuning.window.start),
        "end": format_time(tuning.window.end),
        "tuned": str(target.threshold) if target.threshold else None,
        "objective": objective.name,
        "split": tuning.options.split,
        "recommendation": {"action": advice, "reason": reason},
        "held_out": _held_out(tuned, objective),
        "current_held_out": _held_out(unchanged, objective),
        "gain_interval": gain_interval(tuned, unchanged, objective),
        "optimism": None
        if held_out is None or in_sample is None
        else (in_sample - held_out) * (-1 if objective.kind == "cost" else 1),
        "best": candidate(best),
        "current": candidate(current),
        "never_fires": _trial(sweep.constant(False, whole), objective),
        "always_fires": _trial(sweep.constant(True, whole), objective),
        "folds": rows,
        "fold_scores": {
            "mean": fmean(scores) if scores else None,
            "spread": stdev(scores) if scores[1:] else None,
        },
        "front": [candidate(which) for which in front(tuning.trials)],
        "candidates": [candidate(which) for which in tuning.trials],
        "curves": curves
        and {
            "average_precision": curves.average_precision,
            "base_rate": curves.base_rate,
            "roc_auc": curves.roc_auc,
            **curves.points(),
        },
        "yaml": definition([tuned_rule(target.rule, target.threshold, best)]),
        "diff": diff(edit[0].document, edit[1]) if edit else None,
        "notes": list(dict.fromkeys(tuning.notes)),
    }
    if chart:
        timeline = replayed_json(sweep.judge(best, whole), whole.window)[1]
        timeline["baseline"] = replayed_json(sweep.judge(current, whole), whole.window)[1]
        timeline["chart"] = evidence.chart(tuning.engine, tuning.best_threshold(), tuning.grid)
        result["timeline"] = timeline
    return result, edit


def _settings(candidate: Candidate) -> Json:
    return {
        "threshold": candidate.threshold,
        "for_seconds": seconds(candidate.hold),
        "keep_firing_for_seconds": seconds(candidate.keep_firing_for),
    }


def _score(sums: Floats, objective: Objective) -> float | None:
    return score if isfinite(score := float(objective.score(sums))) else None


def _trial(trial: Trial, objective: Objective) -> Json:
    return shapes.counts_json(trial.counts) | {
        "score": _score(trial.sums, objective),
        "detection_seconds": seconds(trial.detection),
        "meets_limits": objective.is_quick_enough(trial.detection)
        and objective.is_within_budget(trial.sums),
    }


def _held_out(result: HeldOut, objective: Objective) -> Json:
    matrix = EventMatrix(int(result.sums[TP]), int(result.sums[FP]), int(result.sums[FN]))
    return shapes.events_json(matrix) | {
        "f1_interval": result.f1_interval,
        "false_pages": float(result.sums[PAGES]),
        "score": _score(result.sums, objective),
        "score_interval": result.score_interval,
    }


def _fold(tuning: Tuning, fold: Fold, chosen: Candidate) -> Json:
    def side(part: Part) -> Json:
        grid = tuning.grid.between(part.window.start, part.window.end)
        runs, size = tuning.ground.positive_runs(grid), int(part.series.sum()) * len(grid)
        positive = int((runs.after - runs.first)[part.series[runs.series]].sum())
        return {
            "start": format_time(part.window.start),
            "end": format_time(part.window.end),
            "size": size,
            "groups": part.groups,
            "incidents": len(part.incidents),
            "positive_rate": positive / size if size else None,
        }

    sides = {"overlap": fold.overlap, "train": side(fold.train), "test": side(fold.test)}
    return (
        sides
        | {"chosen": _settings(chosen)}
        | _trial(tuning.sweep.trial(chosen, fold.test), tuning.objective)
    )

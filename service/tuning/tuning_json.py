"""A tuning as JSON. The held-out score comes first, because it is the one to believe."""

from alertscore.core.evaluate.curves import Curves
from alertscore.core.search.edits import Edit
from alertscore.core.search.sweep import Tally, front
from alertscore.core.search.validation import HeldOut
from alertscore.core.times import seconds
from alertscore.service.formats.file_edits import diff
from alertscore.service.formats.numbers import matrix_json, span_json
from alertscore.service.formats.rules.rule_text import definition, rule_file
from alertscore.service.formats.text import Json
from alertscore.service.replay.gate_text import regressions_json
from alertscore.service.replay.replay_json import rule_replay_json, snapshot_replay_json
from alertscore.service.scores.report_json import counts_json
from alertscore.service.tuning.result import FoldResult, FoldSide, TuningResult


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
        "held_out": _held_out(result, validation.tuned),
        "current_held_out": _held_out(result, validation.current),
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


def _held_out(result: TuningResult, held_out: HeldOut) -> Json:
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

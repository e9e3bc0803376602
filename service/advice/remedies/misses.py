"""The remedy for a rule that misses incidents."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.firing.overlap import meets
from alertscore.core.inference.flap_groups import occasions
from alertscore.core.inference.heuristics import TIME_TOLERANCE, UNLIKELY
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.scoring.figures import binomial_tail
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search import heuristics
from alertscore.core.search.edits import AsWritten, Edit
from alertscore.core.search.miss_edits import Option, bridged, more_sensitive
from alertscore.core.search.sweep import Trial
from alertscore.core.search.values import round_thresholds
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import Caveat, MissFix, Proposal
from alertscore.service.errors import MissingProgramError
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.result import RuleReplay
from alertscore.service.search.protection import Protection
from alertscore.service.search.signal import FetchedSignal


class _Sharper(Struct, frozen=True):
    protection: Protection
    trial: Trial
    size: float  # of the change
    caught: int  # how many of the missed incidents it catches
    caught_with_margin: int  # how many it still catches when made somewhat less sensitive


def fix_blind(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """Propose the smallest change that catches the most misses and adds no false alarm."""
    in_range, finding = replay.candidate.in_range, replay.finding
    if in_range is None or finding is None:
        return None
    judgement = in_range.judgement
    missed = judgement.incident_outcome[: judgement.recorded] == IncidentOutcome.MISSED
    if not missed.any() or finding.kind not in ("blind", "too little evidence"):
        return None
    protections = baseline.protections[replay.name]
    sharper = [
        each for protection in protections for each in _catching(protection, missed, baseline)
    ]
    best = max(
        sharper,
        key=lambda each: (each.caught_with_margin, each.caught, -each.size),
        default=None,
    )
    if best is None and finding.kind != "blind":
        return None
    if best is None:
        caveat = Caveat("no_sharper_rule")
        return Proposal(rule=replay.name, finding="blind", basis=[finding], caveat=caveat)

    old = best.protection.rule
    (new,) = best.trial.edit.applied_to(old)
    prepared = prepare(baseline.engine, new, baseline.recordings)
    basis = MissFix(best.caught, coverage.observed(baseline.engine, prepared.expr, baseline.window))
    return Proposal.of(finding.kind, old, new, basis, _caveat_for(best, finding.kind, baseline))


def _catching(protection: Protection, missed: Flags, baseline: Baseline) -> Iterator[_Sharper]:
    """Yield the edits that catch a miss and add nothing else, even on a series that never fired.

    They come smallest first. The search stops at one that catches every miss with a margin.
    """
    rule, replayed, signal = protection.rule, protection.replayed, protection.signal_of(None)
    judged: dict[bytes, Trial] = {}

    def attempt(edit: Edit) -> Trial:
        """Try an edit. Many give the same alerts, and those share one trial and one judgement."""
        is_new_query = isinstance(edit.conditions[0], AsWritten) and edit.hold == rule.hold
        if is_new_query:  # the engine's coarse pass is quicker than fetching every tick
            (edited,) = edit.applied_to(rule)
            fired = baseline.alerts_of(edited, replayed.window)
            return Trial(edit, fired, replayed.expectations, replayed.window)
        trial = protection.attempt(edit, signal)
        alerts = np.stack((trial.alerts.series, trial.alerts.start, trial.alerts.end))
        return judged.setdefault(alerts.tobytes(), trial)

    def caught(trial: Trial) -> int:
        return int(((trial.judgement.first_alert[: len(missed)] >= 0) & missed).sum())

    for option in sorted(_options(signal), key=lambda option: option.size):
        try:
            trial = attempt(option.edit)
        except MissingProgramError:  # on a file, a function needs a Prometheus
            continue
        if caught(trial) and _changes_nothing_else(trial, protection.alerts):
            with_margin = caught(attempt(option.with_margin))
            yield _Sharper(
                protection,
                replace(trial, edit=option.edit),
                option.size,
                caught(trial),
                with_margin,
            )
            if with_margin == caught(trial) == missed.sum():
                return


def _options(signal: FetchedSignal) -> list[Option]:
    rule, step = signal.rule, signal.grid.step
    threshold = main_threshold(rule.expr)
    if threshold is None or not threshold.value_expr:
        return list(more_sensitive(rule, None, [], step))
    options = [] if rule.grafana else list(bridged(rule, threshold, step))
    if not threshold.is_inequality:
        return [*options, *more_sensitive(rule, None, [], step)]
    return [*options, *more_sensitive(rule, threshold, _thresholds_to_try(signal, threshold), step)]


def _thresholds_to_try(signal: FetchedSignal, threshold: Threshold) -> list[float]:
    """The rule's own threshold, and round ones between it and the usual values."""
    values = signal.values(threshold)
    calm = values.pieces(~threshold.passes(values.flat))
    numbers = [n for n in round_thresholds(calm, threshold.rises) if not threshold.passes(n)]
    numbers = [number for number in numbers if number != threshold.value]
    return [threshold.value, *numbers[:: len(numbers) // heuristics.THRESHOLD_STEPS + 1]]


def _changes_nothing_else(trial: Trial, old: AlertTable) -> bool:
    """Whether an edit keeps every old alert, and adds none that belongs to no incident."""
    is_stray = trial.adds(old) & (trial.judgement.alert_outcome > AlertOutcome.COLLATERAL)
    return not (is_stray.any() or trial.loses(old).any())


def _caveat_for(best: _Sharper, finding: str, baseline: Baseline) -> Caveat | None:
    if finding != "blind":
        return Caveat("one_incident")
    for earlier in baseline.loosenings:
        if best.protection.rule in earlier.rules:
            return Caveat("loosened_before", earlier.day or "")
    window, alerts = baseline.window, best.trial.judgement.alerts
    lengths = [(i.end or i.start) - i.start + 2 * TIME_TOLERANCE for i in baseline.replay.uncaught]
    share = sum(lengths) / (window.end - window.start)
    is_unexplained = ~meets(alerts, best.protection.real) | ~meets(alerts, best.protection.alerts)
    rows = np.flatnonzero(is_unexplained)
    tries = occasions(alerts.start[rows], best.trial.judgement.alert_end[rows]) if len(rows) else 0
    chance = binomial_tail(max(tries, best.caught), best.caught, share) * len(baseline.protections)
    return Caveat("chance") if chance > UNLIKELY else None

"""The remedy for a rule that sleeps through incidents."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from alertscore.core.advice import heuristics
from alertscore.core.advice.exclusions import without_exclusions
from alertscore.core.advice.sharpening import Option, bridged, keener
from alertscore.core.arrays import Flags
from alertscore.core.attribution.heuristics import TIME_TOLERANCE
from alertscore.core.attribution.spells import occasions
from alertscore.core.promql.threshold import Threshold, main_threshold
from alertscore.core.replay.heuristics import MAX_DELAY
from alertscore.core.replay.keeping import is_kept, meets
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.tuning.schedules import binomial_tail
from alertscore.core.tuning.search import search
from alertscore.core.tuning.sweep import Candidate
from alertscore.core.tuning.values import round_thresholds
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Caveat, Proposal, Sharpened
from alertscore.service.errors import MissingProgramError
from alertscore.service.replay import coverage
from alertscore.service.replay.results import RuleReplay
from alertscore.service.tuning.protection import Protection


@dataclass(frozen=True, slots=True)
class _Trial:
    protection: Protection
    option: Option
    judgement: Judgement
    caught: int  # of the misses
    caught_firmly: int  # also by the hardened candidate


def fix_blind(replay: RuleReplay, baseline: Baseline) -> Proposal | None:
    """The smallest change that catches the most misses, and fires at no other time."""
    in_range, finding = replay.candidate.in_range, replay.finding
    if in_range is None or finding is None:
        return None
    judgement = in_range.judgement
    missed = judgement.incident_outcome[: judgement.recorded] == IncidentOutcome.MISSED
    if not missed.any() or finding.kind not in ("blind", "too little evidence"):
        return None
    protections = baseline.protections[replay.name]
    trials = [trial for protection in protections for trial in _trials(protection, missed)]
    best = search(
        trials,
        goal=lambda trial: (trial.caught_firmly, trial.caught, -trial.option.size),
        is_allowed=_changes_nothing_else,
    )
    if best is None and finding.kind != "blind":
        return None
    if best is None:
        caveat = Caveat("no_sharper_rule")
        return Proposal(rule=replay.name, finding="blind", basis=[finding], caveat=caveat)

    old, signals = best.protection.rule, best.protection.signals
    new = best.option.candidate.applied_to(old)
    observed = coverage.observed(baseline.engine, signals.prepared(new.expr).expr, baseline.window)
    return Proposal(
        rule=replay.name,
        finding=finding.kind,
        basis=[Sharpened(best.caught, observed)],
        old=[old],
        new=[new],
        caveat=_doubt(best, finding.kind, baseline),
    )


def _trials(protection: Protection, missed: Flags) -> Iterator[_Trial]:
    replayed = protection.replayed

    def judge(candidate: Candidate) -> Judgement:
        alerts = protection.signals.alerts(candidate.applied_to(protection.rule))
        return replayed.expectations.judge(alerts, replayed.window)

    def caught(judgement: Judgement) -> int:
        return int(((judgement.first_alert[: len(missed)] >= 0) & missed).sum())

    for option in _options(protection):
        try:
            judgement = judge(option.candidate)
        except MissingProgramError:  # on a file, a function needs a Prometheus
            continue
        if caught(judgement):
            firmly = caught(judge(option.hardened))
            yield _Trial(protection, option, judgement, caught(judgement), firmly)


def _options(protection: Protection) -> list[Option]:
    rule, signals = protection.rule, protection.signals
    threshold, step = main_threshold(rule.expr), signals.grid.step
    if threshold is None or not threshold.value_expr:
        return list(keener(rule, None, [], step))
    options = [] if rule.grafana else list(bridged(rule, threshold, step))
    if not threshold.is_inequality:
        return [*options, *keener(rule, None, [], step)]
    options += keener(rule, threshold, _more_sensitive(protection, threshold), step)
    candidates = [each for option in options for each in (option.candidate, option.hardened)]
    signals.add_thresholds(threshold, [c.threshold for c in candidates if c.threshold is not None])
    return options


def _more_sensitive(protection: Protection, threshold: Threshold) -> list[float]:
    """The rule's own threshold, and round ones between it and the usual values."""
    values = protection.signals.values(threshold)
    calm = values.pieces(~threshold.passes(values.flat))
    numbers = [n for n in round_thresholds(calm, threshold.rises) if not threshold.passes(n)]
    numbers = [number for number in numbers if number != threshold.value]
    return [threshold.value, *numbers[:: len(numbers) // heuristics.SHARPER_THRESHOLDS + 1]]


def _changes_nothing_else(trial: _Trial) -> bool:
    """Whether it keeps every alert, and adds none that belongs to no incident."""
    old, new = trial.protection.alerts, trial.judgement.alerts
    is_stray = (trial.judgement.alert_outcome > AlertOutcome.COLLATERAL) & ~meets(new, old)
    return not is_stray.any() and bool(is_kept(old, new, MAX_DELAY).all())


def _doubt(best: _Trial, finding: str, baseline: Baseline) -> Caveat | None:
    if finding != "blind":
        return Caveat("one_incident")
    if without_exclusions(best.protection.rule.expr)[1]:
        return Caveat("already_narrowed")
    window, alerts = baseline.window, best.judgement.alerts
    lengths = [(i.end or i.start) - i.start + 2 * TIME_TOLERANCE for i in baseline.replay.uncaught]
    share = sum(lengths) / (window.end - window.start)
    is_unexplained = ~meets(alerts, best.protection.evidence) | ~meets(
        alerts, best.protection.alerts
    )
    rows = np.flatnonzero(is_unexplained)
    tries = occasions(alerts.start[rows], best.judgement.alert_end[rows]) if len(rows) else 0
    chance = binomial_tail(max(tries, best.caught), best.caught, share) * len(baseline.protections)
    return Caveat("chance") if chance > heuristics.CATCH_CHANCE else None

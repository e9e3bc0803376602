"""Choosing how a run matches alerts with incidents, where nothing else has settled that."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.inference.heuristics import FEWEST_RULES_IN_SET
from alertscore.core.labels import Labels
from alertscore.core.rules.rule import Rule, by_name, selectors_of
from alertscore.core.scoring.hosts import logged_hosts
from alertscore.core.times import Millis
from alertscore.service.errors import SourceError
from alertscore.service.history import History
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.rule_expectations import candidate_settings
from alertscore.service.replay.run import Run
from alertscore.service.scores.scorer import Scorer


def with_default_matching(run: Run, request: ReplayRequest) -> Run:
    """The run, set to infer for a whole rule set, and to tell hosts apart for a few rules."""
    scorer = run.scorer
    settings = scorer.settings()
    if not scorer.is_exact_by_default(settings):
        return run
    both_sides = [*(request.baseline or []), *request.rules]
    rules = [rule for rule in both_sides if rule.name not in scorer.config.exclude_rules]
    inferring = replace(scorer, infers_by_default=True)  # the user's answer still overrules this
    # Inferred recall may be too high, so a gate on recall does not get it unasked.
    may_infer = not run.follows_live_scores and request.policy.min_recall is None
    if may_infer and inferring.infers(settings) and _is_rule_set(by_name(rules), scorer):
        return replace(run, scorer=inferring)
    if not logged_hosts(scorer.inputs.record, settings.ignore_labels).rows:
        return run
    series = _series_of(rules, run.snapshots, *run.snapshots.bounds()) if run.snapshots else []
    if engine := run.engine:
        series += _series_of(rules, engine.history, engine.window.start, engine.window.end)
    return replace(run, scorer=replace(scorer, inputs=replace(scorer.inputs, series=series)))


def _is_rule_set(named: dict[str, list[Rule]], scorer: Scorer) -> bool:
    """Whether many rules that watch different things would answer for the same incidents."""
    if len(named) < FEWEST_RULES_IN_SET or not scorer.inputs.record.unassigned.any():
        return False
    silent = replace(scorer, warn=lambda _: None)  # the replay itself warns of bad annotations
    watched = {
        frozenset(selectors_of(namesakes))
        for name, namesakes in named.items()
        if candidate_settings(silent, name, namesakes, name).covers is None
    }
    return len(watched) >= FEWEST_RULES_IN_SET


def _series_of(rules: Sequence[Rule], history: History, start: Millis, end: Millis) -> list[Labels]:
    """The labels of the series that these rules read."""
    series: list[Labels] = []
    for selector in selectors_of(rules):
        with suppress(InputError, SourceError):  # the replay says why a rule cannot be run
            series += history.series(selector, start, end)
    return series

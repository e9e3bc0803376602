"""Choosing how a run matches alerts with incidents, where nothing else has settled that."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.inference.heuristics import FEWEST_RULES_IN_SET
from alertscore.core.inference.instances import subject_without_instance, with_instances
from alertscore.core.labels import Labels
from alertscore.core.rules.rule import Rule, by_name, selectors_of
from alertscore.service.errors import SourceError
from alertscore.service.replay.engine import Engine
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.rule_expectations import candidate_settings
from alertscore.service.replay.run import Run
from alertscore.service.scores.scorer import Scorer


def with_default_matching(run: Run, request: ReplayRequest) -> Run:
    """The run, set to infer for a whole rule set, and to tell hosts apart for a few rules."""
    scorer = run.scorer
    settings, record = scorer.settings(), scorer.inputs.record
    inferring = replace(scorer, infers_by_default=True)
    is_turned_off = not inferring.infers(settings)
    if run.follows_live_scores or is_turned_off or scorer.infers(settings):
        return run
    both_sides = [*(request.baseline or []), *request.rules]
    rules = [rule for rule in both_sides if rule.name not in scorer.config.exclude_rules]
    # Inferred recall may be too high, so a gate on recall does not get it unasked.
    if request.policy.min_recall is None and _is_rule_set(by_name(rules), scorer):
        return replace(run, scorer=inferring)
    if run.engine is None or not any(map(subject_without_instance, record.incidents.events)):
        return run
    record = with_instances(record, _series_of(rules, run.engine), settings.ignore_labels)
    return replace(run, scorer=replace(scorer, inputs=replace(scorer.inputs, record=record)))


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


def _series_of(rules: Sequence[Rule], engine: Engine) -> list[Labels]:
    """The labels of the series that these rules read."""
    series: list[Labels] = []
    for selector in selectors_of(rules):
        with suppress(InputError, SourceError):  # the replay says why a rule cannot be run
            series += engine.history.series(selector, engine.window.start, engine.window.end)
    return series

"""Turning inference on for a run whose rules cannot be scored rightly without it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.inference.need import needs_inference
from alertscore.core.rules.rule import Rule, by_name, selectors_of
from alertscore.service.errors import SourceError
from alertscore.service.replay.rule_expectations import candidate_settings
from alertscore.service.replay.run import Run
from alertscore.service.scores.scorer import Scorer


def inferring_if_needed(run: Run, rules: Sequence[Rule]) -> Run:
    """The run, with inference on by default if these rules and its incidents need it.

    A run on a store that has alerts keeps the store's default, so that its scores can be compared
    with the live ones.
    """
    scorer, record = run.scorer, run.scorer.inputs.record
    settings = scorer.settings()
    inferring = replace(scorer, infers_by_default=True)
    follows_store = scorer.infers_by_default is None and bool(scorer.inputs.alerts)
    is_decided = scorer.infers(settings) == inferring.infers(settings)
    if follows_store or is_decided:
        return run
    excluded = scorer.config.exclude_rules
    scored = [rule for rule in rules if not (rule.records or rule.name in excluded)]
    jobs = _count_jobs(scored, scorer) if record.unassigned.any() else 0
    if needs_inference(jobs, record, settings.ignore_labels, _alert_labels(scored, run)):
        return replace(run, scorer=inferring)
    return run


def _count_jobs(rules: Sequence[Rule], scorer: Scorer) -> int:
    """How many things the rules without `covers` watch. Those on the same series have one job."""
    silent = replace(scorer, warn=lambda _: None)  # the replay itself warns of bad annotations
    jobs = {
        frozenset(selectors_of(namesakes))
        for name, namesakes in by_name(rules).items()
        if candidate_settings(silent, name, namesakes, name).covers is None
    }
    return len(jobs)


def _alert_labels(rules: Sequence[Rule], run: Run) -> Iterator[tuple[str, str]]:
    """The labels that these rules add, and those of the series that they read."""
    for rule in rules:
        yield from rule.labels.items()
    if run.engine is None:
        return
    history, window = run.engine.history, run.engine.window
    for selector in selectors_of(rules):
        with suppress(InputError, SourceError):  # the replay says why a rule cannot be run
            for labels in history.series(selector, window.start, window.end):
                yield from labels.items()

"""Turning inference on for a run whose rules cannot be scored rightly without it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.inference.heuristics import FEWEST_RULES_IN_SET
from alertscore.core.inference.subjects import cannot_compare_subjects
from alertscore.core.rules.rule import Rule, by_name, label_names, selectors_of
from alertscore.service.errors import SourceError
from alertscore.service.replay.rule_expectations import candidate_settings
from alertscore.service.replay.run import Run
from alertscore.service.scores.scorer import Scorer


def inferring_if_needed(run: Run, rules: Sequence[Rule], only: Collection[str] = ()) -> Run:
    """The run, with inference on by default if these rules and its incidents need it.

    `only` names the rules to be scored, if not all are.
    """
    scorer = run.scorer
    settings = scorer.settings()
    inferring = replace(scorer, infers_by_default=True)
    is_turned_off = not inferring.infers(settings)
    if run.follows_live_scores or is_turned_off or scorer.infers(settings):
        return run
    named = by_name([rule for rule in rules if rule.name not in scorer.config.exclude_rules])
    labels = (_label_names(named[name], run) for name in named if name in only or not only)
    is_needed = _is_rule_set(named, scorer) or cannot_compare_subjects(
        scorer.inputs.record, settings.ignore_labels, labels
    )
    return replace(run, scorer=inferring) if is_needed else run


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


def _label_names(rules: Sequence[Rule], run: Run) -> set[str]:
    """The names of the labels that these rules add, and of those of the series that they read."""
    names = label_names(rules)
    if run.engine:
        history, window = run.engine.history, run.engine.window
        for selector in selectors_of(rules):
            with suppress(InputError, SourceError):  # the replay says why a rule cannot be run
                names.update(*history.series(selector, window.start, window.end))
    return names

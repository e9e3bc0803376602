"""Reading a rule set: from rule files, or as the server has loaded it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.labels import label_key
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import last_loaded
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import DAY
from alertscore.service.config import Config
from alertscore.service.errors import SourceError
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rule_paths
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.replay.loaded_settings import rules_with_offsets, with_unknown_offset
from alertscore.service.replay.run import Run


class RuleSet(Struct, frozen=True):
    rules: Sequence[Rule]
    unread: dict[str, Unjudged] = {}  # what was left out, and why
    refused: dict[str, Unjudged] = {}  # why Prometheus would not load a rule
    entries: Sequence[RuleEntry] = ()  # where the rules are written, if in files


def read_rule_set(paths: Sequence[Path], run: Run) -> RuleSet:
    """Read the rules in these files, or the server's loaded rules if there are no paths."""
    unread: dict[str, Unjudged] = {}

    def leave_out(name: str, text: str) -> None:
        run.scorer.warn(text)
        unread[name] = Unjudged(text)

    if not paths:
        return RuleSet(_loaded_rules(run, leave_out), unread)
    entries = read_rule_paths(paths, leave_out)
    entries = with_scrape_intervals(entries, run.scorer.config, run.scorer.warn)
    _warn_of_copies(entries, run.scorer.warn)
    refused = {
        entry.rule.name: Unjudged(entry.refusal, "invalid") for entry in entries if entry.refusal
    }
    return RuleSet([entry.rule for entry in entries], unread, refused, entries)


def with_scrape_intervals(
    entries: list[RuleEntry], config: Config, warn: Callable[[str], None]
) -> list[RuleEntry]:
    """The entries, read again with Grafana's scrape intervals if any rule depends on those."""
    documents = {entry.document for entry in entries}
    if not any("__rate_interval" in document.text for document in documents):
        return entries
    from alertscore.service.sources import grafana

    try:
        return grafana.with_scrape_intervals(entries, config.grafana, warn)
    except SourceError as error:
        warn(f"$__rate_interval is worked out for a scrape interval of 15s, since {error}")
        return entries


def _warn_of_copies(entries: Sequence[RuleEntry], warn: Callable[[str], None]) -> None:
    """Warn once if two files hold the same alert, as when a folder has a backup in it."""
    first_files: dict[object, str] = {}
    for entry in entries:
        rule, file = entry.rule, entry.document.name
        key = rule.name, rule.expr, label_key(rule.labels)
        if not rule.records and first_files.setdefault(key, file) != file:
            warn(
                f"{first_files[key]} and {file} both hold {rule.name}; "
                "name only the files that Prometheus loads"
            )
            return


def _loaded_rules(run: Run, leave_out: Callable[[str, str], None]) -> list[Rule]:
    """The rules that the server has loaded, or had when it was last seen.

    `leave_out` is told the name of a source that could not be read, and why.
    """
    if run.engine:
        since = min(run.engine.window.start, run.scorer.at - DAY)
        history = run.engine.history
        if isinstance(history, PrometheusHistory):
            rules = rules_with_offsets(history, since, run)
        else:
            rules = history.rules()
        return [*rules, *_grafana_rules(run.scorer.config, leave_out)]
    if rules := list(run.exported_rules) or last_loaded(run.scorer.inputs):
        # A stored rule without a query offset may just never have shown it.
        return [r if r.query_offset or r.grafana else with_unknown_offset(r) for r in rules]
    raise InputError("the loaded rules are not known; pass --prometheus URL, or name rule files")


def _grafana_rules(config: Config, leave_out: Callable[[str, str], None]) -> list[Rule]:
    if not config.grafana.url:
        return []
    from alertscore.service.sources.grafana import fetch_rules

    try:
        return fetch_rules(config.grafana)
    except SourceError as error:
        leave_out("Grafana", f"Grafana's rules were not read, since {error}")
        return []

"""A chart's values before and after a change, as two rule sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from alertscore.core.rules.rule import Rule
from alertscore.service.charts.installed import Installed
from alertscore.service.formats.text import Document
from alertscore.service.formats.values_files import read_values_file
from alertscore.service.replay.run import Run


@dataclass(frozen=True, slots=True)
class ValuesChange:
    old: list[Rule]
    new: list[Rule]
    unread: dict[str, str]  # by key, why its change cannot be judged


def over_loaded_rules(new: Sequence[Path], old: Sequence[Path], run: Run) -> ValuesChange | None:
    """None unless the paths are values, and the server has a chart's rules.

    With no old values, what was taken out of them cannot be seen, so no gate passes.
    """
    after = read_values_file(new)
    before = read_values_file(old) if old else Document("loaded", "")
    installed = Installed.on(run.history) if after and before else None
    if not (after and before and installed):
        return None
    unread = {
        key: f"what {key} does cannot be told from the rules that are loaded"
        for key in installed.unjudged(before, after)
    }
    if not old:
        unread = {after.name: "to judge a change of values, give the old ones with --baseline"}
    return ValuesChange(installed.rules(before), installed.rules(after, before), unread)

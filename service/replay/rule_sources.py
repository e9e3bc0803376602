"""Reading both sides of a replay: from rule files, a chart's values, or the server."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.gate.check import Policy
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.rules.rule_files import read_rule_paths
from alertscore.service.formats.rules.values_files import read_values_file
from alertscore.service.formats.text import Document
from alertscore.service.replay.open_run import loaded_rules
from alertscore.service.replay.request import ReplayRequest
from alertscore.service.replay.run import Run


class RuleSet(Struct, frozen=True):
    rules: Sequence[Rule]
    unread: dict[str, str] = {}  # what was left out, and why
    refused: dict[str, str] = {}  # why Prometheus would not load a rule


def read_rule_set(paths: Sequence[Path], run: Run) -> RuleSet:
    """Read the rules in these files, or the server's loaded rules if there are no paths."""
    unread: dict[str, str] = {}

    def leave_out(name: str, text: str) -> None:
        run.scorer.warn(text)
        unread[name] = text

    if not paths:
        return RuleSet(loaded_rules(run, leave_out), unread)
    entries = read_rule_paths(paths, leave_out)
    refused = {entry.rule.name: entry.refusal for entry in entries if entry.refusal}
    return RuleSet([entry.rule for entry in entries], unread, refused)


class RuleSources(Struct, frozen=True):
    """The files of each side's rules. An empty list means the server's loaded rules."""

    new: Sequence[Path]
    old: Sequence[Path] | None = None  # None if there is nothing to compare with

    def for_policy(self, policy: Policy, has_server: bool) -> "RuleSources":
        """The sources with the baseline that a gate needs: by default, the loaded rules."""
        if self.old is not None or not (policy.no_regressions or policy.no_new_misses):
            return self
        if policy.no_regressions and has_server:
            return RuleSources(self.new, [])
        gate = "--no-regressions" if policy.no_regressions else "--no-new-misses"
        raise InputError(f"{gate} needs --baseline, the rules to compare with")

    def request(self, run: Run) -> ReplayRequest:
        """A request to replay these rules."""
        old, new = self._from_values(run) or self._from_rules(run)
        return ReplayRequest(
            rules=new.rules,
            baseline=None if self.old is None else old.rules,
            unread=new.unread,
            unread_before=old.unread if self.old else None,
            refused=new.refused,
            refused_before=old.refused,
        )

    def _from_rules(self, run: Run) -> tuple[RuleSet, RuleSet]:
        old = RuleSet([]) if self.old is None else read_rule_set(self.old, run)
        return old, read_rule_set(self.new, run)

    def _from_values(self, run: Run) -> tuple[RuleSet, RuleSet] | None:
        """Read both sides from a chart's values files.

        None if the paths are no such files, or the server does not have that chart's rules.
        """
        after = read_values_file(self.new)
        before = read_values_file(self.old) if self.old else Document("loaded", "")
        if not (after and before):
            return None
        from alertscore.service.charts.installed import Installed

        installed = Installed.on(run.history)
        if installed is None:
            return None
        unread = {
            key: f"what {key} does cannot be told from the rules that are loaded"
            for key in installed.unjudged(before, after)
        }
        if not self.old:  # what was taken out of the values cannot be seen, so no gate may pass
            unread = {after.name: "to judge a change of values, give the old ones with --baseline"}
        return RuleSet(installed.rules(before)), RuleSet(installed.rules(after, before), unread)

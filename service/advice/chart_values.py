"""From proposals to a chart's values, by the smallest means that the chart has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.advice.results import Caveat, Hidden, Proposal
from alertscore.service.charts.installed import Installed
from alertscore.service.formats.rule_edits import rewrite
from alertscore.service.formats.text import Document
from alertscore.service.formats.values_files import value_at, values_in, with_settings
from alertscore.service.formats.yaml_edits import Setting


@dataclass(frozen=True)
class ChartValues:
    installed: Installed
    document: Document  # empty, if the user gave none

    def for_stock_rules(self, proposals: Sequence[Proposal]) -> list[Proposal]:
        """Turn off each component that the cluster hides, whose `absent` alert therefore stands.

        A stock rule that can never fire is about something that this cluster does not have.
        """
        switched = []
        for proposal in proposals:
            key = self._switch_of(proposal.rule)
            is_absent = any(rule.expr.lstrip().startswith("absent(up") for rule in proposal.old)
            if key and is_absent and proposal.finding == "stuck":
                proposal = replace(proposal, basis=[Hidden(key)], new=(), caveat=None)
            is_stock = proposal.rule in self.installed.stock_names
            if is_stock and proposal.finding == "dead" and not proposal.new and proposal.caveat:
                family = (
                    proposal.caveat.detail if proposal.caveat.doubt == "not_scraped" else "others"
                )
                proposal = replace(proposal, caveat=Caveat("not_scraped", family))
            switched.append(proposal)
        return switched

    def edits(self, patch: Sequence[Proposal]) -> list[tuple[Document, str]]:
        document = self.document
        for proposal in patch:
            document = self._edited(document, proposal)
        return [(self.document, document.text)] if patch else []

    def rules_with(self, patch: Sequence[Proposal]) -> list[Rule]:
        """The rules after the patch, read back from the values as they would be written."""
        text = next((text for _, text in self.edits(patch)), self.document.text)
        return self.installed.rules(replace(self.document, text=text), self.document)

    def _switch_of(self, name: str) -> str | None:
        groups = {g.name for g in self.installed.stock if any(r.name == name for r in g.rules)}
        switches = self.installed.chart.switches.items()
        return next((key for key, own in switches if not groups.isdisjoint(own)), None)

    def _edited(self, document: Document, proposal: Proposal) -> Document:
        own = [e for e in self.installed.own_entries(document) if e.rule.name == proposal.rule]
        if proposal.old and len(own) == len(proposal.old):
            return replace(document, text=rewrite(document, list(zip_longest(own, proposal.new))))
        settings = self._settings(proposal)
        first, *others = self.installed.chart.keys_of_rules
        adds = any(setting.path[0] == first for setting in settings)
        for key in others:
            if adds and value_at(values_in(document), key):
                raise InputError(
                    f"the chart ignores {key} once {first} is set; move your rules there first"
                )
        return with_settings(document, settings)

    def _settings(self, proposal: Proposal) -> list[Setting]:
        chart, name = self.installed.chart, proposal.rule
        if not proposal.old:
            return [chart.adding(proposal.new, is_copy=False)]
        loaded = [r for group in self.installed.stock for r in group.rules if r.name == name]
        if len(loaded) != len(proposal.old):
            raise InputError(
                "it is not the chart's, nor in these values; name the file that has it"
            )
        for basis in proposal.basis:
            if isinstance(basis, Hidden):
                return [Setting((basis.key, "enabled"), False)]
        if not proposal.new:
            return [chart.disabling(name)]
        return chart.overriding(proposal.old, proposal.new) or [
            chart.disabling(name),
            chart.adding(proposal.new, is_copy=True),
        ]

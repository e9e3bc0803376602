"""Writes proposals as the smallest possible change to a Helm chart's values."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.advice.comments import comments_for
from alertscore.service.advice.result import Caveat, Proposal, Replacement, UnexposedComponent
from alertscore.service.charts.installed import Installed
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.values_files import value_at, values_in, with_settings
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_edits import Setting


class ChartValues(Struct, frozen=True):
    installed: Installed
    document: Document  # empty, if the user gave none
    today: date

    def for_stock_rules(self, proposals: Sequence[Proposal]) -> list[Proposal]:
        """Adapt the proposals for the chart's own rules.

        A stuck `absent` alert means that the cluster hides a component, so that component is turned
        off. A stock rule that can never fire is reported as not scraped.
        """
        switched = []
        for proposal in proposals:
            key = self._switch_of(proposal.rule)
            is_absent = any(rule.expr.lstrip().startswith("absent(up") for rule in proposal.old)
            if key and is_absent and proposal.finding == "stuck":
                proposal = replace(
                    proposal,
                    basis=[UnexposedComponent(key)],
                    replacements=[Replacement(rule) for rule in proposal.old],
                    caveat=None,
                )
            is_stock = proposal.rule in self.installed.stock_names
            if is_stock and proposal.finding == "dead" and not proposal.new and proposal.caveat:
                family = (
                    proposal.caveat.detail if proposal.caveat.kind == "not_scraped" else "others"
                )
                proposal = replace(proposal, caveat=Caveat("not_scraped", family))
            switched.append(proposal)
        return switched

    @property
    def overridden(self) -> list[str]:
        """The stock rules whose `for` or expression the values set already."""
        values, chart = values_in(self.document), self.installed.chart
        return [
            name
            for name in self.installed.stock_names
            for place in chart.places(name)
            if place[-1] in ("for", "expr") and value_at(values, *place) is not None
        ]

    def edits(self, patch: Sequence[Proposal]) -> list[tuple[Document, str]]:
        document = self.document
        for proposal in (each for each in patch if each.changes_rules):
            document = self._edited(document, proposal)
        return [] if document == self.document else [(self.document, document.text)]

    def rules_with(self, patch: Sequence[Proposal]) -> list[Rule]:
        """The rules after the patch, read back from the values as they would be written."""
        text = next((text for _, text in self.edits(patch)), self.document.text)
        return self.installed.rules(replace(self.document, text=text), self.document)

    def _switch_of(self, name: str) -> str | None:
        groups = {g.name for g in self.installed.stock if any(r.name == name for r in g.rules)}
        switches = self.installed.chart.switches.items()
        return next((key for key, switched in switches if not groups.isdisjoint(switched)), None)

    def _edited(self, document: Document, proposal: Proposal) -> Document:
        entries = [e for e in self.installed.own_entries(document) if e.rule.name == proposal.rule]
        if proposal.old and all(any(e.rule == old for e in entries) for old in proposal.old):
            changes = [
                Rewrite(
                    next(entry for entry in entries if entry.rule == replacement.old),
                    replacement.new,
                    comments_for(replacement, self.today),
                    replacement.removes_comment,
                )
                for replacement in proposal.replacements
            ]
            return replace(document, text=rewrite(document, changes))
        settings = self._settings(proposal)
        first, *others = self.installed.chart.keys_of_rules
        adds = any(setting.path[0] == first for setting in settings)
        for key in others:
            if adds and value_at(values_in(document), key):
                raise InputError(
                    f"the chart ignores {key} once {first} is set; move your rules there first"
                )
        edited = with_settings(document, settings)
        self._require_effect(proposal, edited)
        return self._commented(edited, proposal) if adds else edited

    def _require_effect(self, proposal: Proposal, edited: Document) -> None:
        """Refuse an edit after which a rule that it replaces would still be there as it was."""
        after = self.installed.rules(edited, self.document)
        if any(each.old in after and each.old not in each.new for each in proposal.replacements):
            raise InputError(
                "a stronger value overrides the change, such as one for its group or one of "
                "Argo CD's parameters; make it there by hand"
            )

    def _commented(self, document: Document, proposal: Proposal) -> Document:
        """Give the rules that were just added to the values their comments."""
        entries = [e for e in self.installed.own_entries(document) if e.rule.name == proposal.rule]
        changes = [
            Rewrite(entry, [entry.rule], [comment])
            for each in proposal.replacements
            for rule, comment in zip(each.new, comments_for(each, self.today), strict=False)
            for entry in entries
            if (entry.rule.expr.strip(), entry.rule.labels) == (rule.expr.strip(), rule.labels)
        ]
        return replace(document, text=rewrite(document, changes))

    def _settings(self, proposal: Proposal) -> list[Setting]:
        chart, name = self.installed.chart, proposal.rule
        names = {rule.name for group in self.installed.stock for rule in group.rules}
        if not proposal.old:
            return [chart.adding(proposal.new, is_copy=False, names=names)]
        loaded = [r for group in self.installed.stock for r in group.rules if r.name == name]
        if not loaded:
            raise InputError(
                "it is not the chart's, nor in these values; name the file that has it"
            )
        for basis in proposal.basis:
            if isinstance(basis, UnexposedComponent):
                return [Setting((basis.key, "enabled"), False)]
        if not proposal.new:
            return [chart.disabling(name)]
        # A key acts on all the rules of a name, so the unchanged ones are included.
        old = [rule for rule in self.installed.rules(self.document) if rule.name == name]
        new_of = {repr(replacement.old): replacement.new for replacement in proposal.replacements}
        new = [each for rule in old for each in new_of.get(repr(rule), [rule])]
        overriding = chart.overriding(old, new) if len(new) == len(old) else None
        if not overriding:
            return [chart.disabling(name), chart.adding(new, is_copy=True, names=names)]
        comments = comments_for(proposal.replacements[0], self.today)
        return [replace(overriding[0], comment="".join(comments)), *overriding[1:]]

"""Turning proposals into edits of the rule files."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.comments import comments_for
from alertscore.service.advice.result import Proposal
from alertscore.service.formats.rules.rule_edits import Rewrite, rewrite
from alertscore.service.formats.rules.rule_files import RuleEntry, read_rules
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.formats.text import Document


class RuleFiles(Struct, frozen=True):
    baseline: Baseline
    entries: Sequence[RuleEntry]  # one for each of the baseline's rules, in their order
    are_on_disk: bool  # False if the entries were made from a server's loaded rules

    @classmethod
    def of(cls, baseline: Baseline, entries: Sequence[RuleEntry]) -> "RuleFiles":
        if entries:
            return cls(baseline, entries, True)
        return cls(baseline, read_rules(Document("loaded rules", rule_file(baseline.rules))), False)

    def edits(self, patch: Sequence[Proposal]) -> list[tuple[Document, str]]:
        """Each file that the patch changes, with its new text."""
        pairs = zip(self.baseline.rules, self.entries, strict=True)
        entry_of = {id(rule): entry for rule, entry in pairs}
        changes: dict[Document, list[Rewrite]] = {}
        added: list[tuple[Rule, str]] = []
        for replacement in (each for proposal in patch for each in proposal.replacements):
            comments = comments_for(replacement, self.baseline.run.today)
            if replacement.old is None:
                added += zip(replacement.new, comments, strict=True)
                continue
            entry = entry_of[id(replacement.old)]
            change = Rewrite(entry, replacement.new, comments, replacement.removes_comment)
            changes.setdefault(entry.document, []).append(change)
        neighbour = self._neighbour() if added else None
        if neighbour:
            changes.setdefault(neighbour.document, [])
        return [
            (document, rewrite(document, rewrites, neighbour, added))
            if neighbour and document == neighbour.document
            else (document, rewrite(document, rewrites))
            for document, rewrites in changes.items()
        ]

    def rules_with(self, patch: Sequence[Proposal]) -> list[Rule]:
        """The rules after the patch. Files are read back, since a new rule joins a group there."""
        if not self.are_on_disk:
            replaced = {id(rule) for proposal in patch for rule in proposal.old}
            unchanged = [rule for rule in self.baseline.rules if id(rule) not in replaced]
            return unchanged + [rule for proposal in patch for rule in proposal.new]
        texts = dict(self.edits(patch))
        rules: list[Rule] = []
        for document in dict.fromkeys(entry.document for entry in self.entries):
            if document in texts:
                rules += [
                    entry.rule for entry in read_rules(replace(document, text=texts[document]))
                ]
            else:
                rules += [entry.rule for entry in self.entries if entry.document == document]
        return rules

    def _neighbour(self) -> RuleEntry:
        """Return the rule after which to add new ones: this server's last in the largest file.

        A file may also hold groups for Loki or for another server.
        """
        replayed = self.baseline.protections.keys()
        entries = [e for e in self.entries if e.rule.name in replayed and not e.rule.grafana]
        if not entries:
            raise InputError(
                "no file has a rule for this server to put the new rule after; add it by hand"
            )
        ((largest, _),) = Counter(entry.document for entry in entries).most_common(1)
        return [entry for entry in entries if entry.document == largest][-1]

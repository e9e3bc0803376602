"""Prometheus's `alert_relabel_configs`, which change or drop an alert before it is sent."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from alertscore.core.labels import Labels
from alertscore.core.promql.selector import compile_pattern

# As in Go's templates, `$1x` names the group "1x", and `${1}x` is group 1 and an x.
_REFERENCE = re.compile(r"\$(?:\$|\{(\w+)\}|(\w+))")


class Relabeling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One entry of `alert_relabel_configs`, with Prometheus's names and defaults."""

    action: Literal[
        "replace",
        "keep",
        "drop",
        "keepequal",
        "dropequal",
        "hashmod",
        "labelmap",
        "labeldrop",
        "labelkeep",
        "lowercase",
        "uppercase",
    ] = "replace"
    source_labels: tuple[str, ...] = ()
    separator: str = ";"
    regex: str = "(.*)"
    modulus: int = 1
    target_label: str = ""
    replacement: str = "$1"

    @property
    def is_filter(self) -> bool:
        """Whether it drops alerts, and changes no label."""
        return self.action in ("keep", "drop", "keepequal", "dropequal")

    @property
    def read_labels(self) -> tuple[str, ...]:
        """The names of the labels whose values decide what it does."""
        return (*self.source_labels, self.target_label) if self._compares else self.source_labels

    @property
    def _compares(self) -> bool:
        return self.action in ("keepequal", "dropequal")

    def applied(self, labels: Labels) -> Labels | None:
        """The labels after this step, or None if it drops the alert."""
        value = self.separator.join(labels.get(name, "") for name in self.source_labels)
        if self.is_filter:
            is_equal = labels.get(self.target_label, "") == value
            is_met = is_equal if self._compares else bool(self._match(value))
            return labels if is_met == self.action.startswith("keep") else None
        changed = {**labels, **self._changes(labels, value)}
        return {name: text for name, text in changed.items() if name and text}

    def _changes(self, labels: Labels, value: str) -> Labels:
        """The labels that it sets. One that it removes has the empty value."""
        match self.action:
            case "lowercase":
                return {self.target_label: value.lower()}
            case "uppercase":
                return {self.target_label: value.upper()}
            case "hashmod":
                from hashlib import md5  # takes long to load, and hardly any config needs it

                digest = md5(value.encode(), usedforsecurity=False).digest()
                return {self.target_label: str(int.from_bytes(digest[8:]) % self.modulus)}
            case "labeldrop":
                return {name: "" for name in labels if self._match(name)}
            case "labelkeep":
                return {name: "" for name in labels if not self._match(name)}
            case "labelmap":
                return {
                    _expanded(self.replacement, found): text
                    for name, text in sorted(labels.items())
                    if (found := self._match(name))
                }
        if found := self._match(value):
            return {_expanded(self.target_label, found): _expanded(self.replacement, found)}
        return {}

    def _match(self, text: str) -> Any:
        return compile_pattern(self.regex).fullmatch(text)


def relabeled(labels: Labels, steps: Iterable[Relabeling]) -> Labels | None:
    """The labels after all the steps, or None if one of them drops the alert."""
    for step in steps:
        after = step.applied(labels)
        if after is None:
            return None
        labels = after
    return labels


def _expanded(template: str, found: Any) -> str:
    """A template with the groups of a match filled in. A group that does not exist is empty."""
    groups = {str(number): text for number, text in enumerate((found[0], *found.groups()))}
    groups |= found.groupdict()

    def filled(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        return (groups.get(name) or "") if name else "$"

    return _REFERENCE.sub(filled, template)

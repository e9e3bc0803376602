"""A kind of failure, and a drill: one failure on one subject."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from alertscore.core.drills.effects import Becomes, Effect, duration_of
from alertscore.core.drills.heuristics import SLOW
from alertscore.core.labels import Labels, format_labels
from alertscore.core.promql.selector import Matcher, escaped
from alertscore.core.rules.rule import Rule
from alertscore.core.times import Millis

PLACEHOLDER = re.compile(r"\$([A-Za-z_]\w*)")


@dataclass(frozen=True, slots=True)
class SeriesChange:
    """An effect on the series that some matchers select."""

    matchers: tuple[Matcher, ...]
    effect: Effect
    creates: bool = False  # the series exists only while the failure does

    @property
    def created(self) -> Labels:
        return {each.name: each.value for each in self.matchers if not (each.regex or each.negated)}


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangePattern:
    """An edit for any subject. In a matcher's value, `$name` stands for the subject's label."""

    edit: SeriesChange
    on: Sequence[str] | None = None  # the subject's labels that the series share; None is all
    is_relative: bool = False  # the value that it becomes is a multiple of the subject's


@dataclass(frozen=True, kw_only=True)
class Drill:
    failure: str
    title: str  # completes "If ...", and is the same for drills that make one hole
    subject: Labels
    labels: Labels = field(default_factory=dict, repr=False)  # all that is known of the subject
    edits: Sequence[SeriesChange] = field(
        repr=False
    )  # of those that select a series, the first acts on it
    group: tuple[str, ...] = ()  # the values of the subject's labels that are in the title
    slow_after: Millis = SLOW
    kind: "Failure | None" = field(default=None, repr=False)  # its entry in the catalogue
    stands_for: int = 1  # subjects that the rules cannot tell from this one, itself included

    @cached_property
    def id(self) -> str:
        return self.failure + format_labels(self.subject)

    @property
    def duration(self) -> Millis:
        """From the onset until the failure is complete."""
        return max(duration_of(edit.effect) for edit in self.edits)


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    name: str
    title: str
    subjects: str  # PromQL, with a result for each thing that is well and can fail in this way
    by: Sequence[str]  # the labels of those results that name a subject
    patterns: Sequence[ChangePattern]
    slow_after: Millis = SLOW
    rule: Rule | None = None  # the usual one for it
    source: str | None = None  # where the user wrote it, if it is not from the catalogue

    def on_subject(self, labels: Labels, value: float) -> Drill:
        """The drill for one result of `subjects`."""
        subject = {name: labels[name] for name in self.by if labels.get(name)}
        return Drill(
            failure=self.name,
            title=" ".join(filled(self.title, labels).split()),
            subject=subject,
            labels=labels,
            group=tuple(labels.get(name, "") for name in PLACEHOLDER.findall(self.title)),
            edits=[_bound(pattern, labels, self.by, value) for pattern in self.patterns],
            slow_after=self.slow_after,
            kind=self,
        )


def filled(text: str, labels: Labels, is_pattern: bool = False) -> str:
    """The text with each `$name` replaced by that label's value."""

    def value_of(placeholder: re.Match[str]) -> str:
        value = labels.get(placeholder[1], "")
        return escaped(value) if is_pattern else value

    return PLACEHOLDER.sub(value_of, text)


def _bound(pattern: ChangePattern, labels: Labels, by: Sequence[str], value: float) -> SeriesChange:
    edit = pattern.edit
    own = [replace(each, value=filled(each.value, labels, each.regex)) for each in edit.matchers]
    names = by if pattern.on is None else pattern.on
    shared = [Matcher(name, labels.get(name, "")) for name in names]
    effect = edit.effect
    if pattern.is_relative and isinstance(effect, Becomes):
        effect = replace(effect, value=effect.value * value)
    return SeriesChange((*own, *shared), effect, edit.creates)

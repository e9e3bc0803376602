"""A kind of failure, and a drill: one failure on one subject."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills.effects import Becomes, Effect, duration_of, multiplied
from alertscore.core.drills.heuristics import FAR_MORE, SLOW
from alertscore.core.labels import LabelKey, Labels, agree, format_labels, joined
from alertscore.core.promql.selector import Matcher, escaped, satisfies
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import Millis

PLACEHOLDER = re.compile(r"\$([A-Za-z_]\w*)")
ALL_LABELS = "..."  # as in Alertmanager's `group_by`
TWO_AT_ONCE = "two_at_once"
OWN_BREACH = "own_breach"


class SeriesChange(Struct, frozen=True):
    """An effect on the series that some matchers select."""

    matchers: tuple[Matcher, ...]
    effect: Effect
    creates: bool = False  # the series exists only while the failure does

    @property
    def created(self) -> Labels:
        """The labels of the series that this change creates."""
        return {m.name: m.value for m in self.matchers if not (m.regex or m.negated)}


class ChangePattern(Struct, frozen=True, kw_only=True):
    """A change for any subject. In a matcher's value, `$name` stands for the subject's label."""

    change: SeriesChange
    on: Sequence[str] | None = None  # the labels that the series share; None is the subject's
    is_relative: bool = False  # its amount is a multiple of the subject's value, or of `of`'s
    # PromQL. If given, the series share those labels with its results about the subject instead.
    of: str | None = None


class Drill(Struct, frozen=True, kw_only=True, eq=False, dict=True):
    failure: str
    title: str  # completes "If ...", and is the same for drills that make one hole
    subject: Labels
    way: str = ""  # which of the ways that this failure can look
    breach_of: str = ""  # the name of the rule, if this is a rule's own breach
    branch: str = ""  # and the branch of that rule's `or`
    on_subjects: Sequence[Labels] = ()  # if it is on several at once, and each must be noticed
    labels: Labels = {}  # all that is known of the subject
    # If several changes select one series, only the first applies.
    changes: Sequence[SeriesChange]
    group: tuple[str, ...] = ()  # the values of the subject's labels that are in the title
    slow_after: Millis = SLOW
    kind: "Failure | None" = None  # its entry in the catalogue
    stands_for: int = 1  # subjects that the rules cannot tell from this one, itself included
    tries_all_hours: bool = True
    has_run_up: bool = True  # rules are run before the onset too, which shows what fires already
    # For a breach that only its length sets apart from a habit: that habit's firings.
    outlasts: Spans | None = None
    # Firings whose hours a rule may leave out, since they may be those of a scheduled job.
    routine: Spans | None = None

    @cached_property
    def id(self) -> str:
        return f"{self.failure} {self.way}{format_labels(self.subject)}"

    @cached_property
    def duration(self) -> Millis:
        """How long the failure takes from its onset to reach full strength."""
        if self.outlasts:
            return int(FAR_MORE * (self.outlasts.end - self.outlasts.start).max())
        return max((duration_of(change.effect) for change in self.changes), default=0)

    @property
    def caveat(self) -> str:
        return self.kind.caveat if self.kind else ""

    @cached_property
    def _on_names(self) -> frozenset[tuple[Matcher, ...]]:
        """For each change, its matchers on the metric's name."""
        return frozenset(
            tuple(matcher for matcher in change.matchers if matcher.name == "__name__")
            for change in self.changes
        )

    def may_change(self, metric: str | None) -> bool:
        """Whether some change selects this metric. None stands for any metric."""
        return metric is None or _selects(self._on_names, metric)

    def takes_down(self, target: Labels) -> bool:
        """Whether the scrape of this target fails."""
        up = {**target, "__name__": "up"}
        acting = next((change for change in self.changes if satisfies(up, change.matchers)), None)
        return acting is not None and acting.effect == Becomes(0)


@lru_cache(maxsize=16_384)  # all the drills of one failure ask the same
def _selects(alternatives: frozenset[tuple[Matcher, ...]], metric: str) -> bool:
    return any(satisfies({"__name__": metric}, matchers) for matchers in alternatives)


class Failure(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    way: str = ""
    subjects: str  # PromQL, with a result for each thing that is well and can fail in this way
    by: Sequence[str]  # the labels of those results that name a subject
    patterns: Sequence[ChangePattern]  # none, if the exporter cannot show it
    slow_after: Millis = SLOW
    caveat: str = ""  # where the exporter may be unable to show it
    rule: Rule | None = None  # the rule that people usually write for it
    source: str | None = None  # where the user wrote it, if it is not from the catalogue

    def on_subject(
        self, labels: Labels, value: float, results: Mapping[str, Sequence[tuple[Labels, float]]]
    ) -> Drill:
        """The drill for one result of `subjects`. `results` are those of each pattern's `of`."""
        by = sorted(labels) if ALL_LABELS in self.by else self.by
        subject = {name: labels[name] for name in by if labels.get(name)}
        changes = []
        for pattern in self.patterns:
            related = results[pattern.of] if pattern.of else [(labels, value)]
            changes += [
                _bound(pattern, {**labels, **other}, by, amount)
                for other, amount in related
                if agree(subject, other)
            ]
        return Drill(
            failure=self.name,
            title=" ".join(filled(self.title, labels).split()),
            subject=subject,
            way=self.way,
            labels=labels,
            group=tuple(labels.get(name, "") for name in PLACEHOLDER.findall(self.title)),
            changes=changes,
            slow_after=self.slow_after,
            kind=self,
        )


def at_once(first: Drill, second: Drill) -> Drill:
    """One failure on two subjects at the same time."""
    subject = {
        name: joined([value, second.subject.get(name, value)])
        for name, value in first.subject.items()
    }
    return replace(
        first,
        failure=TWO_AT_ONCE,
        title=f"{first.title} in two places at once",
        subject=subject,
        way=f"{first.failure} {first.way}".strip(),
        changes=[*first.changes, *second.changes],
        kind=None,
        stands_for=1,
        tries_all_hours=False,
    )


def exactly(series: LabelKey, effect: Effect) -> SeriesChange:
    """A change that applies the effect to exactly one series."""
    return SeriesChange(tuple(Matcher(name, value) for name, value in series), effect)


def filled(text: str, labels: Labels, is_pattern: bool = False) -> str:
    """The text with each `$name` replaced by that label's value."""

    def value_of(placeholder: re.Match[str]) -> str:
        value = labels.get(placeholder[1], "")
        return escaped(value) if is_pattern else value

    return PLACEHOLDER.sub(value_of, text)


def _bound(pattern: ChangePattern, labels: Labels, by: Sequence[str], value: float) -> SeriesChange:
    """Make a pattern into the change for one subject, with these labels and this value."""
    change = pattern.change
    filled_in = [replace(m, value=filled(m.value, labels, m.regex)) for m in change.matchers]
    names = by if pattern.on is None else pattern.on
    if ALL_LABELS in names:
        names = sorted(labels.keys() - {matcher.name for matcher in filled_in})
    shared = [Matcher(name, labels.get(name, "")) for name in names]
    effect = multiplied(change.effect, value) if pattern.is_relative else change.effect
    return SeriesChange((*filled_in, *shared), effect, change.creates)

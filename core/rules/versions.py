"""The versions of a loaded rule over time."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Selector
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.times import Millis, parse_duration


class Version(Struct, frozen=True):
    """The rules of one name as a server had them loaded."""

    at: Millis  # when it was first seen
    rules: tuple[Rule, ...]
    recordings: tuple[Rule, ...] | None = None  # those that they read; None if never seen
    text: str = ""  # only where an import gave a definition that is no rule


class KnownRule(Struct, frozen=True, kw_only=True):
    rule: str
    loaded: bool = False
    since: Millis | None = None  # nothing is known of its firings before this
    covers: Selector | None = None  # from its annotations, as is `lead`
    lead: Millis | None = None
    interval: Millis | None = None
    versions: tuple[Version, ...] = ()
    absences: tuple[tuple[Millis, Millis | None], ...] = ()  # when it had been removed

    @property
    def current(self) -> tuple[Rule, ...]:
        return self.versions[-1].rules if self.versions else ()

    @property
    def is_grafanas(self) -> bool:
        """Whether Grafana evaluates the rule, and not Prometheus."""
        return any(rule.grafana for rule in self.current)

    @property
    def changed_at(self) -> list[Millis]:
        """When each version but the first was seen, in order."""
        return [version.at for version in self.versions[1:]]

    @property
    def recordings(self) -> tuple[Rule, ...]:
        return (self.versions[-1].recordings or ()) if self.versions else ()


def annotated(known: KnownRule, rules: Sequence[Rule], warn: Callable[[str], None]) -> KnownRule:
    """A copy of what is known, with the `covers` and `lead` that the rules' annotations give."""
    changes: dict[str, Any] = {}
    for rule in reversed(rules):
        for name, parse in (("covers", Selector.parse), ("lead", parse_duration)):
            if text := rule.annotation(name):
                try:
                    changes[name] = parse(text.strip())
                except InputError as error:
                    warn(f"{rule.name}: the annotation {name} is ignored: {error}")
    return replace(known, **changes)


def in_place_of(live: KnownRule, rules: Sequence[Rule]) -> list[Rule]:
    """Give rules that were pasted without a group the settings of the live rule's group.

    The live recording rules that they read, and do not define themselves, are added.
    """
    group = live.current[0]
    placed = []
    for rule in rules:
        if "interval" in rule.inherits and not rule.records:
            rule = replace(
                rule,
                interval=group.interval,
                limit=rule.limit or group.limit,
                query_offset=rule.query_offset or group.query_offset,
                eval_offset=rule.eval_offset or group.eval_offset,
            )
        placed.append(rule)
    given = by_name(rules, records=True)
    live_only = [rule for rule in live.recordings if rule.name not in given]
    return placed + recording.read_by(placed, live_only)


def as_compared(version: Version) -> list[Rule]:
    """A version's rules and recordings as they are compared.

    Editing an annotation is no change. Nor is a query offset, which shows only once an alert fires.
    """
    return [
        replace(rule, annotations={}, query_offset=rule.query_offset if rule.grafana else 0)
        for rule in (*version.rules, *(version.recordings or ()))
    ]


def combined(stored: KnownRule, imported: KnownRule) -> KnownRule:
    """All that two accounts know of one rule. The one with the later news gives its state."""
    earlier, later = sorted((imported, stored), key=_latest_news)
    by_time = {version.at: version for version in (*earlier.versions, *later.versions)}
    versions: list[Version] = []
    for _, version in sorted(by_time.items()):
        if versions and as_compared(versions[-1]) == as_compared(version):
            version = replace(version, at=versions.pop().at)
        versions.append(version)
    absences = dict(later.absences)
    for start, end in earlier.absences:
        # A rule that one account last saw removed was back when the other next saw a version of it.
        if back := end or next((each.at for each in later.versions if each.at > start), None):
            absences.setdefault(start, back)
    starts = (each.since for each in (earlier, later) if each.since is not None)
    return replace(
        later,
        since=min(starts, default=None),
        versions=tuple(versions),
        absences=tuple(sorted(absences.items())),
    )


def _latest_news(rule: KnownRule) -> Millis:
    """When a rule was last seen to change, go or come back."""
    absences = (end or start for start, end in rule.absences)
    return max((*(version.at for version in rule.versions), *absences), default=0)

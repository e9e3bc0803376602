"""The request for a replay, and how its new rules are paired with the baseline's."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.gate.check import Policy
from alertscore.core.gate.widening import may_be_weakened
from alertscore.core.promql.syntax import metric_name
from alertscore.core.rules import recording
from alertscore.core.rules.dead_selectors import dead_selectors_of_all
from alertscore.core.rules.routing import Routing
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.wording import some


class Pair(Struct, frozen=True):
    """The rules of one name, and those of the baseline that they take the place of."""

    name: str
    new: Sequence[Rule]  # none if the change deletes them
    old: Sequence[Rule]
    replaces: str | None = None  # the name that the user says they had


class ReplayRequest(Struct, frozen=True, kw_only=True, dict=True):
    rules: Sequence[Rule]
    only: Sequence[str] = ()
    baseline: Sequence[Rule] | None = None
    routing: Routing | None = None  # for the new rules, if the change is also to the routes
    replaces: Mapping[str, str] = {}
    policy: Policy = field(default_factory=Policy)
    # By rule: the baseline's firings that the change must keep.
    protected: Mapping[str, AlertTable] = {}
    # Rules whose only change is one of alertscore's own edits against noise.
    only_loosened: Collection[str] = ()
    # What seems to hold rules and was left out, by the name of the file.
    unread: Mapping[str, Unjudged] = {}
    unread_before: Mapping[str, Unjudged] | None = None  # the same, for a baseline in files
    # Why Prometheus would refuse the file that a rule is in, by the rule's name.
    refused: Mapping[str, Unjudged] = {}
    refused_before: Mapping[str, Unjudged] = {}
    drills: bool = False
    verify: bool = False
    chart: bool = False
    explain: bool = True  # the reasons for misses and the forecasts cost further queries
    misses_shown: int | None = None  # if set, only so many of a rule's latest misses are explained

    @classmethod
    def unchanged(cls, rules: Sequence[Rule], only: Sequence[str] = ()) -> "ReplayRequest":
        """The request for how rules do today, judged as the baseline of a change would be."""
        return cls(rules=rules, baseline=rules, only=only, explain=False)

    def pairs(self, excluded: Collection[str]) -> list[Pair]:
        """Pair the new rules with the old by name. A deleted rule is paired with nothing."""
        new, old = by_name(self.rules), by_name(self.baseline or [])
        if not new and not old:
            raise InputError("there are no alerting rules to replay")
        for name in (*self.only, *self.replaces):
            require_rule(name, new)
        if self.baseline is not None:
            for name in self.replaces.values():
                require_rule(name, old)
        known = {rule.name: rule for rule in (*self.rules, *(self.baseline or ()))}
        for name in self.policy.accepted:
            require_rule(name, {**known, **self.unread})
        renames = self.renames
        removed = [name for name in old if name not in new and name not in renames.values()]
        names = list(dict.fromkeys(self.only))
        names = names or [name for name in (*new, *removed) if name not in excluded]
        return [
            Pair(
                name,
                new.get(name, []),
                old.get(renames.get(name, name)) or old.get(name, []),
                renames.get(name),
            )
            for name in names
        ]

    @cached_property
    def renames(self) -> dict[str, str]:
        """The old name of each renamed rule, from its annotation or from the request."""
        annotated = {
            rule.name: old_name
            for rule in self.rules
            if not rule.records and (old_name := rule.annotation("replaces"))
        }
        return annotated | dict(self.replaces)

    @cached_property
    def changed_recordings(self) -> set[str]:
        """The recording rules that the change redefines, directly or through another."""
        return recording.changed(self.baseline or [], self.rules)

    @cached_property
    def dropped_recordings(self) -> set[str]:
        """The recording rules that the change deletes, though their series are in the history."""
        if self.only:
            return set()
        return set(by_name(self.baseline or [], records=True)) - set(self._recordings)

    @cached_property
    def _recordings(self) -> dict[str, list[Rule]]:
        return by_name(self.rules, records=True)

    def is_edited(self, pair: Pair) -> bool:
        """Whether the change affects when the rules fire, or their labels. Renaming is no edit."""
        if self.baseline is None:
            return False
        if self._reads_changed_recordings(pair.new):
            return True
        if len(pair.new) != len(pair.old):
            return True
        old = [replace(rule, name=pair.name) for rule in pair.old]
        return not (self._all_among(pair.new, old) and self._all_among(old, pair.new))

    def weakened(self, pair: Pair) -> list[Rule]:
        """The old rules that may fire where the new ones do not, going by their text."""
        if not self.is_edited(pair):
            return []
        if self._reads_changed_recordings(pair.new):
            return list(pair.old)
        return may_be_weakened(pair.old, pair.new)

    def _reads_changed_recordings(self, rules: Sequence[Rule]) -> bool:
        read = recording.read_by(rules, [*self.rules, *(self.baseline or ())])
        changed = self.changed_recordings | self.dropped_recordings
        return any(rule.name in changed for rule in read)

    def _all_among(self, rules: Sequence[Rule], others: Sequence[Rule]) -> bool:
        # Loaded rules have every setting filled in, so only files can differ in leaving one out.
        are_files = self.unread_before is not None
        return all(
            any(
                rule.is_like(other) and (rule.inherits == other.inherits or not are_files)
                for other in others
            )
            for rule in rules
        )

    def why_dead_without_recordings(self, pair: Pair) -> Unjudged | None:
        """Why the new rules can never fire, if the change drops a recording that they need."""
        if not (pair.new and self.dropped_recordings):
            return None

        def is_recorded_name(selector: str) -> bool:
            name = metric_name(selector)
            return name in self.dropped_recordings or name in self._recordings

        dead = dead_selectors_of_all(pair.new, is_recorded_name, self._recordings)
        if not dead:
            return None
        return Unjudged(f"nothing would record {some(dead, 2)} any more", "no_metrics")


def require_rule(name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise InputError(f"there is no alerting rule {quoted(name)}; {suggest(name, known)}")

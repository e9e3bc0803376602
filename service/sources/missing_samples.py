"""Noticing that a server lists rules as firing, but has no sample of them in `ALERTS`.

That happens to all rules if vmalert writes no series. It happens to one group if its
`query_offset` is so long that Prometheus refuses its samples.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.unread import LONGEST_READING_LAG, MissingSamples
from alertscore.core.times import MINUTE, Millis
from alertscore.service.formats.rules.firing_rules import FiringRule

_WRITTEN_WITHIN = 15 * MINUTE  # by then, an alert that has begun to fire has a sample
_UNWRITTEN_EVALUATIONS = 2  # after Prometheus starts


def with_found(
    known: Sequence[MissingSamples],
    firing: Sequence[FiringRule],
    rules: Sequence[Rule],
    sampled: Collection[str],
    now: Millis,
) -> list[MissingSamples]:
    """Add the rules that have long been firing, but are not among the lately `sampled` ones.

    If no rule is, the cause is taken to be the whole server's.
    """
    unsampled = (rule for rule in _long_firing(firing, rules, now) if rule.name not in sampled)
    found = {rule.name if sampled or rule.is_refused else None for rule in unsampled}
    found -= {missing.rule for missing in known if missing.ended is None}
    return [*known, *(MissingSamples(rule, now) for rule in sorted(found, key=str))]


def with_ended(
    known: Sequence[MissingSamples],
    first_samples: Mapping[str, Millis],
    rules: Sequence[Rule],
    now: Millis,
) -> list[MissingSamples]:
    """End the missing samples of each rule that has some again, or is no longer loaded."""
    loaded = {rule.name for rule in rules}

    def end_of(rule: str | None) -> Millis | None:
        if rule is None:
            return min(first_samples.values(), default=None)
        return first_samples.get(rule, None if rule in loaded else now)

    return [replace(missing, ended=missing.ended or end_of(missing.rule)) for missing in known]


def _long_firing(
    firing: Sequence[FiringRule], rules: Sequence[Rule], now: Millis
) -> Iterator[FiringRule]:
    named = by_name(rules)
    for listed in firing:
        namesakes = named.get(listed.name, [])
        waits = (rule.hold + _UNWRITTEN_EVALUATIONS * rule.interval for rule in namesakes)
        due = listed.active_at + max(waits, default=0) + _WRITTEN_WITHIN
        # A machine that has just woken up still lists what fired before it slept.
        if due < now <= listed.evaluated_at + LONGEST_READING_LAG:
            yield listed

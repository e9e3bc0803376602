"""The one check: whether a change meets a policy. Every gate and every `--write` goes through it.

A figure that is undefined meets no limit.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from alertscore.core.firing.overlap import MAX_DELAY
from alertscore.core.gate.compare import Change, RuleChange
from alertscore.core.gate.outcome import RuleOutcome
from alertscore.core.inference.flap_groups import is_rare, occasions
from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import score
from alertscore.core.scoring.matching import assumes_false
from alertscore.core.times import Millis

NO_INCIDENT = "there was no incident to judge by"

ViolationKind = Literal[
    "unjudged",
    "no_incident",
    "lost",
    "unproven",
    "weaker",
    "later",
    "silenced",
    "untold",
    "told_later",
    "fewer_receivers",
    "drill",
    "unexercised",
    "dead",
    "standing",
    "heartbeat",
    "refused",
    "noisier",
    "louder",
]


class Policy(Struct, frozen=True, kw_only=True):
    accepted: frozenset[str] = frozenset()  # rules whose losses are known, and let through
    may_be_noisier: frozenset[str] = frozenset()  # rules that may fire more, and lose nothing
    # On the rule set as a whole.
    no_regressions: bool = False
    # Whether to fail if there is no incident to judge by. Advice protects firings instead.
    needs_incident: bool = True
    max_delay: Millis = MAX_DELAY
    max_noise_rise: float = 0.1  # noise has risen once it passes both this share
    max_extra_pages: float = 2  # and this number
    # On each rule.
    no_new_misses: bool = False
    min_precision: float | None = None
    min_recall: float | None = None
    max_false_alarms_per_week: float | None = None


class Violation(Struct, frozen=True):
    """One way in which the rule set as a whole got worse, or could not be shown not to."""

    kind: ViolationKind
    rules: frozenset[str] = frozenset()  # the edited rules that it is due to
    incident: Incident | None = None


class GateResult(Struct, frozen=True):
    """One limit on one rule."""

    gate: str
    limit: float
    value: float | None
    passed: bool
    reason: str | None = None  # why there is no value


class Check(Struct, frozen=True):
    policy: Policy
    violations: Sequence[Violation]
    gates: Mapping[str, Sequence[GateResult]]  # by rule
    accepted: Sequence[Violation] = ()  # those that are due to accepted rules alone

    @property
    def passed(self) -> bool:
        binding = self.gates.keys() - self.policy.accepted
        gates = (gate for name in binding for gate in self.gates[name])
        return not self.violations and all(gate.passed for gate in gates)

    @property
    def blamed(self) -> frozenset[str]:
        """The rules whose edits cause the violations."""
        return frozenset[str]().union(*(violation.rules for violation in self.violations))


def check(change: Change, policy: Policy) -> Check:
    """Hold a change to every limit that the policy sets."""
    violations = list(_violations(change, policy)) if policy.no_regressions else []
    gates = {name: _gates(rule, policy) for name, rule in change.rules.items()}
    accepted = [violation for violation in violations if _is_accepted(violation, policy)]
    return Check(policy, [v for v in violations if v not in accepted], gates, accepted)


def _is_accepted(violation: Violation, policy: Policy) -> bool:
    is_noise = violation.kind in ("noisier", "louder", "standing")
    accepted = policy.accepted | policy.may_be_noisier if is_noise else policy.accepted
    return bool(violation.rules) and violation.rules <= accepted


def _violations(change: Change, policy: Policy) -> Iterator[Violation]:
    def about(kind: ViolationKind, incident: Incident) -> Violation:
        return Violation(kind, change.answering_for(incident), incident)

    for name in change.unjudged:
        yield Violation("unjudged", frozenset({name}))
    if not (change.incidents or change.was_drilled) and policy.needs_incident:
        yield Violation("no_incident")
    for catch in change.lost:
        yield about("lost", catch.incident)
    for catch in change.unproven:
        yield about("unproven", catch.incident)
    for weakened in change.weakened:
        yield Violation("weaker", frozenset({weakened.before.rule}), weakened.before.incident)
    for moved in change.moved:
        if moved.delay > policy.max_delay:
            yield Violation("later", frozenset({moved.before.rule}), moved.before.incident)
    for name, rule in change.rules.items():
        for _ in range(rule.count_silenced(policy.max_delay)):
            yield Violation("silenced", frozenset({name}))
    for sent in change.notification_changes:
        if sent.is_untold:
            yield about("untold", sent.incident)
        elif sent.own_delay > policy.max_delay:
            yield about("told_later", sent.incident)
        elif sent.receivers_lost and not sent.is_more_urgent:
            yield about("fewer_receivers", sent.incident)
    edited = {name for name, rule in change.rules.items() if rule.is_edited}
    for lost in change.worse_drills(policy.max_delay):
        noticing = frozenset(lost.before.rules)
        yield Violation("drill", noticing & edited or noticing)
    faulty: dict[ViolationKind, Iterable[str]] = {
        # Skipped for advice when no drill ran, since its protected firings are checked instead.
        "unexercised": change.unexercised if change.was_drilled or policy.needs_incident else (),
        "dead": change.dead,
        "standing": [name for name, r in change.rules.items() if r.is_edited and r.now_stands],
        "heartbeat": change.stopped_heartbeats,
        "refused": change.refused,
    }
    for kind, names in faulty.items():
        yield from (Violation(kind, frozenset({name})) for name in names)
    if change.incidents and _rises(change.noise.before or 0, change.noise.after or 0, policy):
        yield Violation("noisier", _noisier_rules(change))
    yield from _louder(change, policy)


def _rises(before: float, after: float, policy: Policy) -> bool:
    """Whether a count of pages or firings rises by more than the policy allows."""
    return after - before > max(policy.max_extra_pages, policy.max_noise_rise * before)


def _louder(change: Change, policy: Policy) -> Iterator[Violation]:
    """Yield a violation if rules whose noise cannot be counted fire much more often than before."""
    counts = {
        name: rule.firings
        for name, rule in change.rules.items()
        if rule.firings and not _is_new_and_rare(rule)
        if not change.incidents or _is_never_called_false(rule.after)
    }
    before, after = (sum(pair[side] for pair in counts.values()) for side in (0, 1))
    if _rises(before, after, policy):
        yield Violation("louder", frozenset(n for n, (old, new) in counts.items() if new > old))


def _is_new_and_rare(rule: RuleChange) -> bool:
    """Whether a rule that never fired now does so seldom, as it would for unrecorded outages."""
    if rule.after.listing is None or (rule.firings and rule.firings[0]):
        return False
    judgement, window = rule.after.listing.judgement, rule.after.listing.window
    times = occasions(judgement.alerts.start, judgement.alert_end)
    return is_rare(times, window.end - window.start)


def _is_never_called_false(rule: RuleOutcome) -> bool:
    """Whether an alert that matches no incident stays unreviewed, and so adds no false page."""
    if rule.listing is None:
        return False
    judgement = rule.listing.judgement
    return not assumes_false(judgement.record, judgement.settings, judgement.at, replayed=True)


def _noisier_rules(change: Change) -> frozenset[str]:
    return frozenset(
        name
        for name, rule in change.rules.items()
        if rule.after.false_pages > (rule.before.false_pages if rule.before else 0)
    )


def _gates(rule: RuleChange, policy: Policy) -> list[GateResult]:
    limits = {
        "no_new_misses": 0 if policy.no_new_misses else None,
        "min_precision": policy.min_precision,
        "min_recall": policy.min_recall,
        "max_false_alarms_per_week": policy.max_false_alarms_per_week,
    }
    wanted = {gate: limit for gate, limit in limits.items() if limit is not None}
    if not wanted:
        return []
    after = rule.after
    if not (after.in_range or after.judged or after.unjudged):  # it could not be replayed
        return [GateResult(gate, limit, None, False) for gate, limit in wanted.items()]
    if not (after.judged or (rule.before and rule.before.judged)):
        return [GateResult(gate, limit, None, False, NO_INCIDENT) for gate, limit in wanted.items()]
    if not after.rules:  # a rule that is gone has no figures of its own
        wanted = {gate: limit for gate, limit in wanted.items() if gate == "no_new_misses"}
    figures = _figures(rule)
    return [_gate(gate, limit, figures.get(gate)) for gate, limit in wanted.items()]


def _figures(rule: RuleChange) -> dict[str, float | None]:
    """The value that each gate looks at. What is missing is unknown."""
    figures: dict[str, float | None] = {}
    if not (rule.is_edited and rule.after.problem):
        figures["no_new_misses"] = len(rule.lost)
    if listing := rule.after.in_range:
        counts = score(listing.judgement, listing.window)
        figures["min_recall"] = counts.events.recall
        if not counts.unreviewed:  # otherwise its false alarms are only a lower bound
            figures["min_precision"] = counts.events.precision
            figures["max_false_alarms_per_week"] = counts.figures.false_alarms_per_week.value
    return figures


def _gate(gate: str, limit: float, value: float | None) -> GateResult:
    if value is None:
        return GateResult(gate, limit, None, False)
    passed = value >= limit if gate.startswith("min") else value <= limit
    return GateResult(gate, limit, value, passed)

"""What inference knows besides the alerts: about the whole rule set, and about one rule."""

import math
from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Ints, ints
from alertscore.core.inference.countdowns import is_countdown
from alertscore.core.inference.flap_groups import occasion_times
from alertscore.core.inference.heuristics import (
    AFTERMATH,
    LONG_GAP,
    QUIET_SHARE_STEPS,
    TIME_TOLERANCE,
)
from alertscore.core.inference.rates import RateSpan
from alertscore.core.record.answers import Answers, about_finding, about_incident, said
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.heartbeats import always_holds, is_heartbeat
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import NO_SPANS, Spans
from alertscore.core.scoring.subjects import (
    NO_LABEL_MAP,
    SubjectLabelMap,
    learn_label_map,
    vocabulary,
)
from alertscore.core.scoring.tables import IGNORE, NOISE
from alertscore.core.times import Millis


class Context(Struct, frozen=True):
    """What inference knows that is the same for every rule.

    It seldom changes, and when it does every rule is judged again.
    """

    zone: tzinfo = UTC
    label_map: SubjectLabelMap = NO_LABEL_MAP  # which labels of alerts name the incidents' subjects
    since: Millis = 0  # when the alerts on record begin
    quiet_share: float = 1  # the share of the time without incidents, rounded up to tenths
    observed: Millis | None = None  # if the history has gaps: how much time it holds
    # When rare rules fired with no incident on record, so that an outage may be missing from it.
    suspected: Spans = NO_SPANS
    witnesses: frozenset[str] = frozenset()  # those rules
    unsuspected_share: float = 1  # as `quiet_share`, but without those times too

    @property
    def is_crowded(self) -> bool:
        """Whether incidents take up over a tenth of the time, so meeting one proves little."""
        return self.quiet_share < 1

    @classmethod
    def of(
        cls,
        inputs: ScoringInputs,
        rules: Iterable[str],
        settings: Settings,
        zone: tzinfo,
        at: Millis,
    ) -> "Context":
        """Work out the context from all the alerts and incidents. `rules` are the scored ones."""
        incidents = inputs.record.incidents
        since = inputs.alerts_since
        ends = incidents.ends(settings.open_incident_limit)
        disturbed = Spans.union(incidents.start - TIME_TOLERANCE, ends + AFTERMATH)
        quiet_share = _share_outside(disturbed, since, at)
        scored = Window(max(since, settings.since or 0), at)
        by_rule = {
            rule: _suspected_by(rule, inputs, disturbed, quiet_share, scored) for rule in rules
        }
        suspected = Spans.union_of(by_rule.values())
        label_sets = [table.label_sets for table in inputs.alerts.values()]
        label_map = learn_label_map(
            vocabulary(incidents.label_sets), frozenset().union(*map(vocabulary, label_sets))
        )
        return cls(
            zone=zone,
            label_map=label_map,
            since=since,
            quiet_share=quiet_share,
            suspected=suspected,
            witnesses=frozenset(rule for rule, spans in by_rule.items() if len(spans.start)),
            unsuspected_share=_share_outside(Spans.union_of([disturbed, suspected]), since, at),
        )


def _share_outside(spans: Spans, since: Millis, at: Millis) -> float:
    """The share of the time that lies outside these spans, rounded up to tenths."""
    steps_inside = QUIET_SHARE_STEPS * spans.within(since, at) / max(at - since, 1)
    return max(1, math.ceil(QUIET_SHARE_STEPS - steps_inside)) / QUIET_SHARE_STEPS


def _suspected_by(
    rule: str, inputs: ScoringInputs, incidents: Spans, quiet_share: float, scored: Window
) -> Spans:
    """The times of the alerts that no incident or verdict explains, while their rule was rare."""
    alerts = inputs.alerts_of(rule).until(scored.end)
    loaded = inputs.rules[rule].since if rule in inputs.rules else None
    unread = inputs.sources.unread_of(rule, scored.end)
    span = RateSpan(max(scored.start, loaded or 0), scored.end, unread)
    outside = ~incidents.holds(alerts.start) & (alerts.verdict != IGNORE)
    start, end = alerts.start[outside], alerts.end[outside]
    is_rare = span.is_rare(occasion_times(start, np.minimum(end, scored.end)), start, quiet_share)
    if not is_rare.any() or RuleContext.of(inputs, rule).is_reminder:
        return NO_SPANS
    is_open = is_rare & (alerts.verdict[outside] != NOISE)
    return Spans.union(start[is_open] - TIME_TOLERANCE, np.minimum(end, start + LONG_GAP)[is_open])


def _shortest_hold(rules: Iterable[Rule]) -> Millis:
    """The `for` of the rules of one name; the shortest, if they differ."""
    return min((rule.hold for rule in rules), default=0)


class RuleContext(Struct, frozen=True, dict=True):
    """What inference knows about one rule."""

    names: tuple[str, ...]  # its own, and any that it replaces
    rules: tuple[Rule, ...] = ()
    answers: Answers = {}
    evidence: RuleEvidence | None = None
    earlier_holds: tuple[tuple[Millis, Millis], ...] = ()  # each earlier version's end and `for`
    sent_exprs: tuple[str, ...] = ()  # what its alerts' links show, for a rule that was never read

    @classmethod
    def of(cls, inputs: ScoringInputs, rule: str) -> "RuleContext":
        """What is stored about a live rule, besides its alerts."""
        known = inputs.rules.get(rule, KnownRule(rule=rule))
        return cls(
            (rule,),
            known.current,
            inputs.answers.get(rule, {}),
            inputs.rule_evidence.get(rule),
            tuple((new.at, _shortest_hold(old.rules)) for old, new in pairwise(known.versions)),
            inputs.origin_of(rule).exprs,
        )

    def holds_at(self, times: Ints) -> Ints:
        """The `for` that the rule had at each of these times."""
        ends = ints([end for end, _ in self.earlier_holds])
        holds = ints([*(hold for _, hold in self.earlier_holds), _shortest_hold(self.rules)])
        return holds[ends.searchsorted(times, side="right")]

    @property
    def longest_hold(self) -> Millis:
        """The longest `for` that the rule has had."""
        return max([_shortest_hold(self.rules), *(hold for _, hold in self.earlier_holds)])

    @cached_property
    def current_evidence(self) -> RuleEvidence | None:
        """The evidence, unless the rule's expressions have changed since it was gathered."""
        exprs = tuple(rule.expr for rule in self.rules)
        return self.evidence if self.evidence and self.evidence.exprs == exprs else None

    @cached_property
    def is_heartbeat(self) -> bool:
        if self.rules:
            return all(map(is_heartbeat, self.rules))
        return bool(self.sent_exprs) and all(map(always_holds, self.sent_exprs))

    @cached_property
    def is_reminder(self) -> bool:
        """Whether the rule is meant to keep firing: a heartbeat, or a countdown."""
        answer = self.says("reminder")
        if answer is not None:
            return answer
        if self.is_heartbeat or (self.current_evidence and self.current_evidence.counts_down):
            return True
        exprs = [rule.expr for rule in self.rules] or self.sent_exprs
        return bool(exprs) and all(map(is_countdown, exprs))

    def says(self, finding: str) -> bool | None:
        """Whether the user confirmed or rejected a kind of finding; None if neither."""
        return said(self.answers, about_finding(finding))

    def incidents(self, yes: bool) -> list[str]:
        """The ids of the incidents that the user said are the rule's, or with `False` are not."""
        prefix = about_incident("")
        return [
            about.removeprefix(prefix)
            for about, answer in self.answers.items()
            if about.startswith(prefix) and answer.yes == yes
        ]

"""What inference goes on, besides the alerts and the record."""

import math
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property

from alertscore.core.attribution.expressions import is_countdown
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.attribution.subjects import SubjectLabelMap, learn_kinds, vocabulary
from alertscore.core.record.answers import Answers, about_finding, about_incident, said
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import Spans
from alertscore.core.times import Millis


@dataclass(frozen=True, slots=True)
class Context:
    """The same for every rule. It seldom changes, and when it does every rule is judged again."""

    zone: tzinfo = UTC
    kinds: SubjectLabelMap = frozenset()
    since: Millis = 0  # when the alerts on record begin
    quiet_share: float = 1  # of the time, how much had no incident; in tenths
    observed: Millis | None = None  # if the history has gaps: how much time it holds

    @classmethod
    def of(cls, inputs: ScoringInputs, settings: Settings, zone: tzinfo, at: Millis) -> "Context":
        incidents = inputs.record.incidents
        known = [rule.since for rule in inputs.rules.values() if rule.since is not None]
        fired = [int(table.start[0]) for table in inputs.alerts.values() if len(table)]
        since = min(known + fired, default=0)
        ends = incidents.ends(settings.open_incident_limit)
        busy = Spans.union(incidents.start - TIME_TOLERANCE, ends + 2 * TIME_TOLERANCE).within(
            since, at
        )
        label_sets = [table.label_sets for table in inputs.alerts.values()]
        kinds = learn_kinds(
            vocabulary(incidents.label_sets), frozenset().union(*map(vocabulary, label_sets))
        )
        return cls(zone, kinds, since, max(1, math.ceil(10 - 10 * busy / max(at - since, 1))) / 10)


@dataclass(frozen=True)
class Knowledge:
    """About one rule."""

    names: tuple[str, ...]  # its own, and any that it replaces
    rules: tuple[Rule, ...] = ()
    answers: Answers = field(default_factory=dict)
    evidence: RuleEvidence | None = None

    @property
    def hold(self) -> Millis:
        return min((rule.hold for rule in self.rules), default=0)

    @cached_property
    def current_evidence(self) -> RuleEvidence | None:
        exprs = tuple(rule.expr for rule in self.rules)
        return self.evidence if self.evidence and self.evidence.exprs == exprs else None

    @cached_property
    def is_reminder(self) -> bool:
        if (word := self.says("reminder")) is not None:
            return word
        counts_down = self.current_evidence and self.current_evidence.counts_down
        return bool(
            counts_down or (self.rules and all(is_countdown(rule.expr) for rule in self.rules))
        )

    def says(self, finding: str) -> bool | None:
        return said(self.answers, about_finding(finding))

    def incidents(self, yes: bool) -> list[str]:
        prefix = about_incident("")
        return [
            about.removeprefix(prefix)
            for about, answer in self.answers.items()
            if about.startswith(prefix) and answer.yes == yes
        ]

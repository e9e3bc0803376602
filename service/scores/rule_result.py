"""One rule's scores over one window, live or replayed."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from alertscore.core.inference.diagnosis import diagnose
from alertscore.core.promql.syntax import same_expression
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Counts, Score, Window, score
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.overall import worst_first
from alertscore.core.scoring.settings import Settings
from alertscore.core.times import Millis, describe_duration, format_time
from alertscore.core.wording import counted, some
from alertscore.service.config import Config

if TYPE_CHECKING:
    from alertscore.core.alertmanager.notifications import Notifications

NO_COVERS = (
    "a rule with no `covers` selector is judged against every unassigned incident, which is one "
    "that names no rule, and that lowers its recall; turn inference on with --infer, set "
    "rules.NAME.covers, or name the responsible rules on incidents"
)
INFERRED = (
    "alertscore infers which rule should catch which incident and cannot see every miss, "
    "so recall may be too high; rely on the total number of incidents caught"
)
NO_RECORD = "no incident is recorded, so recall and F1 are unknown; record an outage to get them"


class CountsAroundChange(Struct, frozen=True):
    at: Millis
    before: Counts
    since: Counts


class RuleResult(Struct, frozen=True):
    rule: str
    window: Window
    score: Score
    settings: Settings
    finding: Finding
    notes: Sequence[str] = ()
    change: CountsAroundChange | None = None
    notifications: "Notifications | None" = None  # if Alertmanager's routes are known

    @classmethod
    def of(
        cls,
        judgement: Judgement,
        window: Window,
        finding: Callable[[Judgement, Score, Window], Finding] = diagnose,
    ) -> "RuleResult":
        counts = score(judgement, window)
        return cls(
            rule=judgement.alerts.rule,
            window=window,
            score=counts,
            settings=judgement.settings,
            finding=finding(judgement, counts, window),
            notes=[NO_COVERS] if counts.unscoped_fn else [],
        )


def circular_notes(config: Config, rules: Sequence[Rule]) -> list[str]:
    """A note for each configured signal that has the same expression as one of the rules."""
    return [
        f"is judged by its own expression, the signal {signal.name}, so a good score proves nothing"
        for signal in config.signals
        if any(same_expression(signal.expr, rule.expr) for rule in rules)
    ]


def assumed_ends(incidents: Sequence[Incident]) -> list[str]:
    """A note on the incidents whose end is assumed, if there are any."""
    guessed = [f"{i.name} at {format_time(i.start)}" for i in incidents if i.end_assumed]
    note = (
        f"no recovery was reported for {counted(len(guessed), 'incident')}, so the end is assumed "
        f"and the scores may be off ({some(guessed, 3)}); correct it, or merge it with the next"
    )
    return [note] if guessed else []


def missing_ends(incidents: Sequence[Incident], limit: Millis, at: Millis) -> list[str]:
    """A note on the incidents that were left open for longer than the limit, if there are any."""
    names = [each.name for each in incidents if each.end is None and each.start + limit < at]
    note = (
        f"no end is given for {counted(len(names), 'incident')} ({some(names, 3)}), so any alert "
        f"in the next {describe_duration(limit)} may be taken for a catch; give a rough end"
    )
    return [note] if names else []


def fix_first(
    counts: Score, finding: Finding, sent: "Notifications | None" = None
) -> tuple[int, float, int]:
    """Return a key that sorts the worst rule first. With inference, faulty rules lead."""
    order = {"healthy": 2, "reminder": 3, "quiet": 4, "too little evidence": 1}
    tier = 0 if counts.assumed_fn is None else order.get(finding.kind, 0)
    if sent is None:
        return tier, *worst_first(counts)
    return tier, -((sent.total.only_false or 0) + counts.events.fn), -sent.total.messages


def noise_of(counts: Score, sent: "Notifications | None") -> float:
    """A rule's noise: in messages if those are known, else in estimated pages."""
    if sent:
        return sent.total.only_false or 0
    # Less than one page is a true alert that resolved a little late.
    return counts.false_pages if counts.false_pages >= 1 else 0

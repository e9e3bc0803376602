"""Everything that scores are computed from, at one moment."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from alertscore.core.labels import label_key
from alertscore.core.record.answers import Answers
from alertscore.core.record.events import Alert, Incident, Maintenance, merged
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.stored import Event
from alertscore.core.record.updates import Reported, fold
from alertscore.core.rules.known import KnownRule
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.tables import AlertTable, Record


@dataclass(frozen=True, slots=True)
class ScoringInputs:
    """Never changed once made; a part that did not change is the same object in the next."""

    alerts: dict[str, AlertTable] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    rules: dict[str, KnownRule] = field(default_factory=dict)
    answers: dict[str, Answers] = field(default_factory=dict)  # by rule
    rule_evidence: dict[str, RuleEvidence] = field(default_factory=dict)
    incident_evidence: dict[str, IncidentEvidence] = field(default_factory=dict)

    paging: Paging = field(default_factory=Paging)

    @classmethod
    def of(cls, reports: Iterable[Reported], rules: Iterable[KnownRule] = ()) -> "ScoringInputs":
        """From a file's events, with no database."""
        events = list(fold(reports, {}, {})[1].values())
        alerts: dict[str, list[Alert]] = {}
        for e in events:
            if e.rule is not None and not e.deleted:
                alert = Alert(
                    rule=e.rule, labels=e.labels, start=e.start, end=e.end, verdict=e.verdict
                )
                alerts.setdefault(e.rule, []).append(alert)
        tables = {rule: AlertTable.of(rule, listed) for rule, listed in alerts.items()}
        return cls(tables, record_of(events), {known.rule: known for known in rules})

    def alerts_of(self, rule: str) -> AlertTable:
        return self.alerts[rule] if rule in self.alerts else AlertTable.of(rule)


def record_of(events: list[Event]) -> Record:
    """The incidents and maintenance that count: merged ones folded, dismissed ones gone."""
    counted = [event for event in events if not (event.deleted or event.dismissed)]
    incidents = {
        e.id: Incident(
            id=e.id,
            title=e.title,
            labels=e.labels,
            start=e.start,
            end=e.end,
            rules=e.rules,
            end_assumed=e.end_assumed,
        )
        for e in counted
        if e.type == "incident"
    }
    standing = {
        event.id: event for event in events if event.type == "incident" and not event.deleted
    }
    folded: dict[str, list[Incident]] = {}
    for event in counted:
        if event.merged_into and (root := _root(event, standing)) != event.id:
            folded.setdefault(root, []).append(incidents.pop(event.id))
    return Record(
        (merged(i, folded[i.id]) if i.id in folded else i for i in incidents.values()),
        (
            Maintenance(
                start=event.start,
                end=event.end,
                labels=event.labels,
                every=event.every,
                timezone=event.timezone or "UTC",
            )
            for event in counted
            if event.type == "maintenance"
        ),
    )


def _root(event: Event, incidents: dict[str, Event]) -> str:
    """Imported merges may form chains, or even a circle, whose first id then stands for it."""
    path: dict[str, None] = {}
    while event.id not in path and event.merged_into in incidents:
        path[event.id], event = None, incidents[str(event.merged_into)]
    steps = list(path)
    return min(steps[steps.index(event.id) :]) if event.id in path else event.id


def last_loaded(inputs: ScoringInputs) -> list[Rule]:
    """As the server last had them, with the recording rules that they read."""
    loaded = [known for _, known in sorted(inputs.rules.items()) if known.loaded]
    recordings = {(r.name, r.expr, label_key(r.labels)): r for k in loaded for r in k.recordings}
    return [*(rule for known in loaded for rule in known.current), *recordings.values()]

"""Everything that scores are computed from, at one moment."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from alertscore.core.events import Alert
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.service.events import Event, Report, record_of
from alertscore.service.rules import KnownRule
from alertscore.service.updates import new_event, updated


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Never changed once made; a part that did not change is the same object in the next."""

    alerts: dict[str, AlertTable] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    rules: dict[str, KnownRule] = field(default_factory=dict)

    @classmethod
    def of(cls, reports: Iterable[Report], rules: Iterable[KnownRule] = ()) -> "Snapshot":
        """From a file's events, with no database. Repeats fold as they would in the store."""
        events: dict[str, Event] = {}
        for report in reports:
            event = new_event(report, "import")
            old = events.get(event.id)
            events[event.id] = updated(old, event, report.model_fields_set) if old else event
        alerts: dict[str, list[Alert]] = {}
        for e in events.values():
            if e.rule is not None:
                alert = Alert(
                    rule=e.rule, labels=e.labels, start=e.start, end=e.end, verdict=e.verdict
                )
                alerts.setdefault(e.rule, []).append(alert)
        tables = {rule: AlertTable.of(rule, listed) for rule, listed in alerts.items()}
        return cls(tables, record_of(list(events.values())), {rule.rule: rule for rule in rules})

    def alerts_of(self, rule: str) -> AlertTable:
        return self.alerts[rule] if rule in self.alerts else AlertTable.of(rule)

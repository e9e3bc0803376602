"""Everything that scores are computed from, at one moment."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct, field

from alertscore.core.labels import Labels, label_key
from alertscore.core.record.answers import Answers
from alertscore.core.record.events import Alert, Event, Incident, Maintenance
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.updates import Reported, fold, merged
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.hosts import HostMap, logged_hosts
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.reception import Reception
from alertscore.core.scoring.sources import Origin, Sources
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.unread import LONGEST_READING_LAG, TimesRead
from alertscore.core.times import Millis


class ScoringInputs(Struct, frozen=True, dict=True):
    """The alerts, record, rules, answers and evidence at one moment.

    It never changes once made. A part that did not change is the same object in the next one.
    """

    alerts: dict[str, AlertTable] = {}
    record: Record = field(default_factory=Record)
    rules: dict[str, KnownRule] = {}
    answers: dict[str, Answers] = {}  # by rule
    rule_evidence: dict[str, RuleEvidence] = {}
    incident_evidence: dict[str, IncidentEvidence] = {}

    paging: Paging = field(default_factory=Paging)
    is_reading_history: bool = False  # a server's past alerts have only partly arrived
    read: TimesRead = TimesRead()
    origins: dict[str, Origin] = {}  # by rule
    reception: Reception = Reception()
    series: Sequence[Labels] = ()  # those that a replay reads, if their hosts matter

    @classmethod
    def of(cls, reports: Iterable[Reported], rules: Iterable[KnownRule] = ()) -> "ScoringInputs":
        """Build the inputs from a file's events, with no database."""
        _, events_by_id = fold(reports, {}, {})
        events = list(events_by_id.values())
        alerts: dict[str, list[Alert]] = {}
        for event in events:
            if event.rule is not None and not event.deleted:
                alert = Alert(
                    rule=event.rule,
                    labels=event.labels,
                    start=event.start,
                    end=event.end,
                    verdict=event.verdict,
                )
                alerts.setdefault(event.rule, []).append(alert)
        tables = {rule: AlertTable.of(rule, listed) for rule, listed in alerts.items()}
        return cls(tables, record_of(events), {known_rule.rule: known_rule for known_rule in rules})

    @cached_property
    def has_alerts(self) -> bool:
        """Whether any alert is on record, even one of a rule that is not scored."""
        return any(map(len, self.alerts.values()))

    @cached_property
    def sent_rules(self) -> list[str]:
        """The rules whose alerts Prometheus, Alertmanager or Grafana sent."""
        return [rule for rule, origin in self.origins.items() if origin.sender]

    def origin_of(self, rule: str) -> Origin:
        """Where a rule's alerts came from, as far as that is known."""
        return self.origins.get(rule, Origin())

    def host_map(self, ignored: frozenset[str]) -> HostMap:
        """How the alerts and the replayed series name the incidents' hosts."""
        if ignored not in self._host_maps:
            hosts = logged_hosts(self.record, ignored)
            carried = [
                LabelSets(self.series),
                *(table.label_sets for table in self.alerts.values()),
            ]
            self._host_maps[ignored] = hosts.learn(carried if hosts.rows else [])
        return self._host_maps[ignored]

    @cached_property
    def _host_maps(self) -> dict[frozenset[str], HostMap]:
        return {}

    @cached_property
    def has_supplied_history(self) -> bool:
        """Whether the user has supplied alerts from before a sender was first heard."""
        return self.reception.has_history(self.alerts.values(), self.reception.first_heard)

    @cached_property
    def alerts_since(self) -> Millis:
        """When the alerts on record begin: the first alert, or the first time a rule was seen."""
        loaded = [rule.since for rule in self.rules.values() if rule.since is not None]
        fired = [self._known_since(rule) for rule, table in self.alerts.items() if len(table)]
        return min(loaded + fired, default=0)

    def _known_since(self, rule: str) -> Millis:
        """The time from which a rule's alerts show that alerts were being recorded.

        A sender begins with all that is still firing, such as a heartbeat that is weeks old, and
        with all that has just resolved.
        """
        heard = self.reception.first_heard if self.origin_of(rule).sender else 0
        if heard <= (first := int(self.alerts[rule].start[0])):
            return first
        alerts = self.reception.without_late(self.alerts[rule])
        return int(alerts.start[alerts.end < heard - LONGEST_READING_LAG].min(initial=heard))

    @cached_property
    def sources(self) -> Sources:
        """Where the alerts came from, and the times for which none could."""
        return Sources(self.alerts, self.rules, self.origins, self.read, self.reception)

    def alerts_of(self, rule: str) -> AlertTable:
        """A rule's alerts; an empty table if it has none."""
        return self.alerts[rule] if rule in self.alerts else AlertTable.of(rule)


def record_of(events: list[Event]) -> Record:
    """The incidents and maintenance that count: merged ones folded, dismissed ones gone."""
    counted = [event for event in events if not (event.deleted or event.dismissed)]
    incidents = {
        event.id: Incident(
            id=event.id,
            title=event.title,
            labels=event.labels,
            start=event.start,
            end=event.end,
            rules=event.rules,
            end_assumed=event.end_assumed,
        )
        for event in counted
        if event.type == "incident"
    }
    existing = {
        event.id: event for event in events if event.type == "incident" and not event.deleted
    }
    folded: dict[str, list[Incident]] = {}
    for event in counted:
        root = _root(event, existing) if event.merged_into else event.id
        if root != event.id:
            folded.setdefault(root, []).append(incidents.pop(event.id))
    whole_incidents = [
        merged(incident, folded[incident.id]) if incident.id in folded else incident
        for incident in incidents.values()
    ]
    maintenance = [
        Maintenance(
            start=event.start,
            end=event.end,
            labels=event.labels,
            every=event.every,
            timezone=event.timezone or "UTC",
        )
        for event in counted
        if event.type == "maintenance"
    ]
    return Record(whole_incidents, maintenance)


def _root(event: Event, incidents: dict[str, Event]) -> str:
    """The id of the incident that this one is merged into, at the end of any chain.

    Imported merges may even form a circle. Its smallest id then stands for it.
    """
    visited: dict[str, None] = {}  # an ordered set
    while event.id not in visited and event.merged_into in incidents:
        visited[event.id] = None
        event = incidents[str(event.merged_into)]
    if event.id not in visited:
        return event.id
    path = list(visited)
    return min(path[path.index(event.id) :])


def last_loaded(inputs: ScoringInputs) -> list[Rule]:
    """The rules as the server last had them, followed by the recording rules that they read."""
    loaded = [rule for _, rule in sorted(inputs.rules.items()) if rule.loaded]
    alerting = [rule for known_rule in loaded for rule in known_rule.current]
    recordings = {
        (rule.name, rule.expr, label_key(rule.labels)): rule
        for known_rule in loaded
        for rule in known_rule.recordings
    }
    return [*alerting, *recordings.values()]

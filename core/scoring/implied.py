"""The incidents that alerts labelled real imply, where none is recorded."""

from msgspec.structs import replace

from alertscore.core.arrays import Ints
from alertscore.core.labels import LabelKey, agree, label_key, without
from alertscore.core.record.events import Event, Incident, identity
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis

IMPLIED = "implied-"  # how their ids begin
VERDICT = "verdict"  # their source


def imply(alerts: AlertTable, rows: Ints, settings: Settings, at: Millis) -> list[Incident]:
    """Make one incident of each outage among the alerts in `rows`, however much they flapped."""
    incidents: list[Incident] = []
    ends: list[Millis] = []
    # Incidents that can still be extended, by label names: equal names need only a look-up.
    extendable: dict[frozenset[str], dict[LabelKey, int]] = {}
    for row in rows.tolist():
        start = int(alerts.start[row])
        end = min(int(alerts.end[row]), at)
        labels = without(alerts.label_sets.comparable(alerts.series[row]), settings.ignore_labels)
        shape = frozenset(labels)
        key = label_key(labels)
        matches = []
        for other_shape, members in extendable.items():
            candidates = [key] if other_shape == shape else list(members)
            for other in candidates:
                number = members.get(other)
                if number is None:
                    continue
                if start > ends[number] + settings.grace:
                    del members[other]
                elif agree(labels, dict(other)):
                    matches.append(number)
        if matches:
            oldest = min(matches)
            ends[oldest] = max(ends[oldest], end)
            continue
        extendable.setdefault(shape, {})[key] = len(incidents)
        ends.append(end)
        incidents.append(
            Incident(
                id=IMPLIED + identity("alert", alerts.rule, alerts.labels(row), start),
                title=f"{alerts.rule} labelled real",
                labels=alerts.labels(row),
                start=start,
                rules=(alerts.rule,),
            )
        )
    return [replace(incident, end=end) for incident, end in zip(incidents, ends, strict=True)]


def implied_event(incident: Incident) -> Event:
    """An implied incident in the form in which stored ones are listed. It is never stored."""
    return Event(
        id=incident.id,
        key=incident.id,
        type="incident",
        start=incident.start,
        end=incident.end,
        labels=incident.labels,
        title=incident.title,
        rules=incident.rules,
        source=VERDICT,
    )

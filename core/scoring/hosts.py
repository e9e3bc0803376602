"""Telling hosts apart without inference, where alerts and incidents name them by other labels.

An incident with host=nas shares no label with instance="vps:9100", which would count as agreement.
"""

from collections.abc import Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from alertscore.core.arrays import distinct, ints
from alertscore.core.labels import Labels, names_host
from alertscore.core.scoring.join import Join
from alertscore.core.scoring.subjects import NO_LABEL_MAP, OTHER, SubjectLabelMap, Subjects
from alertscore.core.scoring.tables import AlertTable, Record


def has_hosts(record: Record) -> bool:
    """Whether any incident names a host."""
    return any(names_host(name) for shape in record.incidents.label_sets.by_names for name in shape)


@lru_cache(maxsize=4)
def host_map_of(label_map: SubjectLabelMap, ignored: frozenset[str]) -> SubjectLabelMap:
    """The part of a label map that pairs one label for a host with another."""
    slots = frozenset(
        (name, (label, form))
        for name, (label, form) in label_map.slots
        if name != label and names_host(name) and names_host(label)
        if ignored.isdisjoint((name, label))
    )
    return SubjectLabelMap(slots, label_map.lookalikes) if slots else NO_LABEL_MAP


def hosts_of(incidents: Sequence[Labels], host_map: SubjectLabelMap) -> Subjects:
    """The hosts of these incidents, except where an incident has the alerts' own label too."""

    def compared(labels: Labels) -> Labels:
        mapped = {name for name, _ in host_map.slots}
        mapped -= {name for name, (label, _) in host_map.slots if label in labels}
        return {name: value for name, value in labels.items() if name in mapped}

    return Subjects(map(compared, incidents), host_map)


_hosts: WeakKeyDictionary[Record, dict[SubjectLabelMap, Subjects]] = WeakKeyDictionary()


def without_other_hosts(
    agreeing: Join, alerts: AlertTable, record: Record, host_map: SubjectLabelMap
) -> Join:
    """Drop from a join the pairs of an alert and an incident that are known to differ in host."""
    if not (host_map.slots and agreeing.blocks):
        return agreeing
    cache = _hosts.setdefault(record, {})
    if host_map not in cache:
        cache[host_map] = hosts_of(record.incidents.label_sets.labels, host_map)
    hosts = cache[host_map]
    # The series that can be about the same incidents form a group, so there are few of those.
    groups: dict[bytes, int] = {}
    group_of_series = np.zeros(len(alerts.label_sets), dtype=np.int64)
    for series in distinct(alerts.series):
        possible = hosts.relations(alerts.label_sets.labels[series]) != OTHER
        group_of_series[series] = groups.setdefault(possible.tobytes(), len(groups))
    allowed = np.array([np.frombuffer(possible, dtype=bool) for possible in groups])
    return agreeing.among(ints(group_of_series[alerts.series]), allowed[:, hosts.classes])

"""Telling hosts apart without inference, where alerts and incidents name them by other labels.

An incident with host=nas shares no label with instance="vps:9100", which would count as agreement.
Once instance="nas:9100" has been seen, any other name at that port is known to be another host.
At another port, as in instance="cadvisor:8080", it may only be an exporter that runs on nas.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, ints
from alertscore.core.labels import LabelKey, Labels, comparable, names_host
from alertscore.core.scoring.join import Join, LabelSets
from alertscore.core.scoring.subjects import (
    Words,
    mentions,
    named_by,
    only_contains,
    own_names,
    read,
)
from alertscore.core.scoring.tables import AlertTable, Record

_FORMS = ("name", "address")  # not a URL, since a site may run on any host


class HostSlot(Struct, frozen=True):
    """A label, with the form and the port of the values that are hosts."""

    label: str
    form: str
    port: str


class HostMap(Struct, frozen=True):
    """What is known of how alerts name the hosts of incidents."""

    slots: frozenset[HostSlot] = frozenset()
    seen: frozenset[Words] = frozenset()  # the incidents' hosts that some slot has had


NO_HOST_MAP = HostMap()


class LoggedHosts:
    """The hosts that some incidents name. A VM and its hypervisor are two hosts of one incident."""

    def __init__(self, incidents: Iterable[Labels], ignored: frozenset[str]) -> None:
        self.rows: dict[Words, set[int]] = {}  # by host, the incidents on it
        self._labels: dict[Words, set[str]] = {}  # by host, the labels under which it is logged
        self._ignored = ignored
        forms: list[set[str]] = []
        for row, labels in enumerate(incidents):
            forms.append(set())
            for label, value in labels.items():
                for host in named_by(value) if self._is_compared(label) else ():
                    self.rows.setdefault(host, set()).add(row)
                    self._labels.setdefault(host, set()).add(label)
                    forms[row].add(read(value.partition(",")[0])[0])
        # A name may be that of any address, so only hosts of the same form are compared.
        self.has_form: dict[str, Flags] = {
            form: np.array([form in own for own in forms], dtype=bool) for form in _FORMS
        }

    def _is_compared(self, label: str) -> bool:
        return names_host(label) and label not in self._ignored

    def labels_in(self, label_sets: LabelSets) -> list[str]:
        """The labels for a host that some of these label sets have."""
        return sorted(filter(self._is_compared, set().union(*label_sets.by_names)))

    def learn(self, carried: Iterable[LabelSets]) -> HostMap:
        """Find the slots in which these label sets have a host that is logged by another label."""
        pairs = {
            (label, value)
            for label_sets in carried
            for label in self.labels_in(label_sets)
            for value in label_sets.column(label)[0]
        }
        slots, seen = set(), set()
        for label, value in pairs:
            slot = _slot_of(label, value)
            for host in own_names(value):
                if slot.form in _FORMS and self._labels.get(host, set()) - {label}:
                    slots.add(slot)
                    seen.add(host)
        return HostMap(frozenset(slots), frozenset(seen))

    def named_in(self, labels: LabelKey, host_map: HostMap) -> frozenset[Words]:
        """The logged hosts that an alert with these labels may be about.

        The name nas-backup stands for nas, unless nas has been seen under its own name.
        """
        return frozenset(
            host
            for label, value in labels
            for host in (mentions(value) if self._is_compared(label) else ())
            if host in self.rows and not (host in host_map.seen and only_contains(value, host))
        )

    def is_on_other_host(self, row: int, host_map: HostMap, labels: Labels) -> bool:
        """Whether an alert with these labels is known to be on no host of an incident."""
        pairs = tuple(labels.items())
        form = _known_form(pairs, host_map)
        if form is None or not self.has_form[form][row]:
            return False
        return not any(row in self.rows[host] for host in self.named_in(pairs, host_map))


@lru_cache(maxsize=2**16)
def _slot_of(label: str, value: str) -> HostSlot:
    has_port = comparable({"instance": value})["instance"] != value
    return HostSlot(label, read(value)[0], value.rpartition(":")[2] if has_port else "")


def _known_form(labels: LabelKey, host_map: HostMap) -> str | None:
    """The form in which these labels are known to name a host, or None if they are not."""
    forms = {slot.form for pair in labels if (slot := _slot_of(*pair)) in host_map.slots}
    return next((form for form in _FORMS if form in forms), None)


_logged: WeakKeyDictionary[Record, dict[frozenset[str], LoggedHosts]] = WeakKeyDictionary()


def logged_hosts(record: Record, ignored: frozenset[str]) -> LoggedHosts:
    """The hosts of a record's incidents, cached for as long as the record lives."""
    cache = _logged.setdefault(record, {})
    if ignored not in cache:
        cache[ignored] = LoggedHosts(record.incidents.label_sets.labels, ignored)
    return cache[ignored]


def without_other_hosts(
    agreeing: Join, alerts: AlertTable, hosts: LoggedHosts, host_map: HostMap
) -> Join:
    """Drop from a join the pairs of an alert and an incident that are known to differ in host."""
    # The series that name the same logged hosts in the same form are a group.
    numbers: dict[tuple[str | None, frozenset[Words]], int] = {}
    group_by_labels: dict[LabelKey, int] = {}
    series = list(_host_labels(alerts.label_sets, hosts))
    for labels in dict.fromkeys(series):
        group = _known_form(labels, host_map), hosts.named_in(labels, host_map)
        group_by_labels[labels] = numbers.setdefault(group, len(numbers))
    groups = ints([group_by_labels[labels] for labels in series])[alerts.series]
    pairs = {
        (row, number)
        for (_, named), number in numbers.items()
        for host in named
        for row in hosts.rows[host]
    }
    allowed = ints(sorted(pairs)).reshape(-1, 2)

    def in_form(form: str | None) -> Flags:
        return np.array([own == form for own, _ in numbers], dtype=bool)[groups]

    blocks = agreeing.where(in_form(None)).blocks
    for form, has_form in hosts.has_form.items():
        known = agreeing.where(in_form(form))
        blocks += known.where(right=~has_form).blocks
        blocks += known.where(right=has_form).among(groups, allowed).blocks
    return Join(blocks)


def _host_labels(label_sets: LabelSets, hosts: LoggedHosts) -> Iterator[LabelKey]:
    """For each label set, those of its labels that name a host."""
    names = hosts.labels_in(label_sets)
    for labels in label_sets.labels:
        yield tuple((name, labels[name]) for name in names if name in labels)

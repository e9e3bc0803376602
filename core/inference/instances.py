"""Giving incidents the label `instance`, so that matching by labels can tell their hosts apart."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from alertscore.core.arrays import Flags
from alertscore.core.inference.subjects import OTHER, learn_label_map, subjects_of, vocabulary
from alertscore.core.labels import Labels, comparable, joined, names_subject
from alertscore.core.record.events import Incident
from alertscore.core.scoring.tables import Record


def subject_without_instance(incident: Incident) -> Labels:
    """The labels that name an incident's subject, or none if it has the label `instance`."""
    labels = {} if "instance" in incident.labels else incident.labels
    return {name: value for name, value in labels.items() if names_subject(name)}


def with_instances(record: Record, series: Sequence[Labels], ignored: frozenset[str]) -> Record:
    """The record, in which an incident lists the instances that it may be about.

    One with host=nas shares no label with instance="vps:9100", so that would count as agreement.
    It is changed only if some such series is known to be about another subject.
    """
    series = [labels for labels in series if "instance" in labels]
    if not series:
        return record
    pairs = frozenset(pair for labels in series for pair in labels.items())
    label_map = learn_label_map(vocabulary(record.incidents.label_sets), pairs)
    subjects = subjects_of(record, label_map, ignored)
    relations = np.array([subjects.relations(labels) for labels in series])
    instances = np.array([comparable(labels)["instance"] for labels in series])

    @cache
    def lacking(names: frozenset[str]) -> Flags:
        return np.array([names.isdisjoint(labels) for labels in series])

    incidents = list(record.incidents.events)
    for row, incident in enumerate(incidents):
        subject = subject_without_instance(incident)
        is_other = relations[:, subjects.classes[row]] == OTHER
        if subject and (is_other & lacking(frozenset(subject))).any():
            # With no series on its subject, its own name stands for an instance that none has.
            listed = joined(instances[~is_other].tolist() or subject.values())
            incidents[row] = replace(incident, labels={**incident.labels, "instance": listed})
    return Record(incidents, record.planned)

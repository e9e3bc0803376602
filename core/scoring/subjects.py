"""Whether an alert and an incident are about the same thing, by values and not label names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from alertscore.core.arrays import ints
from alertscore.core.labels import LabelKey, Labels, comparable, label_key, without
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import Record

OTHER = -1
UNKNOWN = 0
SAME = 1

Words = tuple[str, ...]
Slot = tuple[str, str]  # a label's name, and the form of its value
Lookalikes = frozenset[tuple[str, Words, Slot]]

_NEVER_SUBJECTS = frozenset({"alertname", "severity"})
# What people write for an outage of no one subject, such as a power cut.
_EVERYTHING = frozenset({("all",), ("all", "hosts"), ("any",), ("everything",), ("n", "a")})
_MAX_WORDS = 12
_MAX_BYTES = 5_000_000  # bytes of cached relations
_ENTRY_OVERHEAD = 200  # bytes


class SubjectLabelMap(Struct, frozen=True):
    """Which labels of alerts name the subjects of incidents."""

    # Pairs of an incident's label, and a slot in which alerts name such subjects.
    slots: frozenset[tuple[str, Slot]] = frozenset()
    # An incident's label and subject, such as host and nas, with a slot in which a longer name,
    # such as nas-backup, is another subject.
    lookalikes: Lookalikes = frozenset()

    def __or__(self, other: "SubjectLabelMap") -> "SubjectLabelMap":
        return SubjectLabelMap(self.slots | other.slots, self.lookalikes | other.lookalikes)


NO_LABEL_MAP = SubjectLabelMap()


@lru_cache(maxsize=2**16)
def read(value: str) -> tuple[str, Words]:
    """Split a label's value into its form (url, address or name) and its words.

    Any scheme, path and port are dropped.
    """
    scheme, _, rest = value.lower().rpartition("://")
    rest = comparable({"instance": rest.partition("/")[0] if scheme else rest})["instance"]
    if scheme:
        form = "url"
    elif re.fullmatch(r"[\d.]+|[\da-f]*:[\da-f:]*", rest):
        form = "address"
    else:
        form = "name"
    return form, tuple(re.findall(r"[^\W_]+", rest)[:_MAX_WORDS])


@lru_cache(maxsize=2**14)
def named_by(value: str) -> frozenset[Words]:
    """The names in an incident's label value. It may list several; nas.lan also gives nas."""
    names = set()
    for part in re.split(r"\s*[,;|]\s*|\s+(?:and|&|\+)\s+", value):
        form, words = read(part)
        if words in _EVERYTHING:
            return frozenset()
        names.add(words)
        if form == "name" and "." in part:
            names.add(read(part.partition(".")[0])[1])
    return frozenset(names - {()})


def mentions(value: str) -> Iterable[Words]:
    """Each run of words in an alert's label value. A lone number, as in worker-2, names nothing."""
    form, words = read(value)
    if form == "address":
        return [words]
    runs = (words[a:b] for a in range(len(words)) for b in range(a + 1, len(words) + 1))
    return [run for run in runs if run == words or not "".join(run).isdigit()]


@lru_cache(maxsize=2**16)
def _whole_names(value: str) -> tuple[Words, ...]:
    """The names between a value's dots and slashes. A hyphen does not end one."""
    parts = re.findall(r"[\w-]+", value.rpartition("://")[2])
    return tuple(read(part)[1] for part in parts[:_MAX_WORDS])


def own_names(value: str) -> tuple[Words, ...]:
    """What a value is the name of: nas.lan:9100 is that of nas.lan, and of nas."""
    return read(value)[1], *_whole_names(value)[:1]


def only_contains(value: str, subject: Words) -> bool:
    """Whether a value that mentions a subject has it only as a part of a longer name.

    An exporter is named after what it watches, so nas-exporter still stands for nas.
    """
    _, words = read(value)
    return subject not in (words, *_whole_names(value)) and "exporter" not in words


def logged_names(label_map: SubjectLabelMap) -> dict[Slot, str]:
    """The label under which incidents have the subjects of each slot, where it is another."""
    return {slot: name for name, slot in sorted(label_map.slots) if name != slot[0]}


_vocabularies: WeakKeyDictionary[LabelSets, frozenset[tuple[str, str]]] = WeakKeyDictionary()


def vocabulary(label_sets: LabelSets) -> frozenset[tuple[str, str]]:
    """Every (name, value) that occurs in these label sets."""
    if label_sets not in _vocabularies:
        pairs = (pair for labels in label_sets.labels for pair in labels.items())
        _vocabularies[label_sets] = frozenset(map(_shared, pairs))
    return _vocabularies[label_sets]


@lru_cache(maxsize=2**14)
def _shared(pair: tuple[str, str]) -> tuple[str, str]:
    """Intern a pair, so that rules on the same hosts hold the same objects."""
    return pair


@lru_cache(maxsize=4)
def learn_label_map(
    incidents: frozenset[tuple[str, str]], alerts: frozenset[tuple[str, str]]
) -> SubjectLabelMap:
    """Learn which labels of alerts name the same kind of subject as each label of incidents.

    Once host=nas has met instance=nas:9100, any other instance is known to be another host.
    """
    naming: dict[Words, set[str]] = {}
    slots = set()
    for name, value in incidents:
        slots.add((name, (name, read(value.partition(",")[0])[0])))
        for words in named_by(value):
            naming.setdefault(words, set()).add(name)
    for label, value in alerts:
        form, words = read(value)
        shortest = len(words) if form == "address" else 1  # a part of an address names nothing
        for length in range(shortest, len(words) + 1):
            slots.update((name, (label, form)) for name in naming.get(words[:length], ()))
    return SubjectLabelMap(frozenset(slots), _names_with_lookalikes(naming, alerts))


def _names_with_lookalikes(
    naming: Mapping[Words, set[str]], alerts: Iterable[tuple[str, str]]
) -> Lookalikes:
    """The incidents' subjects that a slot has both as they are, and inside a longer name.

    `naming` gives the incidents' labels for each subject.
    """
    whole: set[tuple[str, Words, Slot]] = set()
    contained: set[tuple[str, Words, Slot]] = set()
    for label, value in alerts:
        for subject in mentions(value):
            for name in naming.get(subject, ()):
                entry = name, subject, (label, read(value)[0])
                if subject in own_names(value):
                    whole.add(entry)
                elif only_contains(value, subject):
                    contained.add(entry)
    return frozenset(whole & contained)


class Subjects:
    """The subjects of some incidents. Those with equal labels are one class."""

    def __init__(
        self,
        labels: Iterable[Labels],
        label_map: SubjectLabelMap = NO_LABEL_MAP,
        ignored: frozenset[str] = frozenset(),
    ) -> None:
        numbers: dict[LabelKey, int] = {}
        keys = (label_key(without(incident_labels, ignored)) for incident_labels in labels)
        self.classes = ints([numbers.setdefault(key, len(numbers)) for key in keys])
        self._size = len(numbers)
        self._label_map = label_map
        self._ignored = ignored
        self._having: dict[str, list[int]] = {}  # the classes that have each label
        self._naming: dict[Words, list[tuple[str, int]]] = {}  # by subject: label and class
        self._cache: dict[tuple[tuple[str, str], ...], NDArray[np.int8]] = {}
        for key, number in numbers.items():
            for name, value in key:
                if named_by(value):
                    self._having.setdefault(name, []).append(number)
                for words in named_by(value):
                    self._naming.setdefault(words, []).append((name, number))

    def relations(self, labels: Labels) -> NDArray[np.int8]:
        """How an alert with these labels relates to each class: SAME, OTHER or UNKNOWN."""
        key = tuple(labels.items())
        relations = self._cache.get(key)
        if relations is None:
            if len(self._cache) * (self._size + _ENTRY_OVERHEAD) > _MAX_BYTES:
                self._cache = {}
            relations = self._relate(without(labels, _NEVER_SUBJECTS))
            self._cache[key] = relations
        return relations

    def in_blocks(self, alerts: Sequence[Labels]) -> Iterator[tuple[slice, NDArray[np.int8]]]:
        """The `relations` of many alerts, a row for each, in blocks that bound the memory."""
        size = max(1, _MAX_BYTES // max(1, self._size))
        for first in range(0, len(alerts), size):
            block = slice(first, first + size)
            yield block, np.array([self.relations(labels) for labels in alerts[block]])

    def _relate(self, labels: Labels) -> NDArray[np.int8]:
        mentioned = [
            (label, value, words, name, number)
            for label, value in labels.items()
            for words in mentions(value)
            for name, number in self._naming.get(words, ())
        ]
        # One label that shows a look-alike settles it for the others, which repeat the name.
        lookalikes = {
            (name, words)
            for label, value, words, name, _ in mentioned
            if self._is_lookalike(label, value, name, words)
        }
        same: dict[str, list[int]] = {}
        for _, value, words, name, number in mentioned:
            if not ((name, words) in lookalikes and only_contains(value, words)):
                same.setdefault(name, []).append(number)
        slots = [(n, read(value)[0]) for n, value in labels.items() if n not in self._ignored]
        result = np.zeros(self._size, dtype=np.int8)
        result[[number for numbers in same.values() for number in numbers]] = SAME
        # The right host but another service is another subject.
        for name, numbers in self._having.items():
            if any((name, slot) in self._label_map.slots for slot in slots):
                differs = np.zeros(self._size, dtype=bool)
                differs[numbers] = True
                differs[same.get(name, [])] = False
                result[differs] = OTHER
        return result

    def _is_lookalike(self, label: str, value: str, name: str, subject: Words) -> bool:
        """Whether a label is known to name something else that only contains a subject's name.

        That is known if alerts have the subject's own name there, or incidents the longer one.
        """
        if not only_contains(value, subject):
            return False
        logged = (other for own in own_names(value) for other, _ in self._naming.get(own, ()))
        slot = label, read(value)[0]
        return (name, subject, slot) in self._label_map.lookalikes or name in logged


_subjects: WeakKeyDictionary[Record, dict[object, Subjects]] = WeakKeyDictionary()


def subjects_of(record: Record, label_map: SubjectLabelMap, ignored: frozenset[str]) -> Subjects:
    """The subjects of a record's incidents, cached for as long as the record lives."""
    cache = _subjects.setdefault(record, {})
    if (label_map, ignored) not in cache:
        cache[label_map, ignored] = Subjects(record.incidents.label_sets.labels, label_map, ignored)
    return cache[label_map, ignored]

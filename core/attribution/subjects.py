"""Whether an alert and an incident are about the same thing, by values and not label names."""

import re
from collections.abc import Iterable
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from alertscore.core.arrays import ints
from alertscore.core.labels import LabelKey, Labels, comparable, label_key, without
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.tables import Record

OTHER, UNKNOWN, SAME = -1, 0, 1

Words = tuple[str, ...]
Slot = tuple[str, str]  # a label's name, and the form of its value
SubjectLabelMap = frozenset[
    tuple[str, Slot]
]  # an incident's label, and where alerts name such subjects

_NEVER = frozenset({"alertname", "severity"})
_MAX_WORDS = 12
_MAX_CELLS = 5_000_000


@lru_cache(maxsize=2**16)
def read(value: str) -> tuple[str, Words]:
    """A value's form, and its words, less any scheme and port."""
    scheme, _, rest = value.lower().rpartition("://")
    rest = comparable({"instance": rest.partition("/")[0] if scheme else rest})["instance"]
    form = (
        "url"
        if scheme
        else "address"
        if re.fullmatch(r"[\d.]+|[\da-f]*:[\da-f:]*", rest)
        else "name"
    )
    return form, tuple(re.findall(r"[^\W_]+", rest)[:_MAX_WORDS])


@lru_cache(maxsize=2**14)
def named_by(value: str) -> frozenset[Words]:
    """What an incident's label names. It may list several, and nas.lan is also plain nas."""
    found = set()
    for part in re.split(r"\s*[,;|]\s*|\s+(?:and|&|\+)\s+", value):
        form, words = read(part)
        found.add(words)
        if form == "name" and "." in part:
            found.add(read(part.partition(".")[0])[1])
    return frozenset(found - {()})


def _mentions(value: str) -> Iterable[Words]:
    """Each run of words in it. A lone number, as in worker-2, names nothing."""
    form, words = read(value)
    if form == "address":
        return [words]
    runs = (words[a:b] for a in range(len(words)) for b in range(a + 1, len(words) + 1))
    return [run for run in runs if run == words or not "".join(run).isdigit()]


_vocabularies: WeakKeyDictionary[LabelSets, frozenset[tuple[str, str]]] = WeakKeyDictionary()


def vocabulary(label_sets: LabelSets) -> frozenset[tuple[str, str]]:
    if label_sets not in _vocabularies:
        pairs = (pair for labels in label_sets.labels for pair in labels.items())
        _vocabularies[label_sets] = frozenset(map(_shared, pairs))
    return _vocabularies[label_sets]


@lru_cache(maxsize=2**14)
def _shared(pair: tuple[str, str]) -> tuple[str, str]:
    """Rules on the same hosts then hold the same objects."""
    return pair


@lru_cache(maxsize=4)
def learn_kinds(
    incidents: frozenset[tuple[str, str]], alerts: frozenset[tuple[str, str]]
) -> SubjectLabelMap:
    """Once host=nas has met instance=nas:9100, any other instance is known to be another host."""
    naming: dict[Words, set[str]] = {}
    kinds = set()
    for name, value in incidents:
        kinds.add((name, (name, read(value.partition(",")[0])[0])))
        for words in named_by(value):
            naming.setdefault(words, set()).add(name)
    for label, value in alerts:
        form, words = read(value)
        for length in range(len(words) if form == "address" else 1, len(words) + 1):
            kinds.update((name, (label, form)) for name in naming.get(words[:length], ()))
    return frozenset(kinds)


class Subjects:
    """The subjects of some incidents. Those with equal labels are one class."""

    def __init__(
        self, labels: Iterable[Labels], kinds: SubjectLabelMap, ignored: frozenset[str]
    ) -> None:
        numbers: dict[LabelKey, int] = {}
        keys = (label_key(without(own, ignored)) for own in labels)
        self.classes = ints([numbers.setdefault(key, len(numbers)) for key in keys])
        self._size, self._kinds, self._ignored = len(numbers), kinds, ignored
        self._having: dict[str, list[int]] = {}
        self._naming: dict[Words, list[tuple[str, int]]] = {}
        self._known: dict[tuple[tuple[str, str], ...], NDArray[np.int8]] = {}
        for key, number in numbers.items():
            for name, value in key:
                self._having.setdefault(name, []).append(number)
                for words in named_by(value):
                    self._naming.setdefault(words, []).append((name, number))

    def relations(self, labels: Labels) -> NDArray[np.int8]:
        """Of an alert with these labels, to each class."""
        if (found := self._known.get(key := tuple(labels.items()))) is None:
            if len(self._known) * (self._size + 200) > _MAX_CELLS:
                self._known = {}
            found = self._known[key] = self._relate(without(labels, _NEVER))
        return found

    def _relate(self, labels: Labels) -> NDArray[np.int8]:
        same: dict[str, list[int]] = {}
        for value in labels.values():
            for words in _mentions(value):
                for name, number in self._naming.get(words, ()):
                    same.setdefault(name, []).append(number)
        slots = [(n, read(value)[0]) for n, value in labels.items() if n not in self._ignored]
        result = np.zeros(self._size, dtype=np.int8)
        result[[number for numbers in same.values() for number in numbers]] = SAME
        # The right host but another service is another subject.
        for name, numbers in self._having.items():
            if any((name, slot) in self._kinds for slot in slots):
                differs = np.zeros(self._size, dtype=bool)
                differs[numbers], differs[same.get(name, [])] = True, False
                result[differs] = OTHER
        return result


_subjects: WeakKeyDictionary[Record, dict[object, Subjects]] = WeakKeyDictionary()


def subjects_of(record: Record, kinds: SubjectLabelMap, ignored: frozenset[str]) -> Subjects:
    known = _subjects.setdefault(record, {})
    if (kinds, ignored) not in known:
        known[kinds, ignored] = Subjects(record.incidents.label_sets.labels, kinds, ignored)
    return known[kinds, ignored]

"""When each label set is inhibited or silenced."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from alertscore.core.labels import Labels
from alertscore.core.rules.routing import Inhibition, Matchers, Silence, satisfies
from alertscore.core.times import Millis

Cause = Literal["inhibited", "silenced"]
Edges = list[Millis]  # where spans begin and end, in turn


def edges_of(spans: Iterable[tuple[Millis, Millis]]) -> Edges:
    edges: Edges = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif end > start:
            edges += start, end
    return edges


def overlaps(edges: Edges, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    """The spans' parts between two times."""
    at = bisect_right(edges, start) & ~1
    while at < len(edges) and edges[at] < end:
        yield max(edges[at], start), min(edges[at + 1], end)
        at += 2


class Muting:
    def __init__(
        self,
        labels: Sequence[Labels],
        firings: Sequence[tuple[int, Millis, Millis]],
        inhibitions: Sequence[Inhibition],
        silences: Iterable[Silence],
    ) -> None:
        """A firing is the number of its label set, its start and its end."""
        self.causes: dict[int, list[tuple[Cause, Edges]]] = {}
        index = _Index(labels)
        for inhibition in inhibitions:
            self._inhibit(inhibition, labels, firings, index)
        silenced: dict[Matchers, list[tuple[Millis, Millis]]] = {}
        for silence in silences:
            silenced.setdefault(silence.matchers, []).append((silence.start, silence.end + 1))
        for matchers, spans in silenced.items():
            edges = edges_of(spans)
            for series in index.satisfying(matchers):
                self.causes.setdefault(series, []).append(("silenced", edges))

    def _inhibit(
        self,
        inhibition: Inhibition,
        labels: Sequence[Labels],
        firings: Sequence[tuple[int, Millis, Millis]],
        index: "_Index",
    ) -> None:
        sources, targets = index.satisfying(inhibition.source), index.satisfying(inhibition.target)
        equal = {
            n: tuple([labels[n].get(e, "") for e in inhibition.equal]) for n in sources | targets
        }
        # One that is on both sides can be inhibited only by one that is not.
        spans: dict[tuple[tuple[str, ...], bool], list[tuple[Millis, Millis]]] = {}
        for series, start, end in firings:
            if series in sources:
                for of_both in (False,) if series in targets else (False, True):
                    spans.setdefault((equal[series], of_both), []).append((start, end))
        edges = {key: edges_of(own) for key, own in spans.items()}
        for series in targets:
            if own := edges.get((equal[series], series in sources)):
                self.causes.setdefault(series, []).append(("inhibited", own))


class _Index:
    """Tries each matcher once for each value, and not for each label set."""

    def __init__(self, labels: Sequence[Labels]) -> None:
        self._labels, self._having = labels, dict[str, dict[str, list[int]]]()

    def satisfying(self, matchers: Matchers) -> set[int]:
        if not matchers:
            return set(range(len(self._labels)))
        first, *others = sorted(matchers, key=lambda m: (m.negated, m.regex))
        if first.name not in self._having:
            having = self._having[first.name] = {}
            for number, labels in enumerate(self._labels):
                having.setdefault(labels.get(first.name, ""), []).append(number)
        having, rest = self._having[first.name], tuple(others)
        values = filter(first.accepts, having) if first.regex or first.negated else [first.value]
        found = {number for value in values for number in having.get(value, ())}
        return {n for n in found if satisfies(self._labels[n], rest)} if rest else found

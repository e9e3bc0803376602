"""When each label set is inhibited or silenced."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from alertscore.core.labels import Labels
from alertscore.core.rules.routing import Inhibition, Matchers, Silence, satisfies
from alertscore.core.times import Millis

MutingCause = Literal["inhibited", "silenced"]
Edges = list[Millis]  # where spans begin and end, in turn


def edges_of(spans: Iterable[tuple[Millis, Millis]]) -> Edges:
    """The union of some spans, as a sorted list of their starts and ends."""
    edges: Edges = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif end > start:
            edges.extend((start, end))
    return edges


def overlaps(edges: Edges, start: Millis, end: Millis) -> Iterator[tuple[Millis, Millis]]:
    """The spans' parts between two times."""
    at = bisect_right(edges, start)
    if at % 2:  # `start` lies inside a span, so begin with that one
        at -= 1
    while at < len(edges) and edges[at] < end:
        yield max(edges[at], start), min(edges[at + 1], end)
        at += 2


class Muting:
    """For each label set, by its number, the causes that mute it and when they do."""

    def __init__(
        self,
        labels: Sequence[Labels],
        firings: Sequence[tuple[int, Millis, Millis]],
        inhibitions: Sequence[Inhibition],
        silences: Iterable[Silence],
    ) -> None:
        """A firing is the number of its label set, its start and its end."""
        self.causes: dict[int, list[tuple[MutingCause, Edges]]] = {}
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
        """Note when one inhibition rule mutes each of its targets."""
        sources = index.satisfying(inhibition.source)
        targets = index.satisfying(inhibition.target)
        equal = {
            series: tuple([labels[series].get(name, "") for name in inhibition.equal])
            for series in sources | targets
        }
        # A series that is both source and target can be inhibited only by one that is not. So the
        # spans
        # are keyed by the `equal` labels, and by whether they apply to such a series.
        spans: dict[tuple[tuple[str, ...], bool], list[tuple[Millis, Millis]]] = {}
        for series, start, end in firings:
            if series in sources:
                spans.setdefault((equal[series], False), []).append((start, end))
                if series not in targets:
                    spans.setdefault((equal[series], True), []).append((start, end))
        edges = {key: edges_of(firing) for key, firing in spans.items()}
        for series in targets:
            inhibited = edges.get((equal[series], series in sources))
            if inhibited:
                self.causes.setdefault(series, []).append(("inhibited", inhibited))


class _Index:
    """Finds label sets by matchers, trying the first once for each value, not each set."""

    def __init__(self, labels: Sequence[Labels]) -> None:
        self._labels = labels
        self._having: dict[str, dict[str, list[int]]] = {}

    def satisfying(self, matchers: Matchers) -> set[int]:
        """The numbers of the label sets that pass all the matchers."""
        if not matchers:
            return set(range(len(self._labels)))
        # An exact matcher goes first, since it needs only a look-up.
        first, *others = sorted(matchers, key=lambda matcher: (matcher.negated, matcher.regex))
        if first.name not in self._having:
            having = self._having[first.name] = {}
            for number, labels in enumerate(self._labels):
                having.setdefault(labels.get(first.name, ""), []).append(number)
        having = self._having[first.name]
        rest = tuple(others)
        values = filter(first.accepts, having) if first.regex or first.negated else [first.value]
        numbers = {number for value in values for number in having.get(value, ())}
        return {n for n in numbers if satisfies(self._labels[n], rest)} if rest else numbers

"""History from snapshots. Blocks are loaded as they are asked for, and few are kept."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

from alertscore.core.labels import Labels, label_key
from alertscore.core.promql.selector import Matcher, matchers_in
from alertscore.core.record.snapshots import Case, SampleBlock, Samples, Snapshot
from alertscore.core.rules.rule import Ruler
from alertscore.core.scoring.subjects import NO_LABEL_MAP, SubjectLabelMap
from alertscore.core.times import LATEST, Millis
from alertscore.service.history.local import LocalHistory, names_in

if TYPE_CHECKING:
    from alertscore.service.formats.samples.sample_blocks import Unpacked

_FIRST_WITH_HISTOGRAMS = 3


class SnapshotStore(Protocol):
    """Where snapshots lie: in the store, or in a folder."""

    @property
    def snapshots(self) -> Sequence[Snapshot]: ...

    def blocks(self, snapshot_id: str) -> Sequence[SampleBlock]: ...

    def data(self, snapshot_id: str, digest: str) -> bytes: ...


class SnapshotHistory(LocalHistory):
    def __init__(
        self,
        store: SnapshotStore,
        cases: Sequence[Case] | None = None,
        label_map: SubjectLabelMap = NO_LABEL_MAP,
    ) -> None:
        """Without `cases`, the store says which incidents there were, and `label_map` too."""
        self.label_map = label_map
        self.snapshots = sorted(store.snapshots, key=lambda snapshot: snapshot.start)
        self.cases, self._store, last = cases, store, self.snapshots[-1]
        ruler = Ruler(
            interval=last.interval,
            query_offset=last.query_offset,
            external_labels=last.external_labels,
            relabelings=last.relabelings,
            is_vmalert=last.is_vmalert,
        )
        super().__init__(last.lookback, ruler)
        self._blocks, self._unpacked = lru_cache(32)(store.blocks), lru_cache(8)(self._unpack)
        self._names = lru_cache(1024)(self._read_names)  # each reads every snapshot

    def bounds(self) -> tuple[Millis, Millis]:
        return min(s.earliest for s in self.snapshots), max(s.end for s in self.snapshots)

    def metrics(self, snapshot: Snapshot) -> set[str]:
        return {name for block in self._blocks(snapshot.id) for name in block.metrics}

    def evaluates_histograms(self) -> bool:
        """Whether the local Prometheus reads native histograms from us."""
        return _major(self.evaluator().version()) >= _FIRST_WITH_HISTOGRAMS

    def version_notes(self) -> list[str]:
        """Say so if the snapshots were evaluated by another major version than took them."""
        if not self.has_evaluated:
            return []
        local = self.evaluator().version()
        if any(snapshot.is_vmalert for snapshot in self.snapshots):
            return [
                f"the snapshots come from VictoriaMetrics and were evaluated by Prometheus "
                f"{local}, whose rate() and increase() differ"
            ]
        taken = {snapshot.server_version for snapshot in self.snapshots if snapshot.server_version}
        return [
            f"snapshots from Prometheus {version} were evaluated by Prometheus {local}; 2 counts "
            "a sample at the very start of a range and 3 does not, so put the same one on PATH"
            for version in sorted(taken)
            if _major(version) != _major(local)
        ]

    def select(self, matchers: Sequence[Matcher], start: Millis, end: Millis) -> list[Samples]:
        from alertscore.service.history.raw import whole_series

        matching = self._matching(matchers, start, end)
        return whole_series([block.samples(number) for block, number in matching], start, end)

    def names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        return list(self._names(label, selector, since))

    def _read_names(self, label: str | None, selector: str | None, since: Millis) -> list[str]:
        if label == "__name__" and not selector:
            return sorted(set().union(*(self.metrics(s) for s in self.snapshots if s.end >= since)))
        matching = self._matching(matchers_in(selector) if selector else [], since, LATEST)
        return names_in((block.labels[number] for block, number in matching), label)

    def series(self, selector: str, start: Millis, end: Millis) -> list[Labels]:
        matching = self._matching(matchers_in(selector), start, end)
        return [dict(key) for key in {label_key(block.labels[n]) for block, n in matching}]

    def _matching(
        self, matchers: Sequence[Matcher], start: Millis, end: Millis
    ) -> Iterator[tuple["Unpacked", int]]:
        on_name = [matcher for matcher in matchers if matcher.name == "__name__"]
        is_wanted = lru_cache(None)(lambda name: all(m.accepts(name) for m in on_name))
        for snapshot in (s for s in self.snapshots if s.earliest <= end and start <= s.end):
            for block in self._blocks(snapshot.id):
                if block.start <= end and start <= block.end and any(map(is_wanted, block.metrics)):
                    unpacked = self._unpacked(snapshot.id, block.digest)
                    for number, labels in enumerate(unpacked.labels):
                        if is_wanted(labels["__name__"]) and all(
                            m.accepts(labels.get(m.name, "")) for m in matchers
                        ):
                            yield unpacked, number

    def _unpack(self, snapshot_id: str, digest: str) -> "Unpacked":
        from alertscore.service.formats.samples.sample_blocks import Unpacked

        return Unpacked(self._store.data(snapshot_id, digest), digest)


def _major(version: str | None) -> int:
    number = (version or "").lstrip("v").partition(".")[0]
    return int(number) if number.isdigit() else 0

"""Copying raw samples from the server into the store."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import Matcher, format_selector
from alertscore.core.record.events import Incident
from alertscore.core.record.snapshots import RUN_UP, SampleBlock, Snapshot, digest_of
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.inputs import last_loaded
from alertscore.core.scoring.subjects import Subjects
from alertscore.core.times import HOUR, LATEST, Millis, to_datetime
from alertscore.core.wording import megabytes
from alertscore.service.errors import SourceError, StoreError
from alertscore.service.formats.samples.remote_read import RawQuery
from alertscore.service.formats.samples.sample_blocks import encode
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.history.raw import whole_series
from alertscore.service.progress import Progress
from alertscore.service.scores.scorer import Scorer
from alertscore.service.snapshots.contents import Contents, choose_contents, pieces, reach_of
from alertscore.service.snapshots.due import SnapshotRequest, title_of_range
from alertscore.service.sources.routing import sent_by
from alertscore.service.store import snapshots
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


class SnapshotCapture:
    """Takes snapshots from one server.

    To make room, it may delete those that hold none of `to_keep`.
    """

    def __init__(
        self,
        db: Database,
        server: PrometheusHistory,
        scorer: Scorer,
        to_keep: Sequence[Incident] = (),
    ) -> None:
        self._db = db
        self._server = server
        self._scorer = scorer
        self._to_keep = to_keep
        self._reader = server.raw_reader
        self.stored = StoredSnapshots(db).snapshots
        with db.write() as tx:
            snapshots.sweep(tx, scorer.at)

    @cached_property
    def _rules(self) -> list[Rule]:
        """The rules that the server has loaded, or else those last stored.

        With vmalert, the server that has the samples knows no rules.
        """
        try:
            loaded = self._server.rules()
        except SourceError:
            loaded = []
        return list(map(self._server.ruler().running, loaded or last_loaded(self._scorer.inputs)))

    def take(self, wanted: SnapshotRequest, progress: Progress) -> Snapshot | None:
        """Take one snapshot; None if the server has no samples for it.

        One that overlaps is widened instead, by reading only what it lacks.
        """
        old = next((snapshot for snapshot in self.stored if _can_widen(snapshot, wanted)), None)
        new, contents = self._planned(wanted, old)
        try:
            reads = list(self._reads(new, old, contents))
            new = self._filled(new, reads, set() if old else set(contents.whole), progress)
        except BaseException:
            if old is None:
                with suppress(StoreError), self._db.write() as tx:
                    snapshots.delete(tx, new.id)
            raise
        if not new.size:
            return None
        with self._db.write() as tx:
            snapshots.save(tx, new)
        self.stored = [*self._others(new), new]
        return new

    def _planned(self, wanted: SnapshotRequest, old: Snapshot | None) -> tuple[Snapshot, Contents]:
        """The snapshot to make, before any sample is read, and which series it will hold."""
        server = self._server
        scorer = self._scorer
        ruler = server.ruler()
        lookback = server.lookback()
        base = old or Snapshot(
            id=f"{to_datetime(wanted.start):%Y%m%d}-{secrets.token_hex(3)}",
            title=wanted.title,
            start=wanted.start,
            end=wanted.end,
            taken=scorer.at,
            first_sample=LATEST,
            series=0,
            size=0,
            by_hand=wanted.by_hand,
            subject=wanted.subject,
            lookback=lookback,
            interval=ruler.interval,
            query_offset=ruler.query_offset,
            external_labels=ruler.external_labels,
            relabelings=sent_by(ruler, scorer.inputs.paging, scorer.config).steps,
            is_vmalert=ruler.is_vmalert,
            server_version=server.version(),
        )
        window = Window(min(base.start, wanted.start), max(base.end, wanted.end))
        sampled = Window(max(0, window.start - RUN_UP), window.end)
        metrics = server.names("__name__", None, max(0, min(wanted.rules_from, sampled.start)))
        reach = reach_of(self._rules, metrics, lookback)
        ignored = frozenset(scorer.config.scoring.ignore_labels)
        subjects = Subjects([base.subject], ignored=ignored)
        budget = scorer.config.limits.snapshot_series
        contents = choose_contents(server, metrics, sampled, reach, subjects, budget, self._rules)
        earlier = dict(base.earlier)
        for name in reach:
            earlier[name] = max(0, min(wanted.rules_from - reach[name], earlier.get(name, LATEST)))
        recorded = (
            incident.name
            for incident in scorer.inputs.record.incidents.events
            if base.holds(incident)
        )
        title = title_of_range(window) if old else base.title
        planned = replace(
            base,
            title=title if base.by_hand else next(recorded, base.title),
            start=window.start,
            end=window.end,
            series=max(base.series, contents.series),
            earlier={name: min(start, sampled.start) for name, start in earlier.items()},
            left_out=tuple(sorted({*base.left_out, *contents.left_out})),
            selected=tuple(reading.selector for reading in contents.selected),
        )
        return planned, contents

    def _reads(
        self, new: Snapshot, old: Snapshot | None, contents: Contents
    ) -> Iterator[list[RawQuery]]:
        """The queries that make each block."""
        # A rule's metric may have had series only before the snapshot's own start.
        whole = dict.fromkeys(new.earlier.keys() - contents.left_out, 1) | contents.whole
        for reading, size in contents.selected.items():
            sizes = dict.fromkeys(filter(reading.reads, contents.left_out), max(1, size))
            is_held = old is not None and not old.missing_from(reading)
            for piece in _lacking(new, old if is_held else None, sizes):
                yield [replace(piece, matchers=[*piece.matchers, *reading.others])]
        for piece in _lacking(new, old, whole):
            yield [piece]
        for piece in _lacking(new, old, contents.partial):
            yield [
                replace(piece, matchers=[*piece.matchers, matcher])
                for matcher in contents.about_subject
            ]

    def _filled(
        self, new: Snapshot, reads: list[list[RawQuery]], expected: set[str], progress: Progress
    ) -> Snapshot:
        """Read and store the blocks, and return the snapshot with its real size.

        `expected` are the metrics that the server's index lists for that time.
        """
        size = new.size
        first = new.first_sample
        histograms = set(new.histograms)
        received: set[str] = set()
        for done, queries in enumerate(reads):
            start = queries[0].start
            end = queries[0].end
            samples = [series for query in queries for series in self._reader.read(query)]
            if len(queries) > 1:  # several may give the same series
                samples = whole_series(samples, start, end)
            if samples:
                data = encode(samples)
                size += len(data)
                self._make_room(new, size)
                names = tuple(sorted({series.labels["__name__"] for series in samples}))
                block = SampleBlock(digest_of(data), start, end, len(data), names)
                with self._db.write() as tx:
                    snapshots.save_block(tx, new.id, block, data, self._scorer.at)
                received.update(names)
                histograms |= {each.labels["__name__"] for each in samples if each.histograms}
                first = min(first, *(int(series.times[0]) for series in samples))
            progress((done + 1) / len(reads))
        return replace(
            new,
            size=size,
            first_sample=first,
            histograms=tuple(sorted(histograms)),
            left_out=tuple(sorted({*new.left_out, *self._withheld(expected - received, new)})),
            stale_markers=new.stale_markers and self._reader.gives_stale_markers,
        )

    def _withheld(self, metrics: Collection[str], new: Snapshot) -> Iterator[str]:
        """Yield the metrics that do have samples, although the server sent none.

        Prometheus 2 answers a remote read of native histograms in that way.
        """
        for name in metrics:
            selector = format_selector([Matcher("__name__", name)])
            counting = f"count(count_over_time({selector}[{new.end - new.start}ms]))"
            if self._server.instant(counting, new.end):
                yield name

    def _make_room(self, new: Snapshot, size: int) -> None:
        """Delete snapshots that nothing needs until `new` fits at this size, or raise."""
        limit = self._scorer.config.limits.snapshot_bytes
        while size + sum(snapshot.size for snapshot in self._others(new)) > limit:
            spare = next(filter(self._is_spare, self._others(new)), None)
            if spare is None:
                raise InputError(
                    f"no snapshot of {quoted(new.title)} was taken, since it would exceed the "
                    f"limit of {megabytes(limit)}; raise limits.snapshot_bytes, or make room with "
                    "`alertscore snapshot delete`"
                )
            with self._db.write() as tx:
                snapshots.delete(tx, spare.id)
            self.stored.remove(spare)

    def _others(self, new: Snapshot) -> list[Snapshot]:
        return [snapshot for snapshot in self.stored if snapshot.id != new.id]

    def _is_spare(self, snapshot: Snapshot) -> bool:
        if snapshot.by_hand or not self._to_keep:
            return False
        return not any(snapshot.holds(incident) for incident in self._to_keep)


def _lacking(new: Snapshot, old: Snapshot | None, sizes: dict[str, int]) -> Iterator[RawQuery]:
    """Queries for the samples of these metrics that `new` should have and `old` has not."""
    by_span: dict[tuple[Millis, Millis], dict[str, int]] = {}
    for name, size in sizes.items():
        start = max(0, new.read_from(name))
        if name in new.earlier:
            # To the hour, so that metrics with about the same reach are read together.
            start -= start % HOUR
        spans = [(start, new.end)]
        if old:
            spans = [(start, old.read_from(name) - 1), (old.end + 1, new.end)]
        for span in spans:
            by_span.setdefault(span, {})[name] = size
    for (start, end), metrics in by_span.items():
        yield from pieces(metrics, start, end)


def _can_widen(snapshot: Snapshot, wanted: SnapshotRequest) -> bool:
    overlaps = snapshot.start <= wanted.end and wanted.start <= snapshot.end
    suits = not snapshot.left_out or snapshot.subject == wanted.subject
    return overlaps and suits and snapshot.by_hand == wanted.by_hand

"""Snapshots into a folder that a repository's CI can replay with nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from alertscore.core.errors import InputError
from alertscore.core.promql.reach import readings
from alertscore.core.record.snapshots import SampleBlock, Snapshot, digest_of
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import last_loaded
from alertscore.core.wording import some
from alertscore.service.formats.sample_blocks import Unpacked, encode
from alertscore.service.formats.snapshot_folder import (
    INDEX,
    FolderIndex,
    SnapshotFolder,
    write_index,
    write_samples,
)
from alertscore.service.replay.cases import cases_in
from alertscore.service.scores.scorer import Scorer
from alertscore.service.snapshots.contents import reach_of
from alertscore.service.snapshots.rule_tests import RuleTests
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


@dataclass(frozen=True, slots=True)
class Exported:
    folder: Path
    snapshots: int
    incidents: int
    size: int
    metrics: int
    tests: RuleTests | None = None


def export_snapshots(
    db: Database, scorer: Scorer, folder: Path, only: Sequence[Rule] = ()
) -> Exported:
    """With `only`, just the metrics that those rules read. What the folder alone has, stays."""
    store, inputs = StoredSnapshots(db), scorer.inputs
    if not store.snapshots:
        raise InputError("there are no snapshots; run `alertscore snapshot take --prometheus URL`")
    old = SnapshotFolder(folder).index if (folder / INDEX).exists() else FolderIndex()
    cases = cases_in(scorer, store.snapshots)
    held = [s for s in store.snapshots if s.by_hand or any(s.holds(c.incident) for c in cases)]
    if not held:
        raise InputError(
            "the snapshots hold only suggested incidents; answer `alertscore incident suggest`"
        )
    folder.mkdir(parents=True, exist_ok=True)
    snapshots, blocks = {s.id: s for s in old.snapshots}, dict(old.blocks)
    foreign = [s for s in old.snapshots if s.id not in {own.id for own in store.snapshots}]
    for snapshot in held:
        snapshots[snapshot.id], blocks[snapshot.id] = _write(store, snapshot, folder, only)
    cases += [
        case
        for case in old.cases
        if any(snapshot.holds(case.incident) for snapshot in foreign)
        and not any(snapshot.holds(case.incident) for snapshot in store.snapshots)
    ]
    write_index(
        folder,
        FolderIndex(
            inferred=scorer.infers(),
            cases=sorted(cases, key=lambda case: (case.incident.start, case.incident.id)),
            kinds=scorer.context.kinds | old.kinds,
            answers={rule: dict(own) for rule, own in inputs.answers.items() if rule},
            maintenance=inputs.record.planned,
            loaded=[replace(r, inherits=frozenset(), annotations={}) for r in last_loaded(inputs)]
            or old.loaded,
            snapshots=sorted(snapshots.values(), key=lambda snapshot: snapshot.start),
            blocks=blocks,
        ),
    )
    metrics = {name for own in blocks.values() for block in own for name in block.metrics}
    size = sum(snapshot.size for snapshot in snapshots.values())
    return Exported(folder, len(snapshots), len(cases), size, len(metrics))


def _write(
    store: StoredSnapshots, snapshot: Snapshot, folder: Path, only: Sequence[Rule]
) -> tuple[Snapshot, list[SampleBlock]]:
    stored, written = store.blocks(snapshot.id), list[SampleBlock]()
    names = sorted({name for block in stored for name in block.metrics})
    kept = set(names)
    if only:
        if unknown := [rule.name for rule in only if readings(rule.expr, 0) is None]:
            raise InputError(f"which metrics {some(unknown)} reads cannot be told; export them all")
        kept &= reach_of(only, names, snapshot.lookback).keys()

    def data() -> Iterator[bytes]:
        for block in (block for block in stored if not kept.isdisjoint(block.metrics)):
            packed = store.data(snapshot.id, block.digest)
            if not kept.issuperset(block.metrics):
                whole = Unpacked(packed, block.digest)
                wanted = [n for n, own in enumerate(whole.labels) if own["__name__"] in kept]
                packed = encode(map(whole.samples, wanted))
            metrics = tuple(name for name in block.metrics if name in kept)
            written.append(
                SampleBlock(digest_of(packed), block.start, block.end, len(packed), metrics)
            )
            yield packed

    write_samples(folder, snapshot.id, data())
    cut = replace(
        snapshot,
        size=sum(block.size for block in written),
        earlier={name: start for name, start in snapshot.earlier.items() if name in kept},
        left_out=tuple(sorted({*snapshot.left_out, *(set(names) - kept)})),
    )
    return cut, written

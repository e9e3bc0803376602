"""Exporting snapshots to a folder, which a repository's CI can replay with nothing else."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.promql.reach import readings
from alertscore.core.record.snapshots import SampleBlock, Snapshot, digest_of
from alertscore.core.rules import recording
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import last_loaded
from alertscore.core.times import Millis
from alertscore.core.wording import counted, megabytes, some
from alertscore.service.config import Config
from alertscore.service.formats.blocks import Block, Text
from alertscore.service.formats.rules.rule_files import RuleEntry
from alertscore.service.formats.samples.sample_blocks import Unpacked, encode
from alertscore.service.formats.samples.snapshot_folder import (
    INDEX,
    FolderIndex,
    SnapshotFolder,
    kinds_of,
    write_index,
    write_samples,
)
from alertscore.service.formats.text import Json
from alertscore.service.progress import Progress
from alertscore.service.replay.snapshot_cases import cases_in
from alertscore.service.scores.scorer import Scorer, implied_incidents, stored_scorer
from alertscore.service.snapshots.rule_tests import RuleTests, write_rule_tests
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots


class ExportRequest(Struct, frozen=True):
    folder: Path
    only: Sequence[Rule] = ()  # export just the metrics that these read
    tested: Sequence[RuleEntry] = ()  # write promtool tests for these


class FolderExport(Struct, frozen=True):
    folder: Path
    snapshots: int
    incidents: int
    size: int
    metrics: int
    unconfirmed: int  # snapshots that were left out, since they hold only suggested incidents
    tests: RuleTests | None = None


def export_snapshots(
    request: ExportRequest, db: Database, config: Config, now: Millis, progress: Progress
) -> FolderExport:
    """Export the snapshots to a folder, with promtool tests if those are asked for."""
    exported = _write_folder(db, stored_scorer(db, config, now), request.folder, request.only)
    if not request.tested:
        return exported
    tests = write_rule_tests(request.folder, request.tested, config, now, progress)
    return replace(exported, tests=tests)


def _write_folder(db: Database, scorer: Scorer, folder: Path, only: Sequence[Rule]) -> FolderExport:
    """Write the stored snapshots to a folder, keeping any others that it already holds.

    With `only`, write just the metrics that those rules read, and that a baseline may need: those
    of the loaded rules that answered for an incident, and those that the folder was cut to before.
    """
    store, inputs = StoredSnapshots(db), scorer.inputs
    if not store.snapshots:
        raise InputError("there are no snapshots; run `alertscore snapshot take --prometheus URL`")
    old = SnapshotFolder(folder).index if (folder / INDEX).exists() else FolderIndex()
    cases = cases_in(scorer, store.snapshots)
    to_export = exportable(store.snapshots, scorer)
    if not to_export:
        raise InputError(
            "the snapshots hold only suggested incidents; answer `alertscore incident suggest`, "
            "or run `alertscore snapshot take` for a calm stretch"
        )
    folder.mkdir(parents=True, exist_ok=True)
    snapshots, blocks = {s.id: s for s in old.snapshots}, dict(old.blocks)
    foreign = [s for s in old.snapshots if s.id not in {own.id for own in store.snapshots}]
    loaded = [replace(rule, inherits=frozenset(), annotations={}) for rule in last_loaded(inputs)]
    loaded = loaded or list(old.loaded)
    answers = {rule: dict(own) for rule, own in inputs.answers.items() if rule}
    needed = None
    if only:
        names = {rule.name for rule in only} | {name for c in cases for name in c.answering}
        alerting = [rule for rule in loaded if rule.name in names and not rule.records]
        loaded = [*alerting, *recording.read_by(alerting, loaded)]
        answers = {rule: own for rule, own in answers.items() if rule in names}
        needed = {"up", *_read_by(only, loaded)}  # drills find the targets by `up`
        needed.update(name for snapshot in old.snapshots for name in snapshot.exported or ())
    for snapshot in to_export:
        snapshots[snapshot.id], blocks[snapshot.id] = _write(store, snapshot, folder, needed)
    cases += [
        case
        for case in old.cases
        if any(snapshot.holds(case.incident) for snapshot in foreign)
        and not any(snapshot.holds(case.incident) for snapshot in store.snapshots)
    ]
    write_index(
        folder,
        FolderIndex(
            inferred=scorer.infers(scorer.settings()),
            cases=sorted(cases, key=lambda case: (case.incident.start, case.incident.id)),
            kinds=kinds_of(scorer.inference.context.label_map | old.label_map),
            answers=answers,
            maintenance=inputs.record.planned,
            loaded=loaded,
            snapshots=sorted(snapshots.values(), key=lambda snapshot: snapshot.start),
            blocks=blocks,
        ),
    )
    metrics = {name for own in blocks.values() for block in own for name in block.metrics}
    size = sum(snapshot.size for snapshot in snapshots.values())
    unconfirmed = len(store.snapshots) - len(to_export)
    return FolderExport(folder, len(snapshots), len(cases), size, len(metrics), unconfirmed)


def exportable(snapshots: Sequence[Snapshot], scorer: Scorer) -> list[Snapshot]:
    """The snapshots that were taken by hand, or hold a recorded or implied incident.

    Those of a suggested incident are left out, since the user may yet reject it.
    """
    record = scorer.inputs.record
    incidents = list(compress(record.incidents.events, ~record.incidents_in_maintenance))
    incidents += implied_incidents(scorer.without_retention())
    return [each for each in snapshots if each.by_hand or any(map(each.holds, incidents))]


def _read_by(only: Sequence[Rule], loaded: Sequence[Rule]) -> set[str]:
    """The metrics that these rules read, or their selectors where those name no single one."""
    if unknown := [rule.name for rule in only if readings(rule.expr, 0) is None]:
        raise InputError(f"which metrics {some(unknown)} reads cannot be told; export them all")
    return {
        reading.metric or reading.selector
        for rule in (*only, *loaded)
        for reading in readings(rule.expr, 0) or ()
    }


def _write(
    store: StoredSnapshots, snapshot: Snapshot, folder: Path, needed: set[str] | None
) -> tuple[Snapshot, list[SampleBlock]]:
    stored, written = store.blocks(snapshot.id), list[SampleBlock]()
    exported_metrics = {name for block in stored for name in block.metrics} | set(snapshot.left_out)
    if needed is not None:
        patterns = [each for text in needed if "{" in text for each in readings(text, 0) or ()]
        exported_metrics = {
            name
            for name in exported_metrics
            if name in needed or any(p.reads(name) for p in patterns)
        }

    def data() -> Iterator[bytes]:
        for block in (block for block in stored if not exported_metrics.isdisjoint(block.metrics)):
            packed = store.data(snapshot.id, block.digest)
            if not exported_metrics.issuperset(block.metrics):
                whole = Unpacked(packed, block.digest)
                wanted = [
                    n for n, own in enumerate(whole.labels) if own["__name__"] in exported_metrics
                ]
                packed = encode(map(whole.samples, wanted))
            metrics = tuple(name for name in block.metrics if name in exported_metrics)
            written.append(
                SampleBlock(digest_of(packed), block.start, block.end, len(packed), metrics)
            )
            yield packed

    write_samples(folder, snapshot.id, data())
    cut = replace(
        snapshot,
        size=sum(block.size for block in written),
        earlier={
            name: start for name, start in snapshot.earlier.items() if name in exported_metrics
        },
        left_out=tuple(name for name in snapshot.left_out if name in exported_metrics),
        histograms=tuple(name for name in snapshot.histograms if name in exported_metrics),
        selected=tuple(
            text
            for text in snapshot.selected
            if any(
                reading.reads(name)
                for reading in readings(text, 0) or ()
                for name in exported_metrics
            )
        ),
        exported=None if needed is None else tuple(sorted(needed)),
    )
    return cut, written


def export_json(exported: FolderExport) -> Json:
    """What an export wrote."""
    tests = {"tests": list(map(str, exported.tests.files))} if exported.tests else {}
    return {
        "snapshots": exported.snapshots,
        "incidents": exported.incidents,
        "metrics": exported.metrics,
        "bytes": exported.size,
        "notes": list(_export_notes(exported)),
        **tests,
    }


def export_blocks(exported: FolderExport) -> list[Block]:
    """What an export wrote, and what it left out."""
    wrote = (
        f"Wrote {counted(exported.snapshots, 'snapshot')} of "
        f"{counted(exported.incidents, 'incident')} to {exported.folder}: "
        f"{counted(exported.metrics, 'metric')} in {megabytes(exported.size)}."
    )
    return [Text(line) for line in (wrote, *_export_notes(exported))]


def _export_notes(exported: FolderExport) -> Iterator[str]:
    yield (
        "Label values, the incidents and the loaded rules are included, so look before you "
        "publish it."
    )
    if exported.unconfirmed:
        yield (
            f"Left out {counted(exported.unconfirmed, 'snapshot')} with no recorded incident. To "
            "confirm possible outages, run: alertscore incident suggest"
        )
    if tests := exported.tests:
        yield from (f"No test for {reason}." for reason in tests.skipped)
        yield (
            f"Wrote {counted(len(tests.files), 'test file')}; run them with: "
            f"promtool test rules {exported.folder}/tests/*.test.yml"
            if tests.files
            else "Wrote no test file, since no exported incident has a catch that can be tested."
        )

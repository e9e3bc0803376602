"""Snapshots as a folder: one index that people can read, and a file of samples for each."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.record.answers import Answer
from alertscore.core.record.events import Maintenance
from alertscore.core.record.snapshots import Case, SampleBlock, Snapshot
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.subjects import Slot, SubjectLabelMap
from alertscore.core.scoring.tables import Record
from alertscore.service.formats.file_edits import replacing, write_text
from alertscore.service.formats.text import Document

INDEX = "snapshots.json"
_FORMAT = 2

Kinds = frozenset[tuple[str, Slot]]


class FolderIndex(Struct, frozen=True, kw_only=True):
    """A stored format. Times are milliseconds since 1970."""

    format: int = _FORMAT
    inferred: bool = True  # whether the cases say who answers for them
    cases: Sequence[Case] = ()
    kinds: Kinds = frozenset()  # the label map; see `kinds_of`
    answers: dict[str, dict[str, Answer]] = {}
    maintenance: Sequence[Maintenance] = ()
    loaded: Sequence[Rule] = ()  # at the time of the export
    snapshots: Sequence[Snapshot] = ()
    blocks: dict[str, list[SampleBlock]] = {}  # in the order of their file

    @property
    def label_map(self) -> SubjectLabelMap:
        entries = [(*kind.partition("="), slot) for kind, slot in self.kinds]
        return SubjectLabelMap(
            frozenset((label, slot) for label, equals, _, slot in entries if not equals),
            frozenset(
                (label, tuple(subject.split("-")), slot)
                for label, equals, subject, slot in entries
                if equals
            ),
        )


def kinds_of(label_map: SubjectLabelMap) -> Kinds:
    """A label map as it is stored: one list, in which a look-alike's label is like `host=nas`."""
    return label_map.slots | {
        (f"{label}={'-'.join(subject)}", slot) for label, subject, slot in label_map.lookalikes
    }


class SnapshotFolder:
    def __init__(self, path: Path) -> None:
        if not (path / INDEX).is_file():
            raise InputError(f"{path} has no {INDEX}; write one with `alertscore snapshot export`")
        self._path, text = path, Document.read(path / INDEX).text
        try:
            if msgspec.json.decode(text).get("format", _FORMAT) > _FORMAT:
                raise InputError(f"{path} was written by a newer alertscore; upgrade it")
            self.index = msgspec.json.decode(text, type=FolderIndex)
        except (msgspec.MsgspecError, AttributeError, TypeError, RecursionError) as error:
            raise InputError(f"{path / INDEX} is damaged ({error}); export it again") from None
        self.snapshots = self.index.snapshots

    def blocks(self, snapshot_id: str) -> Sequence[SampleBlock]:
        return self.index.blocks.get(snapshot_id, ())

    def data(self, snapshot_id: str, digest: str) -> bytes:
        listed, path = self.blocks(snapshot_id), _file(self._path, snapshot_id)
        number = [block.digest for block in listed].index(digest)
        try:
            with path.open("rb") as file:
                file.seek(sum(block.size for block in listed[:number]))
                return file.read(listed[number].size)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; commit it, or export again") from None

    def inputs(self) -> ScoringInputs:
        index = self.index
        record = Record((case.incident for case in index.cases), index.maintenance)
        return ScoringInputs(record=record, answers=dict(index.answers))


def write_samples(folder: Path, snapshot_id: str, blocks: Iterable[bytes]) -> None:
    with replacing(_file(folder, snapshot_id)) as draft, draft.open("wb") as file:
        file.writelines(blocks)


def write_index(folder: Path, index: FolderIndex) -> None:
    text = msgspec.json.format(msgspec.json.encode(index, order="deterministic"), indent=1)
    write_text(folder / INDEX, [text.decode(), "\n"])
    # Git would otherwise be free to change what it takes for line endings.
    write_text(folder / ".gitattributes", ["*.samples binary\n"])


def _file(folder: Path, snapshot_id: str) -> Path:
    return folder / (re.sub(r"[^\w-]", "_", snapshot_id) + ".samples")

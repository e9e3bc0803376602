"""Snapshots and their blocks. Blocks are written first, so a listed snapshot is always whole."""

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.record.snapshots import Case, SampleBlock, Snapshot
from alertscore.core.times import DAY, Millis
from alertscore.service.store.database import Database, Transaction, to_json
from alertscore.service.store.schema import blocks, snapshots


class StoredSnapshots:
    def __init__(self, db: Database) -> None:
        self._db = db
        with db.read() as connection:
            self.snapshots = listed(connection)

    def blocks(self, snapshot_id: str) -> list[SampleBlock]:
        """What each block of a snapshot holds, without its bytes."""
        query = sa.select(blocks.c.value).where(blocks.c.snapshot == snapshot_id)
        with self._db.read() as connection:
            texts = connection.execute(query.order_by(blocks.c.digest)).scalars()
            return [msgspec.json.decode(text, type=SampleBlock) for text in texts]

    def data(self, snapshot_id: str, digest: str) -> bytes:
        """The bytes of one block; empty if it is gone."""
        query = sa.select(blocks.c.data).where(
            blocks.c.snapshot == snapshot_id, blocks.c.digest == digest
        )
        with self._db.read() as connection:
            return bytes(connection.execute(query).scalar() or b"")


def usage(db: Database) -> tuple[int, int]:
    """The number of snapshots, and their size in bytes."""
    with db.read() as connection:
        query = sa.select(sa.func.count(), sa.func.sum(snapshots.c.size))
        count, size = connection.execute(query).one()
    return count, int(size or 0)


def save_block(
    tx: Transaction, snapshot_id: str, block: SampleBlock, data: bytes, now: Millis
) -> None:
    """Store one block of a snapshot's samples."""
    row = {"snapshot": snapshot_id, "digest": block.digest, "written": now}
    tx.upsert(blocks, [row | {"value": to_json(block), "data": data}])


def save(tx: Transaction, snapshot: Snapshot) -> None:
    """List a snapshot whose blocks have been stored."""
    tx.upsert(snapshots, [{"id": snapshot.id, "size": snapshot.size, "value": to_json(snapshot)}])


def delete(tx: Transaction, snapshot_id: str) -> None:
    """Remove a snapshot and its blocks."""
    tx.connection.execute(sa.delete(snapshots).where(snapshots.c.id == snapshot_id))
    tx.connection.execute(sa.delete(blocks).where(blocks.c.snapshot == snapshot_id))


def sweep(tx: Transaction, now: Millis) -> None:
    """Remove the blocks of a snapshot whose taking was cut off."""
    unlisted = blocks.c.snapshot.not_in(sa.select(snapshots.c.id))
    tx.connection.execute(sa.delete(blocks).where(unlisted, blocks.c.written < now - DAY))


def listed(connection: sa.Connection) -> list[Snapshot]:
    """Every snapshot, oldest first."""
    texts = connection.execute(sa.select(snapshots.c.value)).scalars()
    stored = (msgspec.json.decode(text, type=Snapshot) for text in texts)
    return sorted(stored, key=lambda snapshot: (snapshot.start, snapshot.id))


def restore(tx: Transaction, snapshot: Snapshot) -> None:
    """List a snapshot from an export, unless the store has widened it since."""
    size_query = sa.select(snapshots.c.size).where(snapshots.c.id == snapshot.id)
    listed_size = tx.connection.execute(size_query).scalar() or 0
    bytes_query = sa.select(sa.func.sum(sa.func.length(blocks.c.data))).where(
        blocks.c.snapshot == snapshot.id
    )
    stored_bytes = tx.connection.execute(bytes_query).scalar() or 0
    if stored_bytes < snapshot.size:
        raise InputError(f"the snapshot {quoted(snapshot.id)} lacks some blocks; export it again")
    if listed_size < snapshot.size:
        save(tx, snapshot)


def save_cases(tx: Transaction, snapshot_id: str, cases: tuple[Case, ...]) -> None:
    """Replace a snapshot's cases, if it still exists."""
    query = sa.select(snapshots.c.value).where(snapshots.c.id == snapshot_id)
    for text in tx.connection.execute(query).scalars().all():
        save(tx, replace(msgspec.json.decode(text, type=Snapshot), cases=cases))

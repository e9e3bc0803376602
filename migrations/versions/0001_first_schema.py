"""Events, sightings, rules, runs and the sources' places."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def upgrade() -> None:
    counters = op.create_table("counters", *_required(sa.BigInteger, "revision", "generation"))
    op.bulk_insert(counters, [{"revision": 0, "generation": 0}])

    op.create_table(
        "events",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "key", "type", "labels", "title", "rules", "source", "corrected"),
        *_optional(sa.Text, "rule", "verdict", "link", "merged_into"),
        *_required(sa.BigInteger, "start", "verdict_revision", "revision"),
        *_optional(sa.BigInteger, "end"),
        *_required(sa.Boolean, "end_assumed", "dismissed", "deleted"),
    )
    rekeyed = sa.text("key != id")
    op.create_index(
        "events_by_key", "events", ["key"], sqlite_where=rekeyed, postgresql_where=rekeyed
    )
    op.create_index("events_by_revision", "events", ["revision"])
    op.create_index("events_by_start", "events", ["type", "start"])

    op.create_table(
        "sightings",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        *_required(sa.Text, "series", "rule", "labels", "alert_id"),
        *_optional(sa.Text, "link"),
        *_required(sa.BigInteger, "start", "seen", "expires", "until"),
        *_optional(sa.BigInteger, "end"),
        *_required(sa.Boolean, "live", "interrupted"),
    )
    op.create_index("sightings_by_series", "sightings", ["series", "until"])
    op.create_index("sightings_by_source", "sightings", ["source", "live", "until"])

    op.create_table(
        "rules",
        sa.Column("name", sa.Text, primary_key=True),
        *_optional(sa.Text, "known"),
        *_required(sa.BigInteger, "revision"),
    )

    op.create_table(
        "notes", sa.Column("name", sa.Text, primary_key=True), *_required(sa.Text, "value")
    )

    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "kind", "status", "request"),
        *_optional(sa.Text, "result", "error"),
        *_required(sa.BigInteger, "created"),
        *_required(sa.Float, "progress"),
    )
    op.create_index("runs_by_status", "runs", ["status"])

"""The tables. Times are milliseconds since 1970; labels and lists are JSON text."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

HEAD = "0002"  # the newest migration; lets start-up skip importing Alembic

metadata = MetaData()

# One row. Each write takes the next `revision`, so readers can ask what changed. `generation`
# rises when that is not enough, and they must read everything again.
counters = Table(
    "counters",
    metadata,
    Column("revision", BigInteger, nullable=False),
    Column("generation", BigInteger, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("end", BigInteger),
    Column("labels", Text, nullable=False),
    Column("rule", Text),
    Column("verdict", Text),
    Column("verdict_revision", BigInteger, nullable=False),
    Column("title", Text, nullable=False),
    Column("notes", Text, nullable=False, server_default=""),
    Column("rules", Text, nullable=False),
    Column("every", BigInteger),
    Column("timezone", Text),
    Column("source", Text, nullable=False),
    Column("link", Text),
    Column("end_assumed", Boolean, nullable=False),
    Column("dismissed", Boolean, nullable=False),
    Column("merged_into", Text),
    Column("corrected", Text, nullable=False),
    Column("deleted", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index(
        "events_by_key", "key", sqlite_where=text("key != id"), postgresql_where=text("key != id")
    ),
    Index("events_by_revision", "revision"),
    Index("events_by_start", "type", "start"),
)

sightings = Table(
    "sightings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("series", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Column("labels", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("end", BigInteger),
    Column("seen", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("live", Boolean, nullable=False),
    Column("interrupted", Boolean, nullable=False),
    Column("link", Text),
    Column("until", BigInteger, nullable=False),
    Column("alert_id", Text, nullable=False),
    Index("sightings_by_series", "series", "until"),
    Index("sightings_by_source", "source", "live", "until"),
)

# Every rule name in use. `known` is a KnownRule, for those that Prometheus has had loaded.
rules = Table(
    "rules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("known", Text),
    Column("revision", BigInteger, nullable=False),
)

# The user's word on inferences. `rule` is empty for one about the whole store.
answers = Table(
    "answers",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("about", Text, primary_key=True),
    Column("yes", Boolean),
    Column("at", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# What the metrics showed about a rule or an incident, by its name or id.
evidence = Table(
    "evidence",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# Small values by name, such as how far a source has been read.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("result", Text),
    Column("error", Text),
    Column("summary", Text),
    Column("created", BigInteger, nullable=False),
    Column("progress", Float, nullable=False),
    Index("runs_by_status", "status"),
)

# `value` is a Snapshot, or a SampleBlock.
snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("value", Text, nullable=False),
)

blocks = Table(
    "blocks",
    metadata,
    Column("snapshot", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("written", BigInteger, nullable=False),
    Column("value", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

"""Connections and transactions, the same on SQLite and PostgreSQL."""

import re
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from alertscore.core.errors import InputError
from alertscore.service.errors import StoreError
from alertscore.service.store import schema

LOCK_TIMEOUT = 4  # seconds; under the 5 that PagerDuty waits for a reply
_MIGRATION_LOCK = 0x616C6572_0001
_ROWS_PER_STATEMENT = (64, 8, 1)
_BATCH = 5_000  # well under either database's limit on parameters

_ENCODER = msgspec.json.Encoder(order="deterministic")

T = TypeVar("T")


class _JsonList(sa.TypeDecorator[list[str]]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: list[str] | None, dialect: sa.Dialect) -> str:
        return to_json(value)


class _Elements(FunctionElement[str]):
    """The texts in a JSON list, as a subquery."""

    inherit_cache = True


@compiles(_Elements)
def _elements_in_sql(element: _Elements, compiler: SQLCompiler, **options: Any) -> str:
    texts = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"(SELECT value FROM json_each({texts}))"
    return f"(SELECT json_array_elements_text(CAST({texts} AS json)))"


def is_among(column: sa.ColumnElement[str], parameter: str) -> sa.ColumnElement[bool]:
    """The condition that a column holds one of the texts that a parameter lists.

    They go as one JSON value, since binding hundreds one by one takes as long as looking them up.
    """
    return column.bool_op("IN")(_Elements(sa.bindparam(parameter, type_=_JsonList)))


class Transaction:
    """A write transaction. There is one at a time, so what it reads cannot change meanwhile."""

    def __init__(self, connection: sa.Connection, max_rules: int) -> None:
        self.connection = connection
        self.max_rules = max_rules
        self.wrote = False
        self.before_upsert: Callable[[sa.Table, Sequence[dict[str, Any]]], None] | None = None

    @cached_property
    def revision(self) -> int:
        """This write's revision, taken from the counter when it is first needed."""
        self.wrote = True
        return int(self.connection.execute(_NEXT_REVISION).scalar_one())

    def announce(self) -> int:
        """Make readers look again, after a write to a table that has no revisions."""
        return self.revision

    def next_generation(self) -> None:
        """Make readers read everything again, after a change that revisions cannot show."""
        counter = schema.counters.c.generation
        self.connection.execute(sa.update(schema.counters).values(generation=counter + 1))

    def upsert(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        """Insert rows, or replace those with the same key. Many go in one statement.

        The driver gives up the GIL for each statement, and beside a busy job getting it back
        takes far longer than storing a row.
        """
        if self.before_upsert:
            self.before_upsert(table, rows)
        values = itemgetter(*table.columns.keys())
        done = 0
        for size in _ROWS_PER_STATEMENT:
            # As many statements of this size as fit; the rest is left to the smaller sizes.
            starts = range(done, len(rows) - size + 1, size)
            for batch in batches(starts):
                self.wrote = True
                flat = [tuple(chain.from_iterable(map(values, rows[n : n + size]))) for n in batch]
                self.connection.exec_driver_sql(
                    _upsert(self.connection.dialect.name, table, size), flat
                )
            done += len(starts) * size


class Database:
    """The store's connections. Use `open`, which also migrates the schema."""

    def __init__(self, url: str, max_rules: int = 5_000) -> None:
        self.max_rules = max_rules
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.write_error: str | None = None  # why the last write failed, until one succeeds
        self._writer = threading.Lock()
        try:
            self.engine = _sqlite(self.url) if self.is_sqlite else _postgresql(self.url)
        except ImportError:
            raise InputError('PostgreSQL needs the extra: pip install ".[postgres]"') from None
        # SQLite journals a statement of many rows in a temporary file, which slows ingest by a
        # tenth. Readers keep those files, since an export sorts the whole store in one.
        self._write_engine = _sqlite(self.url, "MEMORY") if self.is_sqlite else self.engine

    @classmethod
    def open(cls, url: str, max_rules: int = 5_000) -> Self:
        """Connect, and bring the schema up to date."""
        database = cls(url, max_rules)
        try:
            database._migrate()
        except BaseException:
            database.close()
            raise
        return database

    @property
    def name(self) -> str:
        """What messages call the database. It holds no password."""
        if self.is_sqlite:
            return self.url.database or "memory"
        return self.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        """Close all connections."""
        self.engine.dispose()
        self._write_engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection whose failures are raised as StoreError."""
        return self._connected(self.engine)

    @contextmanager
    def _connected(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        try:
            with engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = str(error.orig) if isinstance(error, DBAPIError) else type(error).__name__
            first_line, _, _ = cause.partition("\n")
            raise StoreError(f"database {self.name}: {first_line}") from None

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that stores all or nothing, and is on disk once the block ends."""
        try:
            # Queueing here is fair and prompt, where SQLite's own waiting sleeps and retries.
            if not self._writer.acquire(timeout=LOCK_TIMEOUT):
                raise StoreError(f"database {self.name}: busy with other writes")
            try:
                with self._connected(self._write_engine) as connection:
                    lock = (
                        "BEGIN IMMEDIATE" if self.is_sqlite else "SELECT 1 FROM counters FOR UPDATE"
                    )
                    connection.exec_driver_sql(lock)
                    transaction = Transaction(connection, self.max_rules)
                    yield transaction
                    connection.commit()
            finally:
                self._writer.release()
        except StoreError as error:
            self.write_error = str(error)
            raise
        if transaction.wrote:
            self.write_error = None

    def _migrate(self) -> None:
        with self.read() as connection:
            version = self._version(connection)
            if version != schema.HEAD:
                self._upgrade(connection, version)
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def _upgrade(self, connection: sa.Connection, version: str | None) -> None:
        # Imported here, since Alembic is slow to load and seldom needed.
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "alertscore.migrations:")
        versions = {step.revision for step in ScriptDirectory.from_config(config).walk_revisions()}
        if version is not None and version not in versions:
            raise InputError(
                f"database {self.name} was written by a newer alertscore "
                f"(schema {version}) and was left untouched; upgrade alertscore"
            )
        # A second process waits here, and then has nothing to do: Alembic reads the version again.
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        command.upgrade(config, "head")
        connection.commit()

    @staticmethod
    def _version(connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def parse_url(text: str) -> sa.URL:
    """Read the setting `db`: a file's name, or a SQLite or PostgreSQL URL."""
    # A mistyped URL must not be taken for a file's name, since it may hold a password.
    is_url = "://" in text or re.search(r"^(postgres|sqlite)[\w+]*:|:.*@", text, re.IGNORECASE)
    try:
        url = sa.make_url(text) if is_url else sa.URL.create("sqlite", database=text)
    except (ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.host:
        raise InputError("db must be like sqlite:///alertscore.db or postgresql://user@host/name")
    if url.database in (None, "", ":memory:"):
        raise InputError("db must name a file, such as sqlite:///alertscore.db")
    return url.set(drivername="sqlite")


def exists(text: str) -> bool:
    """Whether the database exists. False only for a SQLite file that opening would create."""
    url = parse_url(text)
    return url.get_backend_name() != "sqlite" or Path(str(url.database)).exists()


def no_database(text: str) -> str:
    """Say that a SQLite file does not exist, as happens when `--db` is mistyped."""
    return f"there is no database at {parse_url(text).database}"


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Cut items into lists that are short enough for one statement's parameters."""
    listed = list(items)
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


def to_json(value: object) -> str:
    """Encode a value as JSON with sorted keys, so that equal label sets are equal text."""
    return _ENCODER.encode(value).decode()


def _sqlite(url: sa.URL, temp_store: str = "DEFAULT") -> sa.Engine:
    # The driver's own transaction handling is off: `write` says when one begins.
    arguments = {"timeout": LOCK_TIMEOUT, "isolation_level": None}
    engine = sa.create_engine(
        url,
        connect_args=arguments,
        pool_size=3,
        max_overflow=50,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def make_durable(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        # Ids are hashes, so a batch touches pages all over its indexes; copy those back less often.
        connection.execute("PRAGMA wal_autocheckpoint = 8000")
        connection.execute("PRAGMA cache_size = -8000")
        connection.execute(f"PRAGMA temp_store = {temp_store}")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    options = f"-c lock_timeout={LOCK_TIMEOUT}s {url.query.get('options', '')}"
    arguments = {"connect_timeout": LOCK_TIMEOUT, "options": options, "tcp_user_timeout": 15_000}
    return sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, hide_parameters=True)


@cache
def _upsert(dialect: str, table: sa.Table, rows: int) -> str:
    """The SQL that inserts or replaces so many rows."""
    names = [f'"{column.name}"' for column in table.columns]
    keys = [f'"{column.name}"' for column in table.primary_key]
    row = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(names))
    changes = ", ".join(f"{name} = excluded.{name}" for name in names if name not in keys)
    return (
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {', '.join([f'({row})'] * rows)} "
        f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}"
    )


_NEXT_REVISION = (
    sa.update(schema.counters)
    .values(revision=schema.counters.c.revision + 1)
    .returning(schema.counters.c.revision)
)

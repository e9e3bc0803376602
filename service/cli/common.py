"""Options and helpers that the commands share."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from alertscore.core.errors import InputError
from alertscore.service.formats.blocks import Block, plain, print_terminal, to_markdown

if TYPE_CHECKING:
    from alertscore.service.config import Config
    from alertscore.service.scores.scorer import Scorer
    from alertscore.service.store.database import Database


class Format(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def text_option(
    metavar: str, text: str, *names: str, callback: Callable[..., Any] | None = None
) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False, callback=callback)


ConfigFile = Annotated[
    Path | None,
    Option(
        "--config",
        envvar="ALERTSCORE_CONFIG",
        metavar="FILE",
        help="The configuration file. Defaults to ./alertscore.yml, if it exists.",
    ),
]
Db = Annotated[
    str | None, text_option("URL", "The database to use. Defaults to sqlite:///alertscore.db.")
]
Formatted = Annotated[Format, Option("--format", help="How to print the result.")]
Timezone = Annotated[
    str | None, text_option("ZONE", "The time zone of times that do not name one.")
]
DateOrderOption = Annotated[
    str | None, text_option("dmy|mdy", "How to read a date such as 03/04/2026.")
]
Inferring = Annotated[
    bool | None,
    Option(
        "--infer/--no-infer",
        help="Infer which rule should catch which incident. On by default for five or more "
        "rules, for advise and --no-regressions, and once rules have been read from a server.",
        show_default=False,
    ),
]
PrometheusUrl = Annotated[
    str | None, text_option("URL", "The URL of Prometheus, or of a server with the same query API.")
]


GrafanaUrl = Annotated[
    str | None,
    text_option(
        "URL", "The URL of a Grafana to read rules from. Also set ALERTSCORE_GRAFANA__TOKEN."
    ),
]
AlertmanagerPlace = Annotated[
    str | None,
    text_option(
        "FILE|URL",
        "Alertmanager's configuration file or URL, used to work out which messages it sends.",
    ),
]
OldAlertmanager = Annotated[
    str | None,
    text_option(
        "FILE|URL", "Another Alertmanager configuration to compare the message counts with."
    ),
]


def write_page(path: Path, kind: str, result: dict[str, Any]) -> None:
    """Write a result as a self-contained page."""
    from alertscore.service.formats.file_edits import write_text
    from alertscore.service.web.rendering import standalone_page

    write_text(path, [standalone_page(kind, result)])


def warn(text: str, kind: str = "warning") -> None:
    for line in text.split("\n"):
        print(f"{kind}: {plain(line)}", file=sys.stderr)


T = TypeVar("T")


def show(
    result: T, as_json: Callable[[T], object], blocks: Callable[[T], Sequence[Block]], form: Format
) -> None:
    """Print a result. A reader such as `head` may stop early, which changes no exit status."""
    try:
        if form == Format.json:
            from alertscore.service.formats.json_stream import json_chunks

            sys.stdout.writelines(c.decode() for c in json_chunks(as_json(result), indented=True))
            print()
        elif form == Format.markdown:
            print(to_markdown(blocks(result)))
        else:
            print_terminal(blocks(result))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what is still buffered


def config_file(given: Path | None) -> Path | None:
    usual = Path("alertscore.yml")
    return given or (usual if usual.exists() else None)


def load(path: Path | None, **flags: Any) -> "Config":
    from alertscore.service.config_sources import load_config

    return load_config(config_file(path), **flags)


def read_time(config: "Config", flag: str, text: str | None, now: int) -> int | None:
    try:
        return None if text is None else config.times(now).read(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def read_range(
    config: "Config", start: str | None, end: str | None, now: int
) -> tuple[int | None, int | None]:
    """Read `--start` and `--end`. An end such as `10:30` or `+5h` counts from the start."""
    first = read_time(config, "--start", start, now)
    if start is None or first is None or end is None:
        return first, read_time(config, "--end", end, now)
    try:
        return first, config.times(now).read_end(end, start, first)
    except InputError as error:
        raise InputError(f"--end: {error}") from None


def open_store(config: "Config", create: bool = True) -> "Database":
    from alertscore.service.store.database import Database, exists, no_database, parse_url

    if not create and not exists(config.db):
        raise InputError(f"{no_database(config.db)}; check --db")
    if not exists(config.db):
        warn(f"starting a new database at {parse_url(config.db).database}", "note")
    return Database.open(config.db, config.limits.rules)


def read_scorer(config: "Config", now: int) -> "Scorer":
    """A scorer of all in the database. A missing one is not created, and counts as empty."""
    from alertscore.core.scoring.inputs import ScoringInputs
    from alertscore.service.scores.scorer import Scorer, stored_scorer
    from alertscore.service.store import sightings
    from alertscore.service.store.database import exists, no_database

    if not exists(config.db):
        warn(f"{no_database(config.db)}, so nothing is recorded yet; --db names another")
        return Scorer(config, ScoringInputs(), now)
    with open_store(config) as db:
        sightings.expire(db, now)
        return stored_scorer(db, config, now)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=1)
        yield lambda share: progress.update(task, completed=share)


def warn_unread(_: str, text: str) -> None:
    warn(text)


def offer_undo(number: int | None) -> None:
    """Say how to take back the edit that a command has made, if it made one."""
    if number is not None:
        warn(f"`alertscore incident --undo {number}` undoes this", "note")

"""Changing a user's file: the diff that shows it, and a write that is whole or nothing."""

import difflib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from alertscore.core.errors import InputError
from alertscore.service.formats.text import Document

_CONTEXT_LINES = 3
_HEADER_LINES = 3  # the two files' names, and the first hunk's place
_KINDS_OF_RULES = ("PrometheusRule", "VMRule")
_SECRET = re.compile(
    r"""(passw\w*|secret|token|key|credentials|(?<!runbook_)(?<!dashboard_)url)\\?["']?\s*:""",
    re.IGNORECASE,
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that then takes the file's place. Links and the mode stay."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".alertscore-", dir=target.parent) as folder:
            yield (draft := Path(folder, "draft"))
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_text(path: Path, parts: Iterable[str]) -> None:
    """Write a text file, which appears whole or not at all."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(parts)


def write_back(*edits: tuple[Document, str]) -> None:
    """Write all of these files, or none. None is written if any has changed since it was read."""
    contents = {}
    for document, text in edits:
        path = Path(document.name)
        if Document.read(path).text != document.text:
            raise InputError(f"{document.name} changed in the meantime; run the command again")
        contents[path] = text.encode(json.detect_encoding(path.read_bytes()))
    overwrite_all(contents)


def overwrite_all(contents: Mapping[Path, bytes]) -> None:
    """Give the user's own files new contents: all of them, or none.

    They are written in place, so each keeps its owner, mode and links, and a container that has one
    mounted sees the change.
    """
    with ExitStack() as stack:
        files = {path: stack.enter_context(_open_for_writing(path)) for path in contents}
        originals = {path: file.read() for path, file in files.items()}
        touched = []
        try:
            for path, file in files.items():
                touched.append(path)
                _fill(file, contents[path])
        except BaseException as error:
            for path in touched:
                _fill(files[path], originals[path])
            if isinstance(error, OSError):
                raise InputError(f"{touched[-1]}: {error.strerror}; no file was changed") from None
            raise


def _open_for_writing(path: Path) -> BinaryIO:
    try:
        # Root can open any file, but must respect another owner's read-only mode.
        status = path.stat()
        if not status.st_mode & stat.S_IWUSR and status.st_uid != 0:
            raise InputError(f"{path} is read-only, so no file was changed")
        return path.open("r+b", buffering=0)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; no file was changed") from None


def _fill(file: BinaryIO, content: bytes) -> None:
    file.seek(0)
    while file.tell() < len(content):
        file.write(content[file.tell() :])
    file.truncate()
    os.fsync(file.fileno())


def diff(document: Document, text: str) -> str:
    """A unified diff. Only a file that holds nothing but rules gets lines of context."""
    old, new = document.text.splitlines(keepends=True), text.splitlines(keepends=True)
    is_plain = all(map(_is_only_rules, document.yaml_values()))
    context = _CONTEXT_LINES if is_plain else 0
    if not is_plain:  # or a last line would be shown only because it gained its end
        old, new = ([line.removesuffix("\n") + "\n" for line in lines] for lines in (old, new))
    lines = list(difflib.unified_diff(old, new, document.name, document.name, n=context))
    if not is_plain and any(line.startswith("-") and _SECRET.search(line) for line in lines[2:]):
        return f"# {document.name}: the change is not shown, since its line may hold a secret\n"
    return "".join(
        line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
        for line in (*lines[:2], *_narrowed(lines[2:]))
    )


def _narrowed(hunks: Sequence[str]) -> Iterator[str]:
    """The lines of a diff, with those that it removes and adds again shown as unchanged.

    In a long file, difflib does not match lines as common as `labels:` between two changes.
    """
    for is_changed, group in groupby(hunks, key=lambda line: line[0] in "-+"):
        lines = list(group)
        old, new = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
        if is_changed:
            lines = list(difflib.unified_diff(old, new, n=len(lines)))[_HEADER_LINES:]
        yield from lines


def _is_only_rules(value: object) -> bool:
    if not isinstance(value, dict):
        return value is None
    return value.keys() <= {"groups", "apiVersion", "namespace"} or (
        value.get("kind") in _KINDS_OF_RULES
    )

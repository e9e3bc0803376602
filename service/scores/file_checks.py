"""The checks of typed events, applied to whole files before they are imported."""

from collections.abc import Sequence
from dataclasses import dataclass

from alertscore.core.errors import quoted
from alertscore.core.wording import counted
from alertscore.service.formats.event_files import EventFile
from alertscore.service.formats.reports import AlertReport, EventReport, new_event
from alertscore.service.scores.entry_checks import EntryChecks
from alertscore.service.scores.scorer import Scorer

_MOST_REMARKS = 8


@dataclass(frozen=True, slots=True)
class FileDoubts:
    rows: list[tuple[EventReport, list[str]]]  # the doubtful events, each with the reasons
    remarks: list[str]  # each kind of doubt once


def check_files(files: Sequence[EventFile], scorer: Scorer) -> FileDoubts:
    """What is doubtful about the files' incidents and maintenance, given what is on record."""
    rules: set[str] = set()
    reports = []
    for entry in (entry for file in files for entry in file.entries()):
        if isinstance(entry, AlertReport):
            rules.add(entry.rule)
        elif isinstance(entry, EventReport):
            reports.append(entry)
    checks = EntryChecks(scorer, rules)
    rows: list[tuple[EventReport, list[str]]] = []
    by_kind: dict[str, list[tuple[str, str]]] = {}
    for report in reports:
        event = new_event(report, "import")
        doubts = checks.doubts(event)
        if doubts:
            rows.append((report, [doubt.text for doubt in doubts]))
        for doubt in doubts:
            by_kind.setdefault(doubt.kind, []).append((event.title or "Untitled", doubt.text))
    remarks = []
    for (title, text), *others in list(by_kind.values())[:_MOST_REMARKS]:
        alike = f", and {counted(len(others), 'other')}" if others else ""
        remarks.append(f"{quoted(title)}{alike}: {text}")
    if len(by_kind) > _MOST_REMARKS:
        remarks.append(f"there are {len(by_kind) - _MOST_REMARKS} more such doubts")
    return FileDoubts(rows, remarks)

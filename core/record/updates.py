"""Applying reports to events: repeats of one report, and several reports of one outage."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from alertscore.core.errors import InputError, quoted
from alertscore.core.labels import Labels, comparable, joined, names_subject
from alertscore.core.record.events import Event, Incident, identity
from alertscore.core.times import LATEST, Millis

Reported = tuple[Event, set[str]]  # and the fields that its sender gave

Changes = dict[str, Any]


def key_of(kind: str, rule: str | None, title: str, labels: Labels, start: Millis) -> str:
    """The key by which another report of the same event is recognised."""
    return identity(kind, rule or title, labels, start)


def fold(
    reports: Iterable[Reported],
    known: Mapping[str, Event],
    aliases: Mapping[str, str],
    keep_edits: bool = False,
) -> tuple[list[str], dict[str, Event]]:
    """Apply reports in order. Returns each report's id, and the events as the reports leave them.

    The result is the same however the reports are batched. `known` holds the events so far by id.
    `aliases` gives the id that a key stands for. With `keep_edits`, no report undoes a correction
    or a deletion, or clears a verdict.
    """
    ids = []
    after: dict[str, Event] = {}
    aliases = dict(aliases)
    for event, given in reports:
        has_own_id = event.id != event.key and event.type != "alert"
        event_id = event.id if has_own_id else aliases.get(event.key, event.id)
        old = after.get(event_id) or known.get(event_id)
        if old is None and has_own_id and aliases.get(event.key) == event.key:
            # It came before without an id, and now takes this one.
            without_id = after.get(event.key) or known[event.key]
            after[without_id.id] = replace(without_id, deleted=True, merged_into=event_id)
            old = replace(without_id, id=event_id)
        if old is None or (old.deleted and not keep_edits):
            event = replace(event, id=event_id)
        elif old.type != event.type:
            raise InputError(f"the id {quoted(event_id)} is taken by an event of type {old.type}")
        elif old.deleted:
            event = old
        else:
            event = updated(old, event, given, keep_edits)
        if old is not None and old.key != event.key and aliases.get(old.key) == event_id:
            del aliases[old.key]
        if not event.deleted:
            aliases[event.key] = event_id
        after[event_id] = event
        ids.append(event_id)
    return ids, after


def updated(old: Event, new: Event, given: set[str], keep_edits: bool) -> Event:
    """The stored event after a new report of it, whose sender gave the fields in `given`."""
    if "notes" in given and not (keep_edits and "notes" in old.corrected):
        old = replace(old, notes=new.notes)
    if new.type == "alert":
        if "verdict" in given and (new.verdict or not keep_edits):
            old = replace(old, verdict=new.verdict)
        if new.end is None or (old.end is not None and not old.end_assumed and old.end >= new.end):
            return old
        return from_source(old, end=new.end, end_assumed=new.end_assumed, source=new.source)
    names = given & {"start", "labels", "title", "rules", "link", "dismissed", "merged_into"}
    if "every" in given:
        names |= {"every", "timezone"}
    has_own_id = new.id != new.key
    if keep_edits or (not has_own_id and old.key != new.key):
        names -= set(old.corrected)  # a repeat of the report that has since been corrected
    event = replace(old, **{name: getattr(new, name) for name in names})
    keeps_corrected_end = "end" in old.corrected and (keep_edits or not has_own_id)
    # A report without an end may be a late one, so it never takes an end away.
    if new.end is not None and not keeps_corrected_end:
        event = replace(event, end=new.end, end_assumed=new.end_assumed)
    if event.end is not None and event.end < event.start:
        event = replace(event, end=None)
    return rekeyed(old, event)


def rekeyed(old: Event, new: Event) -> Event:
    """The changed event with its key worked out again. A monitor's own key is left as it is."""
    is_derived = old.key == key_of(old.type, old.rule, old.title, old.labels, old.start)
    if not is_derived and old.type != "alert":
        return new
    return replace(new, key=key_of(new.type, new.rule, new.title, new.labels, new.start))


def from_source(event: Event, **changes: Any) -> Event:
    """Apply a source's changes to an event, except to fields that the user has corrected."""
    for name in event.corrected:
        changes.pop(name, None)
    if "end" in event.corrected:
        changes.pop("end_assumed", None)
    result = replace(event, **changes)
    if result.end is not None and result.end < result.start:
        if "end" in event.corrected:
            return replace(result, start=result.end)
        return replace(result, end=result.start)
    return result


def merged(incident: Incident, others: Sequence[Incident]) -> Incident:
    """Merge several reports of one outage into an incident with all their time and labels."""
    parts = [incident, *others]
    ends = [part.end for part in parts if part.end is not None]
    end = max(ends) if len(ends) == len(parts) else None
    return replace(
        incident,
        start=min(part.start for part in parts),
        end=end,
        lasted_until=max(ends) if ends and end is None else 0,
        open_since=max((part.start for part in parts if part.end is None), default=0),
        end_assumed=end is not None and any(part.end_assumed and part.end == end for part in parts),
        labels=_merged_labels([part.labels for part in parts]),
        rules=tuple(dict.fromkeys(rule for part in parts for rule in part.rules)),
        merged_ids=tuple(other.id for other in others),
    )


def _merged_labels(label_sets: Sequence[Labels]) -> Labels:
    """Merge label sets, listing every value. If one names no subject, the result has none."""
    labels = {name: value for part in label_sets for name, value in part.items()}
    for name, value in comparable(labels).items():
        if any(comparable(part).get(name, value) != value for part in label_sets):
            labels[name] = joined(comparable(part)[name] for part in label_sets if name in part)
    if all(any(map(names_subject, part)) for part in label_sets):
        return labels
    return {name: value for name, value in labels.items() if not names_subject(name)}


def changes_by_report(reports: Sequence[Event], changes: Mapping[str, Any]) -> list[Changes]:
    """Split an edit of a merged incident into the least change to each of its reports.

    So the reports keep what the edit did not touch, and keep the edit when they are split again.
    The first report stands for the whole, and takes the changes to all other fields.
    """
    edits = _spans(reports, changes)
    for report, edit in zip(reports, edits, strict=True):
        if "labels" in changes:
            edit["labels"] = _edited_labels(report, reports, changes["labels"])
        if "rules" in changes:
            named = {rule for other in reports for rule in other.rules}
            edit["rules"] = tuple(
                rule for rule in changes["rules"] if rule in report.rules or rule not in named
            )
    edits[0] = {**changes, **edits[0]}
    return edits


def _edited_labels(report: Event, reports: Sequence[Event], wanted: Labels) -> Labels:
    """One report's labels after the merged incident's were edited to `wanted`."""
    shown = _merged_labels([other.labels for other in reports])
    edited = {name: value for name, value in wanted.items() if shown.get(name) != value}
    labels = {
        name: value
        for name, value in report.labels.items()
        # A subject that the whole did not show stays, unless the user now gives another.
        if name in wanted or (name not in shown and not any(map(names_subject, edited)))
    }
    if any(map(names_subject, report.labels)) and not any(map(names_subject, labels | edited)):
        labels |= {name: value for name, value in wanted.items() if names_subject(name)}
    return labels | edited


def _spans(reports: Sequence[Event], changes: Mapping[str, Any]) -> list[Changes]:
    """Move the outermost reports' edges to the new ones, and cut the others to fit."""
    if not changes.keys() & {"start", "end"}:
        return [{} for _ in reports]
    first = min(reports, key=lambda report: report.start)
    last = max(reports, key=lambda report: report.end or LATEST)
    low: Millis = changes.get("start", first.start)
    high: Millis = changes.get("end", last.end) or LATEST
    edits = []
    for report in reports:
        start = low if report is first else max(low, min(report.start, high))
        end = high if report is last else min(high, max(report.end or LATEST, low))
        edits.append({"start": start, "end": None if end == LATEST else end})
    return edits

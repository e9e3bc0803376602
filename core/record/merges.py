"""Several reports of one outage as one incident, and how an edit of it reaches the reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from alertscore.core.labels import Labels, comparable, joined, names_subject
from alertscore.core.record.events import Event, Incident
from alertscore.core.times import LATEST, Millis

Changes = dict[str, Any]


def merged(incident: Incident, others: Sequence[Incident]) -> Incident:
    """Several reports of one outage as one: the whole span, and all that any is about."""
    parts = [incident, *others]
    ends = [part.end for part in parts if part.end is not None]
    end = max(ends) if len(ends) == len(parts) else None
    return replace(
        incident,
        start=min(part.start for part in parts),
        end=end,
        end_assumed=end is not None and any(part.end_assumed and part.end == end for part in parts),
        labels=_merged_labels([part.labels for part in parts]),
        rules=tuple(dict.fromkeys(rule for part in parts for rule in part.rules)),
        merged_ids=tuple(other.id for other in others),
    )


def _merged_labels(label_sets: Sequence[Labels]) -> Labels:
    """Every value of every label. If one report names no subject, the whole names none."""
    labels = {name: value for own in label_sets for name, value in own.items()}
    for name, value in comparable(labels).items():
        if any(comparable(own).get(name, value) != value for own in label_sets):
            labels[name] = joined(comparable(own)[name] for own in label_sets if name in own)
    if all(any(map(names_subject, own)) for own in label_sets):
        return labels
    return {name: value for name, value in labels.items() if not names_subject(name)}


def changes_by_report(reports: Sequence[Event], changes: Mapping[str, Any]) -> list[Changes]:
    """For each report of a merged incident, the least change that gives the whole these changes.

    So the reports keep what the edit did not touch, and keep the edit when they are split again.
    The first report stands for the whole, and takes the changes to all other fields.
    """
    shares = _spans(reports, changes)
    for report, share in zip(reports, shares, strict=True):
        if "labels" in changes:
            share["labels"] = _edited_labels(report, reports, changes["labels"])
        if "rules" in changes:
            named = {rule for each in reports for rule in each.rules}
            share["rules"] = tuple(
                rule for rule in changes["rules"] if rule in report.rules or rule not in named
            )
    shares[0] = {**changes, **shares[0]}
    return shares


def _edited_labels(report: Event, reports: Sequence[Event], wanted: Labels) -> Labels:
    shown = _merged_labels([each.labels for each in reports])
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
    shares = []
    for report in reports:
        start = low if report is first else max(low, min(report.start, high))
        end = high if report is last else min(high, max(report.end or LATEST, low))
        shares.append({"start": start, "end": None if end == LATEST else end})
    return shares

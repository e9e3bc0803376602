"""What an export holds besides events: rules, answers, evidence, snapshots and sources' state."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec.structs import replace
from pydantic import Base64Bytes, PlainValidator, model_validator

from alertscore.core.errors import InputError
from alertscore.core.record.events import Event
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.sightings import Sighting
from alertscore.core.record.snapshots import SampleBlock, Snapshot, digest_of
from alertscore.core.record.updates import key_of
from alertscore.core.rules.routing import Paging
from alertscore.core.rules.versions import KnownRule, Version
from alertscore.core.times import (
    LATEST,
    MINUTE,
    Millis,
    format_duration,
    format_time,
    parse_duration,
)
from alertscore.service.formats.fields import Covers, Duration, FreeText, Name, Strict, Time
from alertscore.service.formats.rules.rule_files import rules_in
from alertscore.service.formats.rules.rule_text import rule_file
from alertscore.service.formats.text import Json

# How a `definition` gave its group's settings, unless they were an interval of 1m and no limit.
_REMARK = re.compile(r"^# In a group with interval (\w+)(?:, limit (\d{1,9}))?$", re.MULTILINE)


class _VersionReport(Strict):
    at: Time
    rule_file: str | None = None
    text: str = ""  # what an import once gave in place of a rule
    # Release 0.1.0 wrote this, and `rule_file` only where this did not say it all.
    definition: str | None = None

    @model_validator(mode="after")
    def _has_rules(self) -> Self:
        if self.rule_file is None and self.definition is None:
            raise InputError("needs a rule_file")
        return self

    def version(self) -> Version:
        if self.rule_file is None:
            return _from_definition(self.at, self.definition or "")
        rules = [
            replace(rule, inherits=frozenset()) for rule in rules_in("rule_file", self.rule_file)
        ]
        alerting = tuple(rule for rule in rules if not rule.records)
        recordings = tuple(rule for rule in rules if rule.records)
        # A file cannot tell "reads none" from "never seen". As the latter, the next poll fills them
        # in without taking that for an edit of the rule.
        return Version(self.at, alerting, recordings or None, self.text)


class RuleReport(Strict):
    type: Literal["rule"] = "rule"
    rule: Name
    loaded: bool = False
    since: Time | None = None
    covers: Covers | None = None
    lead: Duration | None = None
    interval: Duration | None = None
    versions: list[_VersionReport] = []
    absences: tuple[tuple[Time, Time | None], ...] = ()

    def known(self) -> KnownRule:
        """The entry as the store keeps it."""
        fields = {name: value for name, value in self if name not in ("type", "versions")}
        return KnownRule(**fields, versions=tuple(report.version() for report in self.versions))


def known_json(known: KnownRule) -> Json:
    """A rule's entry in an export."""
    data = {
        "type": "rule",
        "rule": known.rule,
        "loaded": known.loaded,
        "since": format_time(known.since),
        "covers": known.covers.text if known.covers else None,
        "lead": None if known.lead is None else format_duration(known.lead),
        "interval": None if known.interval is None else format_duration(known.interval),
        "versions": [_version_json(version) for version in known.versions],
        "absences": [[format_time(start), format_time(end)] for start, end in known.absences]
        or None,
    }
    return {name: value for name, value in data.items() if value is not None}


def _version_json(version: Version) -> Json:
    rules = [*version.rules, *(version.recordings or ())]
    data = {"at": format_time(version.at), "rule_file": rule_file(rules)}
    if version.text:
        data["text"] = version.text
    return data


def _from_definition(at: Millis, text: str) -> Version:
    """Read a list of rules with their groups' settings in comments, or keep the text as it is."""
    try:
        rules = rules_in("definition", text)
        groups = [(parse_duration(every), int(most or 0)) for every, most in _REMARK.findall(text)]
    except InputError:
        return Version(at, (), text=text)
    grouped = tuple(
        replace(rule, interval=interval or MINUTE, limit=limit, inherits=frozenset())
        for rule, (interval, limit) in zip(rules, cycle(groups or [(MINUTE, 0)]))
    )
    return Version(at, grouped, text="" if grouped else text)


def _json(kind: Any) -> PlainValidator:
    """A validator for a field that holds a value of this kind as JSON text.

    It is text in every format of export, since YAML and CSV would lose its types.
    """

    def decode(text: object) -> Any:
        try:
            value = msgspec.json.decode(str(text), type=kind)
        except (ValueError, RecursionError):
            raise InputError("is damaged; remove the entry") from None
        parts = value if isinstance(value, list) else [value]
        for part in parts:
            times = (getattr(part, name, 0) for name in ("start", "end", "seen", "expires"))
            if not all(0 <= (time or 0) < 2 * LATEST for time in times):
                raise InputError("is damaged; remove the entry")
        return value

    return PlainValidator(decode)


class EventState(Strict):
    """What sources need to know of an event. It stands before the event, or for a deleted one."""

    type: Literal["state"]
    id: Name
    key: Name
    deleted: Annotated[Event, _json(Event)] | None = None
    sightings: Annotated[list[Sighting], _json(list[Sighting])] = []


class CheckpointReport(Strict):
    type: Literal["checkpoint"]
    name: str
    value: Annotated[Any, _json(list[Any] | dict[str, Any])]


class AnswerReport(Strict):
    type: Literal["answer"]
    rule: Name | None = None
    about: FreeText
    yes: bool = False
    at: Time


class EvidenceReport(Strict):
    type: Literal["evidence"]
    name: Name = ""
    of_paging: Annotated[Paging, _json(Paging)] | None = None
    of_rule: Annotated[RuleEvidence, _json(RuleEvidence)] | None = None
    of_incident: Annotated[IncidentEvidence, _json(IncidentEvidence)] | None = None


class BlockReport(Strict):
    """One block of a snapshot's samples. It stands before its snapshot."""

    type: Literal["block"]
    snapshot: Name
    value: Annotated[SampleBlock, _json(SampleBlock)]
    data: Base64Bytes

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if digest_of(self.data) != self.value.digest:
            raise InputError("the samples are damaged, perhaps cut by a spreadsheet; export again")
        return self


class SnapshotReport(Strict):
    type: Literal["snapshot"]
    value: Annotated[Snapshot, _json(Snapshot)]


StateReport = (
    EventState | CheckpointReport | AnswerReport | EvidenceReport | BlockReport | SnapshotReport
)
MODELS: dict[str, type[RuleReport | StateReport]] = {
    "answer": AnswerReport,
    "evidence": EvidenceReport,
    "rule": RuleReport,
    "state": EventState,
    "checkpoint": CheckpointReport,
    "block": BlockReport,
    "snapshot": SnapshotReport,
}


def state_json(event: Event, sightings: Sequence[Sighting]) -> Json | None:
    """The `state` entry to export before an event, or None if the event says it all."""
    derived_key = key_of(event.type, event.rule, event.title, event.labels, event.start)
    renamed = event.type == "alert" and event.id != derived_key
    if not (event.deleted or sightings or renamed or event.key != derived_key):
        return None
    data = {"type": "state", "id": event.id, "key": event.key}
    if event.deleted:
        blank = msgspec.structs.replace(event, title="", notes="", labels={}, link=None)
        data["deleted"] = msgspec.json.encode(blank).decode()
    if sightings:
        data["sightings"] = msgspec.json.encode(sightings).decode()
    return data

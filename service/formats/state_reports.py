"""What an export holds besides events and rules, so that sources go on as they would have."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import Base64Bytes, PlainValidator, model_validator

from alertscore.core.errors import InputError
from alertscore.core.record.evidence import IncidentEvidence, RuleEvidence
from alertscore.core.record.sightings import Sighting
from alertscore.core.record.snapshots import SampleBlock, Snapshot, digest_of
from alertscore.core.record.stored import Event
from alertscore.core.record.updates import key_of
from alertscore.core.rules.routing import Paging
from alertscore.core.times import LATEST
from alertscore.service.formats.fields import FreeText, Name, Strict, Time
from alertscore.service.formats.text import Json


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

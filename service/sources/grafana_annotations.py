"""Incidents from Grafana's annotations with one tag."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from msgspec.structs import replace
from pydantic import BaseModel, Field, RootModel, ValidationError

from alertscore.core.times import LATEST, Millis
from alertscore.service.config import Config, Grafana
from alertscore.service.errors import SourceError
from alertscore.service.formats.events.monitor_tags import from_tags
from alertscore.service.formats.events.reports import IncidentReport
from alertscore.service.history.remote import Remote
from alertscore.service.record import intake
from alertscore.service.sources.delivery import incident
from alertscore.service.store import checkpoints, event_rows
from alertscore.service.store.database import Database

SOURCE = "grafana-annotations"
PAGE = 1000
_MAX_REQUESTS = 500


class Annotation(BaseModel):
    id: int = 0
    time: int = 0
    end: int = Field(0, alias="timeEnd")
    text: str = ""
    tags: list[str] | None = None
    new_state: str = Field("", alias="newState")


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Store the tagged annotations as incidents, and yield how many are new.

    It reads them all each time, since an old one may have been edited.
    """
    reports = {
        str(report.id): report
        for report in fetch(config.grafana)
        if (report.end or 0) >= config.kept_since(now)
    }
    checkpoint = f"annotations {config.grafana.tag}"
    state = checkpoints.get(db, checkpoint) or {"present": [], "withdrawn": []}
    gone = set(state["present"]) - reports.keys()
    back = reports.keys() & state["withdrawn"]
    with db.write() as tx:
        intake.save(tx, list(reports.values()), SOURCE, polled=True)
        # One that lost its tag is dismissed rather than deleted, and returns with the tag.
        withdrawn = [event for event in event_rows.load(tx.connection, gone) if not event.dismissed]
        event_rows.save(tx, (replace(event, dismissed=True) for event in withdrawn))
        event_rows.save(
            tx, (replace(event, dismissed=False) for event in event_rows.load(tx.connection, back))
        )
        still_withdrawn = {*state["withdrawn"], *(event.id for event in withdrawn)} - back
        new_state = {"present": sorted(reports), "withdrawn": sorted(still_withdrawn)}
        if new_state != state:
            checkpoints.put(tx, checkpoint, new_state)
    yield len(reports.keys() - set(state["present"]))


def fetch(grafana: Grafana) -> list[IncidentReport]:
    """Every annotation with the configured tag, as an incident."""
    tagged = annotations(grafana, {"tags": grafana.tag, "type": "annotation"}, 1, LATEST)
    return [
        _incident(annotation, grafana)
        for annotation in tagged
        if grafana.tag in (annotation.tags or [])
    ]


def annotations(
    grafana: Grafana, asked: dict[str, str], start: Millis, end: Millis
) -> list[Annotation]:
    """All the annotations between two times that fit the parameters in `asked`."""
    # Entries that Grafana keeps in Loki all have the id 0.
    by_key: dict[object, Annotation] = {}
    ranges = [(start, end)]
    with closing(Remote(grafana)) as remote:
        for _ in range(_MAX_REQUESTS):
            low, high = ranges.pop()
            page = _page(remote, asked | {"from": low, "to": high, "limit": PAGE})
            for entry in page:
                by_key[entry.id or (entry.time, entry.new_state, entry.text)] = entry
            if len(page) >= PAGE:  # the API has no paging, so ask for each half of the range
                ranges += [(low, (low + high) // 2), ((low + high) // 2, high)]
            if not ranges:
                return [
                    annotation
                    for annotation in by_key.values()
                    if 0 < annotation.time < LATEST and annotation.end < LATEST
                ]
    advice = "choose a tag for incidents alone" if "tags" in asked else "lower prometheus.backfill"
    raise SourceError(f"Grafana has too many such annotations; {advice}")


def _page(remote: Remote, params: Mapping[str, object]) -> list[Annotation]:
    status, body = remote.request("/api/annotations", params)
    if status != 200:
        raise remote.refusal(status)
    try:
        return RootModel[list[Annotation]].model_validate_json(body).root
    except ValidationError:
        raise SourceError(
            f"{remote.name} did not answer with Grafana's list of annotations"
        ) from None


def _incident(annotation: Annotation, grafana: Grafana) -> IncidentReport:
    return incident(
        annotation.time,
        [grafana],
        max(annotation.time, annotation.end),
        id=f"grafana-{annotation.id}",
        title=annotation.text,
        **from_tags(tag for tag in annotation.tags or [] if tag != grafana.tag),
    )

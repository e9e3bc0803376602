"""Alertmanager's webhook."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from msgspec.structs import replace
from pydantic import BaseModel, Field, ValidationError, WrapValidator

from alertscore.core.errors import InputError
from alertscore.core.record.sightings import Sighting
from alertscore.service.formats.fields import MAX_TEXT, FieldError, explain
from alertscore.service.record.intake import Intake, cuts, sighting
from alertscore.service.sources.delivery import AHEAD, Delivery, ImplausibleError, instant
from alertscore.service.store.mishaps import Mishap

T = TypeVar("T", bound="PostedAlert")

# A script that loads past alerts sends the same body as these do after failed attempts.
_USER_AGENTS = ("Alertmanager/", "Grafana")


def _or_its_error(value: object, validate: Callable[[object], object]) -> object:
    try:
        return validate(value)
    except ValidationError as error:
        return FieldError("", *explain(error.errors()[0]))


# One alert that cannot be read must not fail the others, so its error stands in its place.
LENIENT = WrapValidator(_or_its_error)


class PostedAlert(BaseModel):
    labels: dict[str, str]
    starts_at: datetime | None = Field(None, alias="startsAt")
    ends_at: datetime | None = Field(None, alias="endsAt")
    generator_url: str = Field("", alias="generatorURL")

    @property
    def link(self) -> str | None:
        """The address of the alert's graph, if it can be stored."""
        return storable(self.generator_url)


def storable(link: str) -> str | None:
    """A sender's link, or None if it is empty or cannot be stored."""
    return link if 0 < len(link) <= MAX_TEXT and "\0" not in link else None


class NotifiedAlert(PostedAlert):
    status: Literal["firing", "resolved"]


class AlertmanagerBody(BaseModel):
    alerts: list[Annotated[NotifiedAlert, LENIENT]]


def receive(delivery: Delivery) -> Intake:
    """Read one webhook notification."""
    return notified(delivery, delivery.parse(AlertmanagerBody).alerts)


def notified(delivery: Delivery, alerts: Iterable[NotifiedAlert]) -> Intake:
    """Turn alerts in the webhook's form, which Grafana shares, into sightings."""

    def read(alert: NotifiedAlert) -> Sighting:
        start = instant(alert.starts_at, "startsAt")
        end = instant(alert.ends_at, "endsAt") if alert.status == "resolved" else None
        if start is None:
            raise InputError("startsAt: is required")
        if end is None and alert.status == "resolved":
            raise InputError("endsAt: is required")
        seen = max(start, delivery.now) if end is None else end
        expires = seen + delivery.config.stale_after
        replicas = delivery.config.replica_labels
        source = delivery.source
        return sighting(
            replicas, source, alert.labels, start, end, seen=seen, expires=expires, link=alert.link
        )

    may_be_late = delivery.headers.get("user-agent", "").startswith(_USER_AGENTS)
    return replace(read_each(delivery, alerts, read), may_be_late=may_be_late)


def read_each(delivery: Delivery, alerts: Iterable[T], read: Callable[[T], Sighting]) -> Intake:
    """Read each alert, setting aside those that cannot be read.

    The request is refused only if none of it can be.
    """
    sightings = []
    mishaps = []
    errors = []
    for number, alert in enumerate(alerts):
        try:
            if isinstance(alert, FieldError):
                raise alert
            sightings.append(_plausible(delivery, read(alert)))
            mishaps += cuts(alert.labels["alertname"], alert.labels)
        except InputError as error:
            mishaps.append(Mishap("set_aside", f"alert {number + 1}: {error}"))
            if not isinstance(error, ImplausibleError):
                errors.append(FieldError(f"alert {number + 1}", "", str(error), number))
    if errors and not sightings:
        raise errors[0]
    return Intake(sightings=sightings, mishaps=mishaps)


def _plausible(delivery: Delivery, seen: Sighting) -> Sighting:
    """Check a sighting's times against our clock."""
    if seen.start > delivery.now + AHEAD:
        # Stored as a series of its own, so that it is never merged with a real firing.
        return replace(seen, series=seen.key)
    delivery.check_times(seen.rule, seen.start, seen.end, ahead=AHEAD)
    return seen

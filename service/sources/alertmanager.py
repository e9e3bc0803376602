"""Alertmanager's webhook."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from alertscore.core.errors import InputError
from alertscore.core.record.sightings import Sighting
from alertscore.service.formats.fields import MAX_TEXT, FieldError, SentLabels
from alertscore.service.record.intake import Intake, sighting
from alertscore.service.sources.delivery import Delivery, instant

T = TypeVar("T")


class PostedAlert(BaseModel):
    labels: SentLabels
    starts_at: datetime | None = Field(None, alias="startsAt")
    ends_at: datetime | None = Field(None, alias="endsAt")
    generator_url: str = Field("", alias="generatorURL")

    @property
    def link(self) -> str | None:
        usable = 0 < len(self.generator_url) <= MAX_TEXT and "\0" not in self.generator_url
        return self.generator_url if usable else None


class NotifiedAlert(PostedAlert):
    status: Literal["firing", "resolved"]


class Notification(BaseModel):
    alerts: list[NotifiedAlert]


def receive(delivery: Delivery) -> Intake:
    return notified(delivery, delivery.parse(Notification).alerts)


def notified(delivery: Delivery, alerts: Iterable[NotifiedAlert]) -> Intake:
    def read(alert: NotifiedAlert) -> Sighting:
        start = instant(alert.starts_at, "startsAt")
        end = instant(alert.ends_at, "endsAt") if alert.status == "resolved" else None
        if start is None or (end is None and alert.status == "resolved"):
            raise InputError(f"{'startsAt' if start is None else 'endsAt'}: is required")
        seen = max(start, delivery.now) if end is None else end
        expires = seen + delivery.config.stale_after
        config, source = delivery.config, delivery.source
        return sighting(
            config, source, alert.labels, start, end, seen=seen, expires=expires, link=alert.link
        )

    return each(alerts, read)


def each(alerts: Iterable[T], read: Callable[[T], Sighting]) -> Intake:
    found = []
    for number, alert in enumerate(alerts):
        try:
            found.append(read(alert))
        except InputError as error:
            raise FieldError(f"alert {number + 1}", "", str(error), number) from None
    return Intake(sightings=found)

"""Prometheus's own sending, with this service listed as one more Alertmanager."""

from typing import Annotated

from pydantic import RootModel

from alertscore.core.record.sightings import DIRECT, Sighting
from alertscore.core.times import MINUTE
from alertscore.service.record.intake import Intake, sighting
from alertscore.service.sources.alertmanager import LENIENT, PostedAlert, each
from alertscore.service.sources.delivery import AHEAD, Delivery, instant

_DEFAULT_LEASE = 5 * MINUTE  # Alertmanager's, for clients that give no endsAt

Posted = RootModel[list[Annotated[PostedAlert, LENIENT]]]


def receive(delivery: Delivery) -> Intake:
    """Read the alerts that Prometheus posts to Alertmanager's API."""
    now = delivery.now

    def read(alert: PostedAlert) -> Sighting:
        # There is no status: an endsAt still to come is a lease, and one that is past is the end.
        until = instant(alert.ends_at, "endsAt") or now + _DEFAULT_LEASE
        start = instant(alert.starts_at, "startsAt") or min(now, until)
        end = until if until <= max(now, start) else None
        seen = max(start, min(now, until))
        return sighting(
            delivery.config,
            DIRECT,
            alert.labels,
            start,
            end,
            seen=seen,
            expires=min(until, seen + max(AHEAD, delivery.config.stale_after)),
            link=alert.link,
        )

    return each(delivery, delivery.parse(Posted).root, read)

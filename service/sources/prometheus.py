"""Prometheus's own sending, with this service listed as one more Alertmanager."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec.structs import replace
from pydantic import RootModel, TypeAdapter

from alertscore.core.errors import InputError
from alertscore.core.record.sightings import DIRECT, Sighting
from alertscore.core.times import MINUTE, Millis
from alertscore.service.formats.fields import MAX_NAME
from alertscore.service.record.intake import Intake, cuts, sighting
from alertscore.service.sources.alertmanager import LENIENT, PostedAlert, read_each, storable
from alertscore.service.sources.delivery import AHEAD, EARLIEST, Delivery, instant

_DEFAULT_LEASE = 5 * MINUTE  # Alertmanager's, for clients that give no endsAt

_CACHED_ALERTS = 16_384  # alerts that fire at once; more are read anew each time
_CACHED_TIMES = 1024

Posted = RootModel[list[Annotated[PostedAlert, LENIENT]]]


class _WellFormed(msgspec.Struct, rename="camel", gc=False):
    """An alert as Prometheus writes it. The labels stay as bytes, since they are mostly known."""

    labels: msgspec.Raw
    starts_at: str
    ends_at: str
    generator_url: str = msgspec.field(default="", name="generatorURL")


_WELL_FORMED = msgspec.json.Decoder(list[_WellFormed])
_LABELS = msgspec.json.Decoder(dict[str, str])
_TIME = TypeAdapter(datetime)


def receive(delivery: Delivery) -> Intake:
    """Read the alerts that Prometheus posts to Alertmanager's API."""
    try:
        return Intake(sightings=_read_quickly(delivery))
    except (ValueError, RecursionError):  # msgspec's, pydantic's and our own
        return _read_leniently(delivery)


def _read_quickly(delivery: Delivery) -> list[Sighting]:
    """Read well-formed alerts through caches, or raise. Each firing is resent every minute."""
    replicas = tuple(delivery.config.replica_labels)
    longest_lease = max(AHEAD, delivery.config.stale_after)
    sightings = []
    for alert in _WELL_FORMED.decode(delivery.body):
        firing = _firing(bytes(alert.labels), alert.starts_at, alert.generator_url, replicas)
        until = _time(alert.ends_at)
        if not EARLIEST <= firing.start <= min(delivery.now + AHEAD, until):
            raise InputError("its times need a closer look")
        sightings.append(_lasting_until(firing, until, delivery.now, longest_lease))
    return sightings


@lru_cache(_CACHED_ALERTS)
def _firing(labels: bytes, starts_at: str, link: str, replicas: tuple[str, ...]) -> Sighting:
    """All of a sighting that stays the same for as long as the alert fires."""
    decoded = _LABELS.decode(labels)
    # If all the labels together fit the limit on one name, none is too long, nor are they too many.
    is_short = len(labels) <= MAX_NAME and b"\\u0000" not in labels and "" not in decoded
    if not is_short and cuts(decoded.get("alertname", ""), decoded):
        raise InputError("its labels need cutting")
    start = _time(starts_at)
    return sighting(
        replicas, DIRECT, decoded, start, None, seen=start, expires=start, link=storable(link)
    )


@lru_cache(_CACHED_TIMES)
def _time(text: str) -> Millis:
    time = instant(_TIME.validate_python(text), "a time")
    if time is None:
        raise InputError("a time is missing")
    return time


def _read_leniently(delivery: Delivery) -> Intake:
    """Read any body: fill in what is left out, and set aside or refuse what is wrong."""
    now, config = delivery.now, delivery.config

    def read(alert: PostedAlert) -> Sighting:
        until = instant(alert.ends_at, "endsAt") or now + _DEFAULT_LEASE
        start = instant(alert.starts_at, "startsAt") or min(now, until)
        firing = sighting(
            config.replica_labels,
            DIRECT,
            alert.labels,
            start,
            until,
            seen=start,
            expires=start,
            link=alert.link,
        )
        return _lasting_until(firing, until, now, max(AHEAD, config.stale_after))

    return read_each(delivery, delivery.parse(Posted).root, read)


def _lasting_until(firing: Sighting, until: Millis, now: Millis, longest_lease: Millis) -> Sighting:
    """Mark a sighting as firing if its `endsAt` is still to come, and otherwise as ended then."""
    is_live = until > now and until > firing.start
    seen = max(firing.start, min(now, until))
    expires = min(until, seen + longest_lease)
    return replace(firing, end=None if is_live else until, live=is_live, seen=seen, expires=expires)

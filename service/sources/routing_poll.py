"""Storing Alertmanager's routes and silences, because it forgets silences after five days."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from alertscore.core.rules.routing import Paging
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.routing import offer, read_paging
from alertscore.service.store import evidence
from alertscore.service.store.database import Database

SOURCE = "routing"
_tell_once = lru_cache(16)(logging.getLogger("alertscore").info)


def poll(db: Database, config: Config, now: Millis) -> Iterator[int]:
    """Store the routes and silences as they now are, and yield how many silences are new."""
    with db.read() as connection:
        old = evidence.paging(connection) or Paging()
    new = read_paging(config, old)
    if config.prometheus.url:
        with PrometheusHistory(config.prometheus) as server:
            ruler = server.ruler()
            reported = tuple(url for url in server.alertmanagers() if not _is_us(url, config))
        new = replace(
            new,
            external_labels=ruler.external_labels,
            is_from_vmalert=ruler.is_vmalert,
            reported=reported,
        )
    since = config.kept_since(now)
    silences = {key: silence for key, silence in new.silences.items() if silence.end >= since}
    new = replace(new, silences=silences)
    if new != old:
        with db.write() as tx:
            evidence.save(tx, "", new)
    if text := offer(new):
        _tell_once(text)
    yield len(new.silences.keys() - old.silences.keys())


def _is_us(url: str, config: Config) -> bool:
    """Whether Prometheus sends to alertscore at this address, as it would to an Alertmanager."""
    # A container may publish the usual port, whichever it listens on itself.
    ports = {listen.rpartition(":")[2] for listen in (config.listen, Config().listen)}
    return str(urlsplit(url).port) in ports

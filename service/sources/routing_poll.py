"""Storing Alertmanager's routes and silences, because it forgets silences after five days."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from alertscore.core.rules.routing import Paging
from alertscore.core.rules.rule import Ruler
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.routing import is_us, offer, read_paging, sent_by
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
            new = sent_by(server.ruler(), new, config)
            urls = server.alertmanagers()
        others = tuple(url for url in urls if not is_us(urlsplit(url).netloc, config))
        new = replace(new, reported=others)
    since = config.kept_since(now)
    silences = {key: silence for key, silence in new.silences.items() if silence.end >= since}
    new = replace(new, silences=silences)
    if new != old:
        with db.write() as tx:
            evidence.save(tx, "", new)
    if text := offer(new):
        _tell_once(text)
    yield len(new.silences.keys() - old.silences.keys())


def save_sending(db: Database, config: Config, ruler: Ruler) -> None:
    """Store how a server sends its alerts, if that has changed."""
    with db.read() as connection:
        old = evidence.paging(connection) or Paging()
    if sent_by(ruler, old, config) != old:
        with db.write() as tx:  # read again, since the routes are polled at the same time
            evidence.save(tx, "", sent_by(ruler, evidence.paging(tx.connection) or old, config))

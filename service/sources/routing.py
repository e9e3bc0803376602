"""Reading Alertmanager's routes and silences, from its file or its API."""

import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.routing import Paging, Silence
from alertscore.core.rules.rule import Ruler
from alertscore.core.times import from_datetime
from alertscore.service.config import Config
from alertscore.service.errors import SourceError
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.text import Document
from alertscore.service.history.remote import Remote

_FORGET = Path("none")  # `--alertmanager none` drops the stored routes
_HONOURS_EMPTY_GROUP_BY = (0, 31)


class _ApiMatcher(msgspec.Struct, rename="camel"):
    name: str
    value: str
    is_regex: bool = False
    is_equal: bool = True


class _ApiSilence(msgspec.Struct, rename="camel"):
    id: str
    starts_at: datetime
    ends_at: datetime
    matchers: list[_ApiMatcher]


class _ApiConfig(msgspec.Struct):
    original: str


class _Status(msgspec.Struct, rename="camel"):
    config: _ApiConfig
    version_info: dict[str, str] = {}

    @property
    def ignores_empty_group_by(self) -> bool | None:
        version = re.match(r"v?(\d{1,9})\.(\d{1,9})", self.version_info.get("version", ""))
        return (int(version[1]), int(version[2])) < _HONOURS_EMPTY_GROUP_BY if version else None


def routes_file(config: Config) -> Path | None:
    """Alertmanager's configuration file, if the config names one."""
    return None if config.alertmanager.file == _FORGET else config.alertmanager.file


def is_configured(config: Config) -> bool:
    """Whether the config names an Alertmanager, or its file."""
    return bool(config.alertmanager.url or config.alertmanager.file)


def offer(paging: Paging) -> str | None:
    """Advice to pass `--alertmanager`, if Prometheus has one and we lack its routes."""
    if paging.routing or not paging.reported:
        return None
    return (
        "to count the messages that people really get, start the service with "
        f"`--alertmanager {paging.reported[0]}`, which is where Prometheus sends its alerts"
    )


def is_us(address: str, config: Config) -> bool:
    """Whether Prometheus sends to alertscore at this host:port, as it would to an Alertmanager."""
    # A container may publish the usual port, whichever it listens on itself.
    ports = {_port(listen) for listen in (config.listen, Config().listen)}
    return _port(address) in ports


def _port(address: str) -> str:
    return address.rpartition(":")[2]


def sent_by(ruler: Ruler, known: Paging, config: Config) -> Paging:
    """Update `known` with how a server sends its alerts, if the server says."""
    if not (ruler.is_known or ruler.is_vmalert):
        return known
    own = _own_relabelings(ruler, _address(config) or known.address, config)
    return replace(
        known,
        external_labels=ruler.external_labels,
        relabelings=ruler.relabelings,
        own_relabelings=own[0] if own else (),
        is_entry_assumed=len(set(own)) > 1,
        is_from_vmalert=ruler.is_vmalert,
    )


def _address(config: Config) -> str:
    """The configured Alertmanager's host:port, without any credentials."""
    return urlsplit(config.alertmanager.url or "").netloc.rpartition("@")[2]


def _own_relabelings(ruler: Ruler, address: str, config: Config) -> list[tuple[Relabeling, ...]]:
    """The steps of each entry of `alertmanagers` that may be the one with an address."""
    others = [
        destination
        for destination in ruler.destinations
        if not (destination.targets and all(is_us(each, config) for each in destination.targets))
    ]
    at_address = [each for each in others if address in each.targets]
    at_port = [each for each in others if _port(address) in map(_port, each.targets)]
    return [each.relabelings for each in at_address or at_port or others]


def read_paging(config: Config, known: Paging) -> Paging:
    """Update `known` with the routes and silences of the configured file and server."""
    given = config.alertmanager
    routing = None
    silences = {}
    if given.file == _FORGET:
        return replace(known, routing=None, ignores_empty_group_by=None, address="")
    if given.file:
        routing = read_routing(Document.read(given.file), config.local_timezone)
    if given.url:
        with closing(Remote(given)) as remote:
            listed = _ask(remote, "/api/v2/silences", list[_ApiSilence])
            if routing is None or routing.root != routing.root.inheriting_empty_group_by():
                status = _ask(remote, "/api/v2/status", _Status)
                known = replace(known, ignores_empty_group_by=status.ignores_empty_group_by)
        if routing is None:
            document = Document(remote.name, status.config.original)
            routing = replace(read_routing(document, config.local_timezone), is_from_api=True)
        known = replace(known, address=_address(config))
        silences = {silence.id: _silence(silence) for silence in listed}
    return replace(known, routing=routing or known.routing, silences={**known.silences, **silences})


def _ask(remote: Remote, path: str, kind: Any) -> Any:
    status, body = remote.request(path)
    if status != 200:
        raise remote.refusal(status)
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError):
        raise SourceError(f"{remote.name} did not answer as Alertmanager does") from None


def _silence(given: _ApiSilence) -> Silence:
    matchers = tuple(Matcher(m.name, m.value, m.is_regex, not m.is_equal) for m in given.matchers)
    return Silence(from_datetime(given.starts_at), from_datetime(given.ends_at), matchers)

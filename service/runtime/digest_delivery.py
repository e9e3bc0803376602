"""Sending the weekly digest through Apprise, once to each address."""

import logging
import re
from collections.abc import Mapping
from hashlib import blake2b
from logging.handlers import BufferingHandler

from alertscore.core.errors import InputError
from alertscore.core.times import WEEK
from alertscore.service.errors import SourceError
from alertscore.service.formats.text import Json
from alertscore.service.runtime.digest import Digest, compose
from alertscore.service.runtime.service import Service
from alertscore.service.store import checkpoints

_CHECKPOINT = "digest"
_LOG_LINES = 100
_TITLE = "alertscore: your week"
_ZERO_WIDTH = "\u200b"


def current(service: Service) -> Digest:
    """The digest as it would be sent now."""
    return compose(service, (checkpoints.get(service.db, _CHECKPOINT) or {}).get("mentioned", ()))


def send_now(service: Service, text: str) -> None:
    """Send the text to every address, without changing the weekly schedule."""
    if not service.config.digest.to:
        raise InputError("there is nobody to send it to; set digest.to in the config")
    addresses = enumerate(_addresses(service), 1)
    _raise_for({number: _send(address, text) for number, address in addresses})


def send_when_due(service: Service) -> None:
    """Send the digest if it is due. The first one is due a week after the first call."""
    now = service.clock()
    state = checkpoints.get(service.db, _CHECKPOINT)
    if state is None:
        state = _save(service, {"at": now, "text": "", "sent": [], "mentioned": []})
    elif abs(now - state["at"]) >= WEEK:
        digest = current(service)
        state = {"at": now, "text": digest.text, "sent": [], "mentioned": digest.mentioned}
        _save(service, state)
    failures = {}
    for number, address in enumerate(_addresses(service) if state["text"] else (), 1):
        key = blake2b(address.encode(), digest_size=8).hexdigest()
        if key in state["sent"]:
            continue
        failures[number] = _send(address, state["text"])
        if not failures[number]:
            state = _save(service, state | {"sent": [*state["sent"], key]})
    _raise_for(failures)


def _save(service: Service, state: Json) -> Json:
    with service.db.write() as tx:
        checkpoints.put(tx, _CHECKPOINT, state)
    return state


def _addresses(service: Service) -> list[str]:
    return [address.get_secret_value() for address in service.config.digest.to]


def _send(address: str, text: str) -> str | None:
    """Send the text to one address. Returns None, or a reason that does not reveal the address."""
    import apprise  # which takes long to load

    # Its log quotes addresses and replies, and those hold tokens. So it is read, and not shown.
    log = logging.getLogger("apprise")
    log.propagate = False
    records = BufferingHandler(_LOG_LINES)
    log.addHandler(records)
    sender = apprise.Apprise()
    # Chats would take a title such as "@everyone" or "<!channel>" for a mention.
    body = text.replace("@", f"@{_ZERO_WIDTH}").replace("<", f"<{_ZERO_WIDTH}")
    try:
        if not sender.add(address):
            return "Apprise does not know such an address; check it against its list of services"
        if sender.notify(body=body, title=_TITLE, body_format=apprise.NotifyFormat.TEXT):
            return None
    finally:
        log.removeHandler(records)
    warnings = " ".join(record.getMessage() for record in records.buffer)
    if status := re.search(r"\berror=([1-5]\d\d)\b", warnings):
        return f"its server refused the message with HTTP {status[1]}"
    if re.search("connection|socket", warnings, re.IGNORECASE):
        return "its server could not be reached; check the host and the port"
    return "Apprise could not send it; `apprise -vv -b test ADDRESS` shows why"


def _raise_for(failures: Mapping[int, str | None]) -> None:
    """Raise one error for all addresses that failed, which are given by their numbers."""
    problems = [
        f"the digest did not reach address {number} of digest.to: {why}"
        for number, why in failures.items()
        if why
    ]
    if problems:
        raise SourceError("; ".join(problems))

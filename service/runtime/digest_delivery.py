"""Sending the digest through Apprise: once a week, and once to each address."""

import logging
from collections.abc import Sequence
from hashlib import blake2b

from alertscore.core.errors import InputError
from alertscore.core.times import WEEK
from alertscore.service.errors import SourceError
from alertscore.service.formats.text import Json
from alertscore.service.runtime.digest import Digest, compose
from alertscore.service.runtime.service import Service
from alertscore.service.store import checkpoints

_CHECKPOINT = "digest"
_TITLE = "alertscore: your week"
_ZERO_WIDTH = "\u200b"


def current(service: Service) -> Digest:
    """The digest as it would be sent now."""
    return compose(service, (checkpoints.get(service.db, _CHECKPOINT) or {}).get("mentioned", ()))


def send_now(service: Service, text: str) -> None:
    """Try every address, and leave the weekly turn as it is."""
    if not service.config.digest.to:
        raise InputError("there is nobody to send it to; set digest.to in the config")
    addresses = enumerate(_addresses(service), 1)
    _raise_for([number for number, address in addresses if not _deliver(address, text)])


def send_when_due(service: Service) -> None:
    """One turn of the service's job. The first digest comes a week after the first turn."""
    now = service.clock()
    state = checkpoints.get(service.db, _CHECKPOINT)
    if state is None:
        state = _save(service, {"at": now, "text": "", "sent": [], "mentioned": []})
    elif abs(now - state["at"]) >= WEEK:
        digest = current(service)
        state = {"at": now, "text": digest.text, "sent": [], "mentioned": digest.mentioned}
        _save(service, state)
    failed = []
    for number, address in enumerate(_addresses(service) if state["text"] else (), 1):
        key = blake2b(address.encode(), digest_size=8).hexdigest()
        if key in state["sent"]:
            continue
        if _deliver(address, state["text"]):
            state = _save(service, state | {"sent": [*state["sent"], key]})
        else:
            failed.append(number)
    _raise_for(failed)


def _save(service: Service, state: Json) -> Json:
    with service.db.write() as tx:
        checkpoints.put(tx, _CHECKPOINT, state)
    return state


def _addresses(service: Service) -> list[str]:
    return [address.get_secret_value() for address in service.config.digest.to]


def _deliver(address: str, text: str) -> bool:
    import apprise  # which takes long to load

    # Its log quotes addresses and replies, and those hold tokens.
    logging.getLogger("apprise").disabled = True
    sender = apprise.Apprise()
    # Chats would take a title such as "@everyone" or "<!channel>" for a call.
    body = text.replace("@", f"@{_ZERO_WIDTH}").replace("<", f"<{_ZERO_WIDTH}")
    return sender.add(address) and bool(
        sender.notify(body=body, title=_TITLE, body_format=apprise.NotifyFormat.TEXT)
    )


def _raise_for(failed: Sequence[int]) -> None:
    if failed:
        raise SourceError(
            f"the digest did not reach address {', '.join(map(str, failed))} of digest.to; "
            "check it against Apprise's list of services"
        )

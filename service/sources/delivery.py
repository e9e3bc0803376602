"""What every source is given, and helpers for reading it."""

import hashlib
import hmac
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from msgspec import Struct
from pydantic import BaseModel, ValidationError

from alertscore.core.errors import InputError, quoted
from alertscore.core.times import DAY, LATEST, Millis, format_time, from_datetime
from alertscore.service.config import Assignment, Config, Webhook
from alertscore.service.formats.events.reports import IncidentReport
from alertscore.service.formats.fields import (
    MAX_NAME,
    MAX_NAMES,
    MAX_TEXT,
    FieldError,
    checked,
    cut,
    explain,
    fitted,
    pairs,
)

Body = TypeVar("Body", bound=BaseModel)


EARLIEST = 946_684_800_000  # the year 2000; a machine without a clock boots in 1970
AHEAD = DAY  # more than a wrong time zone explains
# Lenient, since a monitor's next true report corrects an end that is a little ahead.
MONITOR_AHEAD = 30 * DAY


class ImplausibleError(InputError):
    """A reported time is far in the past or future. Storing it would end or hide other events."""


class SignatureError(Exception):
    """The request is not signed with the configured secret."""


class Delivery(Struct, frozen=True):
    """One request from a sender."""

    source: str
    body: bytes
    config: Config
    now: Millis
    headers: Mapping[str, str] = {}
    query: Sequence[tuple[str, str]] = ()

    @property
    def webhook(self) -> Webhook:
        """This source's settings."""
        return next(
            (hook for name, hook in self.config.webhooks.items() if name == self.source), Webhook()
        )

    def parse(self, model: type[Body]) -> Body:
        """Read the body as JSON of this model."""
        try:
            return model.model_validate_json(self.body.removeprefix(BOM_UTF8))
        except ValidationError as error:
            raise FieldError("the body", *explain(error.errors()[0])) from None

    def check_times(self, name: str, *times: Millis | None, ahead: Millis = MONITOR_AHEAD) -> None:
        """Refuse times before the year 2000, or more than `ahead` after now."""
        for time in times:
            if time is not None and not EARLIEST <= time <= self.now + ahead:
                raise ImplausibleError(
                    f"{quoted(name)} is dated {format_time(time)}; check the sender's clock"
                )

    def check_signature(self, offered: Iterable[str], prefix: bytes = b"") -> None:
        """If a secret is set, require one offered signature to be the HMAC-SHA256, in hex."""
        if (secret := self.webhook.secret) is not None:
            key = secret.get_secret_value().encode()
            expected = hmac.new(key, prefix + self.body, hashlib.sha256).hexdigest().encode()
            if not any(hmac.compare_digest(text.strip().encode(), expected) for text in offered):
                raise SignatureError(f"the signature does not match webhooks.{self.source}.secret")

    def incident(self, start: Millis, **fields: Any) -> IncidentReport:
        """Make an incident, with the labels and rules that the config and the URL add."""
        from_url = Assignment.model_construct(
            labels=pairs(value for name, value in self.query if name == "label"),
            rules=[value for name, value in self.query if name == "rule"],
        )
        for name, _ in self.query:
            if name not in ("label", "rule"):
                raise InputError(
                    f"the URL's {quoted(name)} is unknown; use label=NAME=VALUE or rule=NAME"
                )
        return incident(start, [self.webhook, from_url], **fields)


def incident(
    start: Millis, additions: Sequence[Assignment], end: Millis | None = None, **fields: Any
) -> IncidentReport:
    """Make an incident from a sender's fields and some additions, cut to fit the limits."""
    labels = dict(fields.get("labels", {}))
    rules = list(fields.get("rules", []))
    for addition in additions:
        labels |= addition.labels
        rules += addition.rules
    fields |= {
        "start": format_time(start),
        "end": format_time(end),
        "title": fields["title"].replace("\0", "\ufffd")[:MAX_TEXT],
        "labels": fitted({name: value for name, value in labels.items() if value}),
        "rules": [cut(rule, MAX_NAME) for rule in dict.fromkeys(rules)][:MAX_NAMES],
    }
    if len(fields.get("link") or "") > MAX_TEXT:
        del fields["link"]
    return checked(lambda: IncidentReport.model_validate(fields), "the incident")


def instant(moment: datetime | None, name: str) -> Millis | None:
    """A sender's time in milliseconds. None also for Go's zero time, which means "not yet"."""
    if moment is None or moment.year == 1:
        return None
    time = from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    if not 0 <= time < LATEST:
        raise ImplausibleError(f"{name}: must be between the years 1970 and 2199")
    return time

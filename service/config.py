"""The settings, with their defaults and checks. None has to be given."""

import re
from datetime import date, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from alertscore.core.errors import InputError, quoted
from alertscore.core.scoring.settings import Infer, Settings, Unmatched
from alertscore.core.times import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Millis,
    minute_of_day,
    parse_duration,
    to_datetime,
)
from alertscore.service import clock
from alertscore.service.formats.fields import (
    Covers,
    Duration,
    LabelMap,
    Name,
    Names,
    Period,
    Strict,
    Time,
    listed,
)
from alertscore.service.formats.text import MIB
from alertscore.service.formats.timestamps import DateOrder, TimeReader, zone_of

_DEFAULTS = Settings()
_HIGHEST_PORT = 65535
_MOST_WINDOWS = 10  # each multiplies the metrics


def _url(text: str) -> str:
    """Check a server's address, and give it a scheme and no final slash."""
    parts = urlsplit(text if "://" in text else f"http://{text}")
    try:
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or not text.isprintable():
        raise InputError("must be an address such as http://localhost:9090")
    return parts.geturl().rstrip("/")


def _header_safe(secret: SecretStr) -> SecretStr:
    """Check that a secret can be sent in an HTTP header."""
    text = secret.get_secret_value().strip()
    if not text or not (text.isascii() and text.isprintable()):
        raise InputError("must be one line of ASCII text, and not empty")
    return SecretStr(text)


Url = Annotated[str, AfterValidator(_url)]
SecretToken = Annotated[SecretStr, AfterValidator(_header_safe)]


class Scoring(Strict):
    lead: Duration = _DEFAULTS.lead
    grace: Duration = _DEFAULTS.grace
    settle: Duration = _DEFAULTS.settle
    open_incident_limit: Duration = _DEFAULTS.open_incident_limit
    repage: Period = _DEFAULTS.repage
    ignore_labels: Names = sorted(_DEFAULTS.ignore_labels)
    unmatched: Unmatched = _DEFAULTS.unmatched
    infer: Annotated[Infer, BeforeValidator(lambda value: _switch(value))] = _DEFAULTS.infer
    covers: Covers | None = None
    since: Time | None = None


def _switch(value: object) -> object:
    """Read true and false as `on` and `off`, since a program that writes YAML may give those."""
    return {"true": "on", "false": "off"}.get(str(value).lower(), value)


class Server(Strict):
    """A server that alertscore reads from."""

    url: Url | None = Field(None, repr=False)
    token: SecretToken | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    timeout: Period = 2 * MINUTE + 10 * SECOND  # just over Prometheus's own, to get its message
    poll_interval: Period = 30 * SECOND


class Prometheus(Server):
    tenant: SecretToken | None = None
    concurrency: int = Field(4, ge=1, le=32)
    backfill: Duration = 400 * DAY


class Alertmanager(Server):
    file: Path | None = None  # more exact than what its API says of the routes


class Assignment(Strict):
    """What to add to every incident from one source."""

    labels: LabelMap = {}
    rules: Names = []


class Grafana(Server, Assignment):
    tag: Name = "incident"


class Webhook(Assignment):
    secret: SecretStr | None = None
    timestamp_header: Name | None = None


class SignalSettings(Assignment):
    name: Name
    expr: str
    hold: Duration = Field(0, alias="for")
    interval: Period = MINUTE


def _one_or_more(value: object) -> object:
    """Split a text of addresses at its spaces, since an address may hold commas."""
    return value.split() if isinstance(value, str) else value


class Shadow(Strict):
    files: Annotated[list[Path], BeforeValidator(listed)] = []
    interval: Period = HOUR
    range: Period = 30 * DAY


class DigestSettings(Strict):
    to: Annotated[list[SecretStr], BeforeValidator(_one_or_more)] = []  # Apprise's addresses
    link: str | None = None  # at which its reader reaches the pages


class Limits(Strict):
    body_bytes: int = Field(16 * MIB, gt=0)
    rules: int = Field(5_000, gt=0)
    replay_series: int = Field(50_000, gt=0)
    replay_steps: int = Field(3_000_000, gt=0)
    replay_points: int = Field(200_000_000, gt=0)
    tune_points: int = Field(50_000_000, gt=0)
    tune_candidates: int = Field(20_000, gt=0)
    snapshot_series: int = Field(20_000, gt=0)
    snapshot_bytes: int = Field(640 * MIB, ge=0)  # an export with them stays fit to import


WebhookName = Literal["grafana", "uptime-kuma", "pagerduty", "monitor"]

# Checked as an empty heading is. Calling each section's class would build its validator twice.
_DEFAULT_SECTION: Any = Field({}, validate_default=True)


# These are meant to fire when nothing is wrong.
_NEVER_SCORED = ["Watchdog", "InfoInhibitor", "DeadMansSwitch"]


class Config(Strict):
    _file: Path | None = None
    listen: str = "127.0.0.1:9877"
    db: str = Field("sqlite:///alertscore.db", repr=False)
    token: SecretToken | None = None
    token_file: Path | None = None
    protect_metrics: bool = False
    allow_unauthenticated: bool = False
    allowed_hosts: Names = []
    retention: Period | None = None
    windows: Names = ["1d", "7d", "30d", "90d"]
    exclude_rules: Names = _NEVER_SCORED
    timezone: str = "UTC"
    sleep_hours: str = "23:00-07:00"
    date_order: DateOrder | None = None
    stale_after: Period = 25 * HOUR
    replica_labels: Names = ["replica", "prometheus_replica", "__replica__"]
    scoring: Scoring = _DEFAULT_SECTION
    rules: dict[Name, Scoring] = {}
    prometheus: Prometheus = _DEFAULT_SECTION
    alertmanager: Alertmanager = _DEFAULT_SECTION
    grafana: Grafana = _DEFAULT_SECTION
    webhooks: dict[WebhookName, Webhook] = {}
    signals: list[SignalSettings] = []
    failures: list[Path] = []
    shadow: Shadow = _DEFAULT_SECTION
    digest: DigestSettings = _DEFAULT_SECTION
    limits: Limits = _DEFAULT_SECTION

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        match = re.fullmatch(r"(.*):([0-9]{1,5})", listen)
        if not match or int(match[2]) > _HIGHEST_PORT:
            raise InputError(f"{quoted(listen)} must be a host and a port, such as 127.0.0.1:9877")
        return listen

    @field_validator("windows")
    @classmethod
    def _durations(cls, windows: list[str]) -> list[str]:
        if not 1 <= len(windows) <= _MOST_WINDOWS or not all(map(parse_duration, windows)):
            raise InputError("must be one to ten durations longer than 0s")
        return sorted(set(windows), key=parse_duration)

    @field_validator("exclude_rules")
    @classmethod
    def _with_the_usual(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys([*_NEVER_SCORED, *names]))

    @field_validator("retention", mode="before")
    @classmethod
    def _not_meant_as_months(cls, value: object) -> object:
        if match := re.fullmatch(r"(\d{1,9})m", str(value).strip()):
            raise InputError(
                f"{match[0]} is {match[1]} minutes, and would remove nearly everything for good; "
                f"for {match[1]} months write {30 * int(match[1])}d"
            )
        return value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        zone_of(name)
        return name

    @field_validator("sleep_hours")
    @classmethod
    def _two_times(cls, text: str) -> str:
        _night(text)
        return text

    @property
    def night(self) -> tuple[Millis, Millis]:
        """When `sleep_hours` begin and end, as times of day."""
        return _night(self.sleep_hours)

    @field_validator("signals")
    @classmethod
    def _distinct_names(cls, signals: list[SignalSettings]) -> list[SignalSettings]:
        if len({signal.name for signal in signals}) < len(signals):
            raise InputError("two signals have the same name; rename one")
        return signals

    @field_validator("webhooks")
    @classmethod
    def _secret_is_checked(cls, webhooks: dict[str, Webhook]) -> dict[str, Webhook]:
        for name in ("uptime-kuma", "monitor"):
            if name in webhooks and webhooks[name].secret:
                raise InputError(
                    f"{name} does not sign its requests, so its `secret` would protect nothing; "
                    "remove it, and set `token`"
                )
        return webhooks

    @field_validator("rules", "webhooks", "signals", mode="before")
    @classmethod
    def _empty_heading(cls, value: object, info: Any) -> object:
        """Take a YAML heading with nothing under it as the default."""
        return cls.model_fields[info.field_name].default if value is None else value

    @property
    def address(self) -> tuple[str, int]:
        """The host and port to listen on."""
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]") or "0.0.0.0", int(port)

    @property
    def window_lengths(self) -> dict[str, Millis]:
        return {name: parse_duration(name) for name in self.windows}

    def times(self, now: Millis | None = None, zone: str = "") -> TimeReader:
        """A reader of times in the configured zone, or in `zone`. With `now` it takes `2h ago`."""
        return TimeReader(zone_of(zone or self.timezone), self.date_order, now)

    def typed_times(self, now: Millis | None = None) -> TimeReader:
        """As `times`, for events that a person wrote down, who may have meant local time."""
        local = self.local_timezone
        return replace(
            self.times(now),
            rival_zone=None if local == self.timezone else local,
            is_zone_default="timezone" not in self.model_fields_set,
        )

    @property
    def file(self) -> Path | None:
        """The file that these settings were read from, if any."""
        return self._file

    @property
    def local_timezone(self) -> str:
        """The zone that the user lives in: `timezone` if that is set, or else the machine's."""
        return self.timezone if "timezone" in self.model_fields_set else clock.zone_name()

    @property
    def zone(self) -> tzinfo:
        """The zone in which jobs keep their schedules, and days begin."""
        return zone_of(self.local_timezone)

    def inferring(self, infer: bool | None) -> "Config":
        """A copy with inference turned on or off for every rule. None changes nothing."""
        if infer is None:
            return self
        update = {"infer": "on" if infer else "off"}
        rules = {name: scoring.model_copy(update=update) for name, scoring in self.rules.items()}
        return self.model_copy(
            update={"scoring": self.scoring.model_copy(update=update), "rules": rules}
        )

    def day_of(self, time: Millis) -> date:
        """The date at a time, in the configured zone."""
        return to_datetime(time).astimezone(self.zone).date()

    def kept_since(self, now: Millis) -> Millis:
        """The time before which retention removes events; 0 if there is no retention."""
        return max(0, now - self.retention) if self.retention else 0

    def backfill_from(self, now: Millis) -> Millis:
        """The earliest time to read from a server's history."""
        return max(now - self.prometheus.backfill, self.kept_since(now))


def _night(text: str) -> tuple[Millis, Millis]:
    times = re.split(r"-|–| to ", text)
    if len(times) != 2:
        raise InputError("must be two times of day, such as 23:00-07:00")
    return minute_of_day(times[0]) * MINUTE, minute_of_day(times[1]) * MINUTE

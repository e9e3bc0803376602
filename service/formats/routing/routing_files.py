"""Alertmanager's configuration. Receivers hold secrets, so no message repeats any of their text."""

import calendar
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from msgspec.structs import replace
from pydantic import Field

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.routing import Inhibition, Route, Routing, TimeInterval
from alertscore.core.times import minute_of_day
from alertscore.service.formats.fields import Duration, FieldError, Name, Period, Strict, checked
from alertscore.service.formats.routing.routing_places import locate
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import zone_of
from alertscore.service.formats.yaml_values import YamlMap

Section = TypeVar("Section", bound=Strict)
_SILENT_ON_RESOLVE = ("email_configs", "slack_configs", "wechat_configs", "rocketchat_configs")
_COMMON_INTEGRATIONS = (
    *_SILENT_ON_RESOLVE,
    *(f"{name}_configs" for name in ("webhook", "discord", "telegram", "pagerduty", "pushover")),
)
_SECTIONS = ("inhibit_rules", "time_intervals", "mute_time_intervals")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_TERM = re.compile(rf'(?:{_QUOTED}|\\.|[^,"])++', re.DOTALL)
_MATCHER = re.compile(rf'\s*({_QUOTED}|[^\s"=!~{{}},]+)\s*(=~|=|!=|!~)\s*(.*)', re.DOTALL)
WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = tuple(name.lower() for name in calendar.month_name)
_Pairs = dict[str, str | None] | None
_Texts = list[str] | None


class _RouteEntry(Strict):
    receiver: str | None = None
    group_by: _Texts = None
    group_wait: Duration | None = None
    group_interval: Period | None = None
    repeat_interval: Period | None = None
    match: _Pairs = None
    match_re: _Pairs = None
    matchers: _Texts = None
    continues: bool | None = Field(None, alias="continue")
    mute_time_intervals: _Texts = None
    active_time_intervals: _Texts = None
    routes: list[Any] | None = None
    labels: Any = None


class _InhibitionEntry(Strict):
    name: str | None = None
    source_match: _Pairs = None
    source_match_re: _Pairs = None
    source_matchers: _Texts = None
    target_match: _Pairs = None
    target_match_re: _Pairs = None
    target_matchers: _Texts = None
    equal: _Texts = None


class _Times(Strict):
    start_time: str
    end_time: str


class _Interval(Strict):
    times: list[_Times] | None = None
    weekdays: _Texts = None
    days_of_month: _Texts = None
    months: _Texts = None
    years: _Texts = None
    location: str | None = None


class _Named(Strict):
    name: Name
    time_intervals: list[Any] | None = None


def read_routing(document: Document, local_zone: str = "UTC") -> Routing:
    """Read Alertmanager's configuration, wherever in the file it is kept."""
    try:
        values = document.yaml_values()
    except InputError as error:
        raise InputError(
            re.sub(r"(line \d+): .* is given twice", r"\1: a key is given twice", str(error))
        ) from None
    if located := locate(document, values):
        routing = _RoutingReader(located.document, located.config, local_zone).routing()
        return replace(routing, origin=located.origin)
    raise InputError(f"{document.at(1)}: not Alertmanager's config; it needs route and receivers")


def parse_matchers(text: str) -> list[Matcher]:
    """Read matchers in Alertmanager's syntax, where braces and quotes are optional."""
    inner = text.strip().removeprefix("{").removesuffix("}")
    matchers = []
    terms = [term for term in _TERM.findall(inner) if term.strip()]
    for term in terms:
        parts = _MATCHER.fullmatch(term)
        if parts is None or _TERM.sub("", inner).strip(","):
            raise InputError(f'{quoted(text)} is not a matcher; write it like severity="critical"')
        name = _unquoted(parts[1])
        sign = parts[2]
        value = _unquoted(parts[3].strip())
        matchers.append(Matcher(name, value, sign.endswith("~"), sign.startswith("!")))
    return matchers


def _unquoted(text: str) -> str:
    text = text[1:-1] if text.startswith('"') and text.endswith('"') else text
    return re.sub(r'\\(["\\n])', lambda match: "\n" if match[1] == "n" else match[1], text)


class _RoutingReader:
    def __init__(self, document: Document, config: YamlMap, local_zone: str) -> None:
        self._document = document
        self._config = config
        self._local_zone = local_zone
        for key in config.keys() - set(_SECTIONS):  # a newer version may have more sections
            if get_close_matches(key, _SECTIONS, cutoff=0.8):
                advice = suggest(key, _SECTIONS)
                raise InputError(f"{self._where(config, key)}: unknown key {quoted(key)}; {advice}")
        self._receivers = dict(map(self._receiver, self._listed("receivers")))
        named = [*self._listed("time_intervals"), *self._listed("mute_time_intervals")]
        self._intervals = dict(map(self._named_intervals, named))

    def routing(self) -> Routing:
        return Routing(
            origin=self._document.name,
            root=self._route(self._config["route"], None, self._config),
            receivers=self._receivers,
            inhibitions=tuple(map(self._inhibition, self._listed("inhibit_rules"))),
            intervals=self._intervals,
        )

    def _where(self, mapping: YamlMap, key: str = "") -> str:
        return self._document.at(
            mapping.places[key].line if key in mapping.places else mapping.line
        )

    def _listed(self, key: str) -> list[YamlMap]:
        listed = self._config.get(key) or []
        if not (isinstance(listed, list) and all(isinstance(item, YamlMap) for item in listed)):
            raise InputError(f"{self._where(self._config, key)}: {key} must be a list of mappings")
        return listed

    def _section(
        self, kind: type[Section], data: object, parent: YamlMap
    ) -> tuple[Section, YamlMap]:
        """Check one part of the config. Returns it, and the nearest mapping that has a line."""
        mapping = data if isinstance(data, YamlMap) else parent
        try:
            return checked(lambda: kind.model_validate(data), ""), mapping
        except FieldError as error:
            where = self._where(mapping, error.field.partition(".")[0])
            raise FieldError(where, error.field, error.problem) from None

    def _receiver(self, data: YamlMap) -> tuple[str, tuple[bool, ...]]:
        """A receiver's name, and `send_resolved` for each integration that reaches a person."""
        name = data.get("name")
        if not isinstance(name, str):
            raise InputError(
                f"{self._where(data)}: a receiver needs a name; quote it if it is null"
            )
        for key in data:
            if key not in ("name", "labels") and not key.endswith("_configs"):
                advice = suggest(key, _COMMON_INTEGRATIONS)
                raise InputError(f"{self._where(data, key)}: unknown key {quoted(key)}; {advice}")
        integrations = []
        for kind, configs in data.items():
            if not kind.endswith("_configs") or not configs:
                continue
            if not isinstance(configs, list) or not all(isinstance(c or {}, dict) for c in configs):
                raise InputError(f"{self._where(data, kind)}: {kind} must be a list of mappings")
            for config in configs:
                config = config or {}
                url = str(config.get("url") or "<secret>")
                # The API hides addresses, and then only the receiver's name can tell.
                is_ours = "/webhooks/alertmanager" in url or (
                    url == "<secret>"
                    and kind == "webhook_configs"
                    and "alertscore" in name.rpartition("/")[2].lower()
                )
                if not is_ours:
                    given = config.get("send_resolved") or kind not in _SILENT_ON_RESOLVE
                    integrations.append(str(given).lower() in ("true", "yes", "on", "y"))
        return name, tuple(integrations)

    def _route(self, data: object, parent: Route | None, around: YamlMap) -> Route:
        """Read a route and those under it, filling in what each inherits."""
        given, mapping = self._section(_RouteEntry, data, around)
        overrides = {
            name: getattr(given, name)
            for name in ("receiver", "group_wait", "group_interval", "repeat_interval")
            if getattr(given, name) not in (None, "")
        }
        route = replace(
            parent or Route(),
            **overrides,
            matchers=self._matchers(mapping, "", given.match, given.match_re, given.matchers),
            continues=bool(given.continues),
            muted_in=tuple(given.mute_time_intervals or ()),
            active_in=tuple(given.active_time_intervals or ()),
        )
        if given.group_by is not None:
            route = replace(route, group_by=tuple(given.group_by))
        if parent is None and (route.matchers or route.muted_in or route.active_in):
            raise InputError(
                f"{self._where(mapping)}: the first route must match everything, always"
            )
        for key, names, defined in (
            ("receiver", [route.receiver], self._receivers),
            ("mute_time_intervals", route.muted_in, self._intervals),
            ("active_time_intervals", route.active_in, self._intervals),
        ):
            for name in names:
                if name not in defined:
                    problem = f"{key} {quoted(name)} is not defined; {suggest(name, defined)}"
                    raise InputError(f"{self._where(mapping, key)}: {problem}")
        children = tuple(self._route(child, route, mapping) for child in given.routes or ())
        return replace(route, routes=children)

    def _matchers(
        self, mapping: YamlMap, side: str, equal: _Pairs, patterns: _Pairs, texts: _Texts
    ) -> tuple[Matcher, ...]:
        """Join the three ways to write matchers: `match`, `match_re` and `matchers`."""
        matchers = [Matcher(name, value or "") for name, value in (equal or {}).items()]
        matchers += [
            Matcher(name, value or "", regex=True) for name, value in (patterns or {}).items()
        ]
        try:
            matchers += [matcher for text in texts or () for matcher in parse_matchers(text)]
            for matcher in matchers:
                matcher.accepts("")  # a bad pattern fails here, where its line is known
        except InputError as error:
            key = side + ("matchers" if texts else "match_re")
            raise InputError(f"{self._where(mapping, key)}: {error}") from None
        return tuple(matchers)

    def _inhibition(self, data: YamlMap) -> Inhibition:
        given, _ = self._section(_InhibitionEntry, data, data)
        source = self._matchers(
            data, "source_", given.source_match, given.source_match_re, given.source_matchers
        )
        target = self._matchers(
            data, "target_", given.target_match, given.target_match_re, given.target_matchers
        )
        return Inhibition(source, target, tuple(given.equal or ()))

    def _named_intervals(self, data: YamlMap) -> tuple[str, tuple[TimeInterval, ...]]:
        named, _ = self._section(_Named, data, data)
        return named.name, tuple(
            self._interval(interval, data) for interval in named.time_intervals or ()
        )

    def _interval(self, data: object, parent: YamlMap) -> TimeInterval:
        given, mapping = self._section(_Interval, data, parent)
        try:
            times = [
                (minute_of_day(t.start_time), minute_of_day(t.end_time)) for t in given.times or ()
            ]
            if any(start >= end for start, end in times):
                raise InputError("a time range cannot pass midnight; write it as two")
            location = self._local_zone if given.location == "Local" else given.location or "UTC"
            return TimeInterval(
                times=tuple(times),
                weekdays=tuple(_ranges(given.weekdays, WEEKDAYS)),
                days_of_month=tuple(_ranges(given.days_of_month)),
                months=tuple(_ranges(given.months, _MONTHS)),
                years=tuple(_ranges(given.years)),
                location=str(zone_of(location)),
            )
        except InputError as error:
            raise InputError(f"{self._where(mapping)}: {error}") from None


def _ranges(texts: _Texts, names: Sequence[str] = ()) -> Iterator[tuple[int, int]]:
    """Read values and ranges such as `monday:friday` or `1:5`. A name stands for its position."""
    for text in texts or ():
        words = [word.strip() for word in text.lower().split(":")]
        if len(words) > 2 or not all(
            word and (word in names or re.fullmatch(r"-?[0-9]{1,4}", word)) for word in words
        ):
            raise InputError(f"{quoted(text)} is neither one value nor a range such as 1:5")
        numbers = [names.index(word) if word in names else int(word) for word in words]
        low = numbers[0]
        high = numbers[-1]
        # A negative day counts from the month's end, so 25:-1 runs forwards.
        if low > high and (low > 0) == (high >= 0):
            raise InputError(f"the range {quoted(text)} runs backwards; a week begins on Sunday")
        yield low, high

"""Alertmanager's configuration. Receivers hold secrets, so no message repeats any of their text."""

import calendar
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import Field

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.promql.selector import Matcher
from alertscore.core.rules.routing import Inhibition, Route, Routing, TimeInterval
from alertscore.core.times import minute_of_day
from alertscore.service.formats.fields import Duration, FieldError, Name, Period, Strict, checked
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import zone_of
from alertscore.service.formats.yaml_values import YamlMap, mappings_in

Section = TypeVar("Section", bound=Strict)
_SILENT_ON_RESOLVE = ("email_configs", "slack_configs", "wechat_configs", "rocketchat_configs")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_TERM = re.compile(rf'(?:{_QUOTED}|\\.|[^,"])++', re.DOTALL)
_MATCHER = re.compile(rf'\s*({_QUOTED}|[^\s"=!~{{}},]+)\s*(=~|=|!=|!~)\s*(.*)', re.DOTALL)
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = tuple(name.lower() for name in calendar.month_name)
_Pairs = dict[str, str | None] | None
_Texts = list[str] | None


class _Route(Strict):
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


class _Inhibition(Strict):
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
    """Also from inside Helm values."""
    try:
        values = document.yaml_values()
    except InputError as error:
        raise InputError(
            re.sub(r"(line \d+): .* is given twice", r"\1: a key is given twice", str(error))
        ) from None
    found = (each for value in values for each in mappings_in(value))
    if (
        config := next((each for each in found if "route" in each and "receivers" in each), None)
    ) is None:
        raise InputError(
            f"{document.at(1)}: not Alertmanager's config; it needs route and receivers"
        )
    return _Reader(document, config, local_zone).routing()


def parse_matchers(text: str) -> list[Matcher]:
    inner, found = text.strip().removeprefix("{").removesuffix("}"), []
    terms = [term for term in _TERM.findall(inner) if term.strip()]
    for term in terms:
        if (parts := _MATCHER.fullmatch(term)) is None or _TERM.sub("", inner).strip(","):
            raise InputError(f'{quoted(text)} is not a matcher; write it like severity="critical"')
        name, sign, value = _unquoted(parts[1]), parts[2], _unquoted(parts[3].strip())
        found.append(Matcher(name, value, sign.endswith("~"), sign.startswith("!")))
    return found


def _unquoted(text: str) -> str:
    text = text[1:-1] if text.startswith('"') and text.endswith('"') else text
    return re.sub(r'\\(["\\n])', lambda found: "\n" if found[1] == "n" else found[1], text)


class _Reader:
    def __init__(self, document: Document, config: YamlMap, local_zone: str) -> None:
        self._document, self._config, self._local_zone = document, config, local_zone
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
        if not (isinstance(listed, list) and all(isinstance(each, YamlMap) for each in listed)):
            raise InputError(f"{self._where(self._config, key)}: {key} must be a list of mappings")
        return listed

    def _section(
        self, kind: type[Section], data: object, parent: YamlMap
    ) -> tuple[Section, YamlMap]:
        mapping = data if isinstance(data, YamlMap) else parent
        try:
            return checked(lambda: kind.model_validate(data), ""), mapping
        except FieldError as error:
            where = self._where(mapping, error.field.partition(".")[0])
            raise FieldError(where, error.field, error.problem) from None

    def _receiver(self, data: YamlMap) -> tuple[str, tuple[bool, ...]]:
        if not isinstance(name := data.get("name"), str):
            raise InputError(
                f"{self._where(data)}: a receiver needs a name; quote it if it is null"
            )
        integrations = []
        for kind in (key for key in data if key.endswith("_configs") and data[key]):
            if not (
                isinstance(data[kind], list) and all(isinstance(e or {}, dict) for e in data[kind])
            ):
                raise InputError(f"{self._where(data, kind)}: {kind} must be a list of mappings")
            for each in (each or {} for each in data[kind]):
                # What goes to alertscore itself reaches no person.
                url = str(each.get("url"))
                if not (
                    "/webhooks/alertmanager" in url or (url, name) == ("<secret>", "alertscore")
                ):
                    given = each.get("send_resolved") or kind not in _SILENT_ON_RESOLVE
                    integrations.append(str(given).lower() in ("true", "yes", "on", "y"))
        return name, tuple(integrations)

    def _route(self, data: object, parent: Route | None, around: YamlMap) -> Route:
        given, mapping = self._section(_Route, data, around)
        own = {
            name: value
            for name in ("receiver", "group_wait", "group_interval", "repeat_interval")
            if (value := getattr(given, name)) not in (None, "")
        }
        route = replace(
            parent or Route(),
            **own,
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
        for key, names, known in (
            ("receiver", [route.receiver], self._receivers),
            ("mute_time_intervals", route.muted_in, self._intervals),
            ("active_time_intervals", route.active_in, self._intervals),
        ):
            for name in (name for name in names if name not in known):
                problem = f"{key} {quoted(name)} is not defined; {suggest(name, known)}"
                raise InputError(f"{self._where(mapping, key)}: {problem}")
        children = tuple(self._route(child, route, mapping) for child in given.routes or ())
        return replace(route, routes=children)

    def _matchers(
        self, mapping: YamlMap, side: str, equal: _Pairs, patterns: _Pairs, texts: _Texts
    ) -> tuple[Matcher, ...]:
        found = [Matcher(name, value or "") for name, value in (equal or {}).items()]
        found += [Matcher(name, value or "", True) for name, value in (patterns or {}).items()]
        try:
            found += [matcher for text in texts or () for matcher in parse_matchers(text)]
            for matcher in found:
                matcher.accepts("")
        except InputError as error:
            key = side + ("matchers" if texts else "match_re")
            raise InputError(f"{self._where(mapping, key)}: {error}") from None
        return tuple(found)

    def _inhibition(self, data: YamlMap) -> Inhibition:
        given, _ = self._section(_Inhibition, data, data)
        source, target = (
            self._matchers(
                data, side, *(getattr(given, side + k) for k in ("match", "match_re", "matchers"))
            )
            for side in ("source_", "target_")
        )
        return Inhibition(source, target, tuple(given.equal or ()))

    def _named_intervals(self, data: YamlMap) -> tuple[str, tuple[TimeInterval, ...]]:
        named, _ = self._section(_Named, data, data)
        return named.name, tuple(self._interval(each, data) for each in named.time_intervals or ())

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
                weekdays=tuple(_ranges(given.weekdays, _WEEKDAYS)),
                days_of_month=tuple(_ranges(given.days_of_month)),
                months=tuple(_ranges(given.months, _MONTHS)),
                years=tuple(_ranges(given.years)),
                location=str(zone_of(location)),
            )
        except InputError as error:
            raise InputError(f"{self._where(mapping)}: {error}") from None


def _ranges(texts: _Texts, names: Sequence[str] = ()) -> Iterator[tuple[int, int]]:
    for text in texts or ():
        words = [word.strip() for word in text.lower().split(":")]
        if len(words) > 2 or not all(
            w and (w in names or re.fullmatch(r"-?[0-9]{1,4}", w)) for w in words
        ):
            raise InputError(f"{quoted(text)} is neither one value nor a range such as 1:5")
        low, high = (names.index(w) if w in names else int(w) for w in (words[0], words[-1]))
        if low > high and (low > 0) == (high >= 0):
            raise InputError(f"the range {quoted(text)} runs backwards; a week begins on Sunday")
        yield low, high

"""Writing a mute interval into Alertmanager's file."""

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher, format_matchers
from alertscore.core.rules.routing import Route, TimeInterval
from alertscore.service.formats.routing.routing_files import WEEKDAYS, read_routing
from alertscore.service.formats.routing.routing_places import is_config
from alertscore.service.formats.text import Document, Json
from alertscore.service.formats.yaml_edits import with_item
from alertscore.service.formats.yaml_values import YamlMap, mappings_in


class Mute(Struct, frozen=True):
    name: str
    matchers: tuple[Matcher, ...]
    interval: TimeInterval
    example: Labels  # an alert that it is for, which shows under which route it belongs

    @property
    def hours(self) -> tuple[str, str]:
        start, end = (f"{minute // 60:02}:{minute % 60:02}" for minute in self.interval.times[0])
        return start, end

    @property
    def weekdays(self) -> list[str]:
        return [WEEKDAYS[day] for day, _ in self.interval.weekdays]


def with_mute(document: Document, mute: Mute, zone: str) -> Document:
    """The file with a child route that differs from its parent only in being muted."""
    by_hand = InputError(f"{document.name}: {mute.name} must be added by hand")
    before = read_routing(document, zone)
    (parent, *others) = before.root.match(mute.example)
    if others or mute.name in before.intervals:
        raise by_hand
    # A route inherits everything but its parent's intervals.
    child = replace(
        parent,
        matchers=mute.matchers,
        continues=False,
        routes=(),
        muted_in=(*parent.muted_in, mute.name),
    )
    try:
        written = _written(_config(document)["route"], before.root, parent)
        text = with_item(document.text, written, "routes", _route_item(child))
        config = _config(replace(document, text=text))
        edited = replace(document, text=with_item(text, config, "time_intervals", _named(mute)))
        after = read_routing(edited, zone)
    except (InputError, LookupError, ValueError):
        raise by_hand from None
    intervals = {**before.intervals, mute.name: (mute.interval,)}
    if after != replace(before, root=_with_child(before.root, parent, child), intervals=intervals):
        raise by_hand
    return edited


def _config(document: Document) -> YamlMap:
    config, *_ = filter(is_config, mappings_in(document.yaml_values()))
    return config


def _written(mapping: YamlMap, route: Route, wanted: Route) -> YamlMap:
    """The mapping in which a route under this one is written."""
    if route is wanted:
        return mapping
    for inner, child in zip(mapping["routes"], route.routes, strict=True):
        if any(below is wanted for below in child.walk()):
            return _written(inner, child, wanted)
    raise LookupError(wanted)


def _with_child(route: Route, parent: Route, child: Route) -> Route:
    children = [_with_child(below, parent, child) for below in route.routes]
    return replace(route, routes=(*children, child) if route is parent else tuple(children))


def _route_item(route: Route) -> Json:
    item = {
        "matchers": [format_matchers([matcher]) for matcher in route.matchers],
        "mute_time_intervals": list(route.muted_in),
    }
    return item | ({"active_time_intervals": list(route.active_in)} if route.active_in else {})


def _named(mute: Mute) -> Json:
    start, end = mute.hours
    interval: Json = {"times": [{"start_time": start, "end_time": end}]}
    if mute.weekdays:
        interval["weekdays"] = mute.weekdays
    return {"name": mute.name, "time_intervals": [interval | {"location": mute.interval.location}]}

"""Where Alertmanager's configuration is kept: Secrets, Helm values and the operators' resources."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap, mappings_in, read_yaml

_OPERATORS_KINDS = ("AlertmanagerConfig", "VMAlertmanagerConfig")
_NOBODY = "null"
_STACK = re.compile(
    r"kube-prometheus-stack|\b(alertmanagerSpec|prometheusSpec|prometheusOperator):"
)
# What kube-prometheus-stack configures unless the values say otherwise.
_STACK_DEFAULTS = """
receivers: [{name: "null"}]
route:
  receiver: "null"
  group_by: [namespace]
  repeat_interval: 12h
  routes: [{receiver: "null", matchers: [alertname=Watchdog]}]
inhibit_rules:
  - {source_matchers: [severity=critical], target_matchers: ["severity=~warning|info"],
     equal: [namespace, alertname]}
  - {source_matchers: [severity=warning], target_matchers: [severity=info],
     equal: [namespace, alertname]}
  - {source_matchers: [alertname=InfoInhibitor], target_matchers: [severity=info],
     equal: [namespace]}
  - {target_matchers: [alertname=InfoInhibitor]}
"""


class Located(Struct, frozen=True):
    """The configuration as Alertmanager would be given it."""

    document: Document  # that its lines are counted in
    config: YamlMap
    origin: str  # the file's name, with whatever was assumed


def locate(document: Document, values: Sequence[Any]) -> Located | None:
    """Find the configuration among a file's YAML values. None if it holds none."""
    mappings = list(mappings_in(list(values)))
    resources = [mapping for mapping in mappings if mapping.get("kind") in _OPERATORS_KINDS]
    inside = {id(inner) for resource in resources for inner in mappings_in(resource)}
    rest = [mapping for mapping in mappings if id(mapping) not in inside]
    base = _in_strings(document, rest) or _in_helm_values(document, rest)
    if base is None and (config := next(filter(is_config, rest), None)):
        base = Located(document, config, document.name)
    return _with_resources(base, document, resources, rest) if resources else base


def is_config(mapping: YamlMap) -> bool:
    return "route" in mapping and "receivers" in mapping


def _in_strings(document: Document, mappings: Sequence[YamlMap]) -> Located | None:
    for key, text in _strings(mappings):
        if "route" in text and "receivers" in text:
            inner = Document(f"{document.name}, in {key}", text)
            with suppress(InputError):  # a template or prose, whose error could quote a secret
                for config in filter(is_config, mappings_in(inner.yaml_values())):
                    return Located(inner, config, document.name)
    return None


def _strings(mappings: Sequence[YamlMap]) -> Iterator[tuple[str, str]]:
    for mapping in mappings:
        yield from ((key, value) for key, value in mapping.items() if isinstance(value, str))
        if mapping.get("kind") == "Secret" and isinstance(mapping.get("data"), dict):
            for key, value in mapping["data"].items():
                with suppress(ValueError):
                    yield key, base64.b64decode(str(value)).decode()


def _in_helm_values(document: Document, mappings: Sequence[YamlMap]) -> Located | None:
    for mapping in mappings:
        section = mapping.get("alertmanager")
        config = section.get("config") if isinstance(section, dict) else None
        if not isinstance(config, YamlMap):
            continue
        if _STACK.search(document.text):
            (defaults,) = read_yaml(_STACK_DEFAULTS, document.at)
            origin = f"{document.name}, over the defaults of the chart kube-prometheus-stack,"
            return Located(document, _over(defaults, config), origin)
        if is_config(config):
            return Located(document, config, f"{document.name}, without its chart's defaults,")
    return None


def _over(defaults: YamlMap, given: YamlMap) -> YamlMap:
    """Merge as Helm does: mappings by key, lists whole, and null takes a default away."""
    merged = {**defaults, **given}
    for key, value in given.items():
        if isinstance(value, YamlMap) and isinstance(defaults.get(key), YamlMap):
            merged[key] = _over(defaults[key], value)
    return _like(given, {key: value for key, value in merged.items() if value is not None})


def _like(original: YamlMap, items: Mapping[str, Any]) -> YamlMap:
    """A mapping of `items` that has the position of `original` in the file."""
    mapping = YamlMap(original.line, original.start)
    mapping.places = original.places
    mapping.update(items)
    return mapping


def _with_resources(
    base: Located | None, document: Document, resources: Sequence[YamlMap], rest: Sequence[YamlMap]
) -> Located:
    """Merge routing resources into the base configuration, as the operators do.

    Each resource's route goes first, continues, and matches only its own namespace.
    """
    first = resources[0]
    empty = {
        "route": _like(first, {"receiver": _NOBODY}),
        "receivers": [_like(first, {"name": _NOBODY})],
    }
    config = _like(base.config, base.config) if base else _like(first, empty)
    is_confined = not any(map(_lifts_confinement, rest))
    routes = []
    for resource in resources:
        metadata, spec = resource.get("metadata"), resource.get("spec")
        if not (isinstance(metadata, dict) and isinstance(spec, YamlMap)):
            raise InputError(f"{document.at(resource.line)}: it needs metadata and a spec")
        namespace = metadata.get("namespace")
        is_global = any(_names_as_global(other, metadata.get("name")) for other in rest)
        if is_confined and not (namespace or is_global):
            raise InputError(
                f"{document.at(resource.line)}: the operator lets it route only the alerts of its "
                "namespace; add metadata.namespace"
            )
        is_alone = len(resources) == 1 and base is None
        part = _respelt(spec, "" if is_alone else f"{namespace}/{metadata.get('name')}/")
        in_namespace = (
            [f"namespace={json.dumps(namespace)}"] if is_confined and not is_global else []
        )
        if isinstance(route := part.get("route"), YamlMap):
            matchers = [*_listed(route, "matchers"), *in_namespace]
            routes.append(_like(route, {**route, "matchers": matchers, "continue": True}))
        for rule in (rule for rule in _listed(part, "inhibit_rules") if isinstance(rule, dict)):
            for side in ("source_matchers", "target_matchers"):
                rule[side] = [*_listed(rule, side), *in_namespace]
        for key in ("receivers", "inhibit_rules", "time_intervals", "mute_time_intervals"):
            config[key] = [*_listed(config, key), *_listed(part, key)]
    if isinstance(root := config["route"], YamlMap):
        config["route"] = _like(root, {**root, "routes": [*routes, *_listed(root, "routes")]})
    remark = ", for its own namespace alone," if is_confined else ""
    return Located(document, config, document.name + remark)


def _listed(mapping: Mapping[str, Any], key: str) -> list[Any]:
    value = mapping.get(key) or []
    return value if isinstance(value, list) else [value]


def _lifts_confinement(mapping: YamlMap) -> bool:
    strategy = mapping.get("alertmanagerConfigMatcherStrategy")
    return (isinstance(strategy, dict) and strategy.get("type") == "None") or (
        str(mapping.get("disableNamespaceMatcher")).lower() == "true"
    )


def _names_as_global(mapping: YamlMap, name: object) -> bool:
    chosen = mapping.get("alertmanagerConfiguration")
    return isinstance(chosen, dict) and chosen.get("name") == name


def _respelt(spec: YamlMap, prefix: str) -> YamlMap:
    """A resource's spec in Alertmanager's own spelling, with the prefix on all that it names."""
    config: YamlMap = _in_snake_case(spec)
    for key in ("receivers", "time_intervals", "mute_time_intervals"):
        for named in _listed(config, key):
            if isinstance(named, dict) and isinstance(named.get("name"), str):
                named["name"] = prefix + named["name"]
    for route in mappings_in(config.get("route")):
        if isinstance(route.get("receiver"), str) and route["receiver"]:
            route["receiver"] = prefix + route["receiver"]
        for key in route.keys() & {"mute_time_intervals", "active_time_intervals"}:
            route[key] = [f"{prefix}{name}" for name in _listed(route, key)]
    return config


def _in_snake_case(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_snake_case, value))
    if not isinstance(value, YamlMap):
        return value
    items = {}
    for key, inner in value.items():
        name = re.sub(r"(?<=[a-z\d])([A-Z])", r"_\1", key).lower()
        if name in ("matchers", "source_match", "target_match") and isinstance(inner, list):
            items[name if name == "matchers" else f"{name}ers"] = list(map(_matcher, inner))
        elif name == "days_of_month" and isinstance(inner, list):
            items[name] = list(map(_days, inner))
        else:
            is_of_labels = name.endswith(("match", "match_re"))
            items[name] = inner if is_of_labels else _in_snake_case(inner)
    return _like(value, items)


def _matcher(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    sign = given.get("matchType") or ("=~" if str(given.get("regex")).lower() == "true" else "=")
    name, value = (
        json.dumps(given.get(key) or "", ensure_ascii=False) for key in ("name", "value")
    )
    return f"{name}{sign}{value}"


def _days(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return f"{given.get('start')}:{given.get('end') or given.get('start')}"

"""Helm values, by themselves or in a Flux or Argo CD resource, and edits that keep their layout."""

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.service.formats.rules.rule_files import block_in_place
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_edits import Setting, nested, with_setting
from alertscore.service.formats.yaml_values import YamlMap, mappings_in, read_yaml, to_yaml

_CHART = re.compile(r"kube-prometheus-stack|victoria-metrics-k8s-stack")
_OWN_KEYS = re.compile(  # those that no other common chart has
    r"defaultRules|customRules|additionalPrometheusRules(Map)?|prometheusOperator"
    r"|kube(Scheduler|Proxy|ControllerManager|Etcd|ApiServer)|vm(single|cluster|alert|agent)"
)
_TOP_KEYS = re.compile(
    rf"{_OWN_KEYS.pattern}|extraRules|prometheus|alertmanager|grafana|kube[A-Z]\w+|nodeExporter"
    r"|(full)?nameOverride|crds"
)
# What YAML 1.1 takes for false, zero or nothing.
_FALSE = r"false|False|FALSE|no?|No?|NO|off|Off|OFF|[+-]?0+(\.0*)?|"
# Helm's --set takes all else as text.
_TYPED_BY_SET = r"(?i)true|false|null|0|-?[1-9]\d*"


def read_values_file(paths: Sequence[Path]) -> Document | None:
    """The one file that was named, if it holds a chart's values."""
    if len(paths) != 1 or not paths[0].is_file():
        return None
    document = Document.read(paths[0])
    try:
        return document if values_in(document) is not None else None
    except InputError:  # whoever reads it as rules will say what is wrong
        return None


def values_in(document: Document) -> YamlMap | None:
    """The values in a file. None if it is another kind of file."""
    documents = [value for value in document.yaml_values() if value is not None]
    if not documents:
        return YamlMap(1)
    for holder in (holder for resource in _releases(document) for holder in _holders(resource)):
        values = holder.get("valuesObject") or holder.get("values")
        if isinstance(values, str):
            values = next(iter(block_in_place(document, holder.places["values"]) or ()), None)
        if isinstance(values, YamlMap):
            return _unwrapped(values)
    first = documents[0]
    if not (isinstance(first, YamlMap) and "kind" not in first and len(documents) == 1):
        return None
    values = _unwrapped(first)
    return values if values is not first or any(map(_TOP_KEYS.fullmatch, first)) else None


def _unwrapped(values: YamlMap) -> YamlMap:
    """The values that a wrapper chart nests under the chart's name, or else those given."""
    inner = (value for key, value in values.items() if _CHART.fullmatch(key))
    return next((value for value in inner if isinstance(value, YamlMap)), values)


def _releases(document: Document) -> list[YamlMap]:
    """The Flux or Argo CD resources in a file that install one of the charts."""
    return [resource for resource in document.yaml_values() if _is_release(resource)]


def _holders(resource: YamlMap) -> list[YamlMap]:
    """The mappings of a release that may hold its values."""
    holders = [resource.get("spec")]
    if resource.get("kind") == "Application":
        sources = (part for part in mappings_in(resource) if _CHART.search(str(part.get("chart"))))
        holders = [source.get("helm") for source in sources]
    return [holder for holder in holders if isinstance(holder, YamlMap)]


def around_values(document: Document) -> dict[str, Any]:
    """What else a Flux or Argo CD file holds: the chart's version, other values, other objects."""
    resources = [resource for resource in document.yaml_values() if value_at(resource, "kind")]
    release = next(filter(_is_release, resources), None)
    others = {
        f"{value_at(resource, 'kind')}/{value_at(resource, 'metadata', 'name')}": json.dumps(
            resource
        )
        for resource in resources
        if resource is not release
    }
    return {"spec": _without_values(value_at(release, "spec")), **others} if release else {}


def _is_release(resource: object) -> bool:
    is_kind = value_at(resource, "kind") in ("HelmRelease", "Application")
    values = value_at(resource, "spec", "values")
    # With a `chartRef`, the chart's name may stand only in another file.
    has_its_keys = isinstance(values, dict) and any(map(_OWN_KEYS.fullmatch, values))
    return is_kind and (has_its_keys or bool(_CHART.search(json.dumps(_chart_names(resource)))))


def _chart_names(resource: object) -> object:
    """The parts of a resource that name its own chart. Others name what it depends on."""
    if value_at(resource, "kind") == "Application":
        return [value_at(resource, "spec", key) for key in ("source", "sources")]
    by_reference = [value_at(resource, "spec", "chartRef"), value_at(resource, "metadata", "name")]
    return value_at(resource, "spec", "chart") or by_reference


def _without_values(value: Any) -> Any:
    if isinstance(value, list):
        return {str(number): _without_values(item) for number, item in enumerate(value)}
    if not isinstance(value, dict):
        return value
    rest = {key: _without_values(inner) for key, inner in value.items() if key != "valuesObject"}
    if "values" in rest and not value.get("valuesObject"):  # with both, only the object is read
        del rest["values"]
    return rest


def value_at(values: object, *path: str) -> Any:
    """The value under a path of keys, or None if any is missing."""
    for key in path:
        values = values.get(key) if isinstance(values, dict) else None
    return values


def helm_flag(values: object, *path: str) -> bool | None:
    """Whether a template's `if` takes a value as true. None if it is not set.

    Any text is true for Helm, also "false" in quotes, and so is any number but 0.
    """
    value, holder = value_at(values, *path), value_at(values, *path[:-1])
    if value is None:
        return None
    if not isinstance(value, str) or (isinstance(holder, YamlMap) and path[-1] in holder.in_quotes):
        return bool(value)
    return not re.fullmatch(_FALSE, value)


def effective_values(document: Document) -> Mapping[str, Any]:
    """The values that the chart gets: the file's, and over them Argo CD's `parameters`."""
    values = values_in(document) or YamlMap(1)
    for resource in _releases(document):
        for parameter in (item for helm in _holders(resource) for item in _parameters(helm)):
            *path, last = str(parameter.get("name")).split(".")
            holder = values
            for key in path:
                inner = holder.get(key)  # copied, since a YAML alias may share it
                holder[key] = deepcopy(inner) if isinstance(inner, YamlMap) else YamlMap(1)
                holder = holder[key]
            text = str(parameter.get("value") or "")
            is_text = helm_flag(parameter, "forceString") or not re.fullmatch(_TYPED_BY_SET, text)
            if is_text:
                holder[last] = text
                holder.in_quotes.add(last)
            else:
                holder[last] = None if text.lower() == "null" else text.lower()
                holder.in_quotes.discard(last)
    return values


def _parameters(helm: YamlMap) -> list[YamlMap]:
    listed = helm.get("parameters")
    return (
        [item for item in listed if isinstance(item, YamlMap)] if isinstance(listed, list) else []
    )


def with_settings(document: Document, settings: Sequence[Setting]) -> Document:
    """The file with these values set. Each edit is read back, and must change nothing else."""
    for setting in settings:
        values = values_in(document)
        assert values is not None
        by_hand = InputError(f"{document.name}: {'.'.join(setting.path)} must be set by hand")
        if isinstance(old := value_at(values, *setting.path), list) and old:
            raise by_hand  # what the list holds would be lost
        edited = replace(document, text=with_setting(document.text, values, setting))
        (wanted,) = read_yaml(to_yaml(nested(setting.path, setting.value)), document.at)
        try:
            is_right = values_in(edited) == _merged(values, wanted)
        except InputError:
            is_right = False
        if not is_right:
            raise by_hand
        document = edited
    return document


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}

"""Helm values, by themselves or in a Flux or Argo CD resource, and edits that keep their layout."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from alertscore.core.errors import InputError
from alertscore.service.formats.rules.rule_files import block_in_place
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_edits import Setting, nested, with_setting
from alertscore.service.formats.yaml_values import YamlMap, mappings_in, read_yaml, to_yaml

_CHART = re.compile(r"kube-prometheus-stack|victoria-metrics-k8s-stack")
_TOP_KEYS = re.compile(
    r"defaultRules|customRules|additionalPrometheusRules(Map)?|extraRules|prometheus(Operator)?"
    r"|alertmanager|grafana|kube[A-Z]\w+|nodeExporter|vm(single|cluster|alert|agent)"
    r"|(full)?nameOverride|crds"
)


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
    documents = [each for each in document.yaml_values() if each is not None]
    if not documents:
        return YamlMap(1)
    for resource in filter(_is_release, documents):
        holders = [value_at(resource, "spec")]
        if value_at(resource, "kind") == "Application":
            sources = (
                each for each in mappings_in(resource) if _CHART.search(str(each.get("chart")))
            )
            holders = [source.get("helm") for source in sources]
        for holder in (each for each in holders if isinstance(each, YamlMap)):
            values = holder.get("valuesObject") or holder.get("values")
            if isinstance(values, str):
                values = next(iter(block_in_place(document, holder.places["values"]) or ()), None)
            if isinstance(values, YamlMap):
                return values
    first = documents[0]
    is_bare = isinstance(first, YamlMap) and "kind" not in first and len(documents) == 1
    return first if is_bare and any(map(_TOP_KEYS.fullmatch, first)) else None


def around_values(document: Document) -> dict[str, Any]:
    """What else a Flux or Argo CD file holds: the chart's version, other values, other objects."""
    resources = [each for each in document.yaml_values() if value_at(each, "kind")]
    release = next(filter(_is_release, resources), None)
    others = {
        f"{value_at(each, 'kind')}/{value_at(each, 'metadata', 'name')}": json.dumps(each)
        for each in resources
        if each is not release
    }
    return {"spec": _without_values(value_at(release, "spec")), **others} if release else {}


def _is_release(resource: object) -> bool:
    is_kind = value_at(resource, "kind") in ("HelmRelease", "Application")
    return is_kind and bool(_CHART.search(json.dumps(resource)))


def _without_values(value: Any) -> Any:
    if isinstance(value, list):
        return {str(number): _without_values(item) for number, item in enumerate(value)}
    if not isinstance(value, dict):
        return value
    kept = {key: _without_values(each) for key, each in value.items() if key != "valuesObject"}
    if "values" in kept and not value.get("valuesObject"):  # with both, only the object is read
        del kept["values"]
    return kept


def value_at(values: object, *path: str) -> Any:
    for key in path:
        values = values.get(key) if isinstance(values, dict) else None
    return values


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on")


def is_false(value: object) -> bool:
    return str(value).lower() in ("false", "no", "off")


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

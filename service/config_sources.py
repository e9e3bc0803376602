"""Reading the settings. Flags beat ALERTSCORE_* variables, which beat the file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alertscore.core.errors import InputError
from alertscore.service.config import Config
from alertscore.service.formats.fields import FieldError, checked
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap

_PREFIX = "ALERTSCORE_"


def file_or_url(text: str) -> dict[str, str]:
    """The `alertmanager` settings for one word that is either an address or a file."""
    is_address = "://" in text or (re.search(r":[0-9]+/?$", text) and not Path(text).exists())
    return {"url" if is_address else "file": text}


def _variables() -> dict[str, Any]:
    """The settings that ALERTSCORE_* variables give, nested as in the file."""
    if not any(name.upper().startswith(_PREFIX) for name in os.environ):
        return {}  # spares every command a slow import
    from pydantic_settings import BaseSettings, EnvSettingsSource

    class Environment(BaseSettings, Config):
        """Only a list of fields for the reader; `Config` does the checking."""

        model_config = {"enable_decoding": False}

    return EnvSettingsSource(
        Environment, env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
    )()


def parse_config(data: Mapping[str, Any]) -> Config:
    """Check settings. The zone and date order come first, since other settings are times."""
    about_times = {name: data[name] for name in ("timezone", "date_order") if name in data}
    times = checked(lambda: Config.model_validate(about_times), "").times()
    return checked(lambda: Config.model_validate(_layered(data, {}), context=times), "")


def load_config(path: Path | None = None, **flags: Any) -> Config:
    """Read the settings from a file, the environment and flags, each overriding the one before.

    `flags` are settings by name, with `__` between levels; None means not given.
    """
    document = Document.read(path) if path else Document("", "")
    documents = document.yaml_values() if path else []
    file = documents[0] if documents and documents[0] else {}
    if not isinstance(file, dict):
        raise InputError(f"{path}: must be a mapping of settings, such as `listen: 127.0.0.1:9877`")
    overrides = _layered(_variables(), {})
    if place := flags.pop("alertmanager", None):
        overrides = _layered(overrides, {"alertmanager": {"file": None} | file_or_url(place)})
    for name, value in flags.items():
        if value is not None:
            section, _, key = name.rpartition("__")
            overrides = _layered(overrides, {section: {key: value}} if section else {key: value})
    data = _layered(file, overrides)
    try:
        config = parse_config(data)
    except FieldError as error:
        steps = error.field.split(".")
        is_from_file = path and not _holds(overrides, steps)
        where = document.at(_line(file, steps)) if is_from_file else ""
        raise FieldError(where, error.field, error.problem) from None
    if config.token_file and not config.token:
        text = Document.read(config.token_file).text
        config.token = checked(
            lambda: Config.model_validate({"token": text}), str(config.token_file)
        ).token
    if path:
        config._file = path
        config.shadow.files = [path.parent / file for file in config.shadow.files]
        if not _holds(overrides, ["failures"]):
            config.failures = [path.parent / file for file in config.failures]
        if config.alertmanager.file and not _holds(overrides, ["alertmanager", "file"]):
            config.alertmanager.file = path.parent / config.alertmanager.file
    return config


def _layered(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `top` over `base`, at every depth. A server given as one word becomes a mapping."""
    result = dict(base)
    if isinstance(result.get("prometheus"), str):
        result["prometheus"] = {"url": result["prometheus"]}
    if isinstance(result.get("alertmanager"), str):
        result["alertmanager"] = file_or_url(result["alertmanager"])
    for key, value in top.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = _layered(result[key], value) if both else value
    return result


def _holds(data: object, steps: list[str]) -> bool:
    """Whether nested mappings have a value at this path of keys."""
    return not steps or (
        isinstance(data, dict) and steps[0] in data and _holds(data[steps[0]], steps[1:])
    )


def _line(data: object, steps: list[str], line: int = 1) -> int:
    """The line of the deepest key on this path that the file has."""
    if steps and isinstance(data, YamlMap) and steps[0] in data.places:
        return _line(data[steps[0]], steps[1:], data.places[steps[0]].line)
    if steps and isinstance(data, list) and steps[0].isdigit():
        return _line(data[int(steps[0])], steps[1:], line)
    return line

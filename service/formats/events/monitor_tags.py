"""What a monitor's name and tags say about its outages."""

from collections.abc import Iterable
from typing import Any

from alertscore.core.labels import joined


def from_tags(tags: Iterable[str]) -> dict[str, Any]:
    """Read tags as an incident's `labels` and `rules`.

    `kind:disk` or `kind=disk` is a label, `prod` is prod=true, and `rule:NAME` names a rule.
    A tag that is repeated stands for any of its values.
    """
    values: dict[str, list[str]] = {}
    rules = []
    for tag in tags:
        name, _, value = tag.partition("=" if "=" in tag else ":")
        if name.strip() == "rule" and value.strip():
            rules.append(value.strip())
        elif name.strip():
            values.setdefault(name.strip(), []).append(value.strip() or "true")
    return {"labels": {name: joined(given) for name, given in values.items()}, "rules": rules}


def kuma_fields(name: str, tags: Iterable[tuple[str, str | None]]) -> dict[str, Any]:
    """The `title`, `labels` and `rules` of an outage of one of Uptime Kuma's monitors."""
    fields = from_tags(f"{tag}={value}" if value else tag for tag, value in tags)
    fields["labels"].setdefault("monitor_name", name)
    return fields | {"title": f"{name} is down"}

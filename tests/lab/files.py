"""Writing a generated world's rules, incident log and truth."""

from __future__ import annotations

import csv
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from model import Outcome, Rule, World


def write_yaml(path: Path, document: dict[str, Any]) -> None:
    path.write_text(yaml.safe_dump(document, sort_keys=False, width=200))


def write_rules(path: Path, rules: list[Rule]) -> None:
    """Write the rules in name order, so that their place gives no verdict away."""
    entries = [
        {
            "alert": rule.name,
            "expr": rule.expr,
            **({"for": f"{rule.hold}m"} if rule.hold else {}),
            "labels": {"severity": rule.severity},
            "annotations": {"summary": rule.summary},
        }
        for rule in sorted(rules, key=lambda r: r.name)
    ]
    write_yaml(path, {"groups": [{"name": "homelab", "rules": entries}]})


def write_incident_log(path: Path, world: World) -> None:
    def remembered(minute: int) -> str:
        blurred = world.unix(minute + int(world.rng.integers(-7, 8)))
        moment = datetime.fromtimestamp(round(blurred / 300) * 300, UTC)
        return moment.strftime("%Y-%m-%dT%H:%M:%SZ")

    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["title", "start", "end", "host"])
        for i in world.incidents:
            if i.recorded:
                host = i.hosts[0] if len(i.hosts) == 1 else ""
                writer.writerow([i.title, remembered(i.start), remembered(i.end), host])


def write_truth(path: Path, world: World, rules: list[Rule], outcome: Outcome) -> None:
    def verdict(rule: Rule) -> dict[str, Any]:
        entry: dict[str, Any] = {"verdict": rule.verdict, "why": rule.why}
        if rule.of:
            entry["of"] = rule.of
        if rule.fix:
            entry["fix"] = {"expr": rule.fix.expr, "for": f"{rule.fix.hold}m"}
        return entry

    truth = {
        "start": world.start,
        "end": world.end,
        "incidents": [
            {
                "id": i.id,
                "title": i.title,
                "start": world.unix(i.start),
                "end": world.unix(i.end),
                "hosts": i.hosts,
                "recorded": i.recorded,
                "caught_by": i.caught_by,
                "should_have": i.should_have,
                "telltale": i.telltale,
            }
            for i in world.incidents
        ],
        "firings": [
            {
                "rule": f.episode.rule.name,
                "labels": f.episode.labels,
                "start": world.unix(f.episode.start),
                "end": world.unix(f.episode.end),
                "role": f.role,
                "incident": f.cause.incident,
            }
            for f in outcome.firings
        ],
        "rules": {rule.name: verdict(rule) for rule in rules},
    }
    path.write_text(json.dumps(truth, indent=1) + "\n")

"""Short ways to write events, and to read results."""

import json
import os
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from alertscore.core.times import MINUTE, format_time

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
PUBLIC_DATA = ROOT.parent / "shared" / "data"
T0 = 1_772_323_200_000  # 2026-03-01T00:00:00Z


def missing(reason):
    """In CI, a test must not pass by absence."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def public_data(path):
    """Other people's data is not ours to ship, so a test on it skips even in CI."""
    if not (PUBLIC_DATA / path).exists():
        pytest.skip(f"the public data set {path} is not in ../shared/data")
    return PUBLIC_DATA / path


def payload(name):
    return json.loads((DATA / f"payloads/{name}.json").read_text())


def at(minutes):
    return None if minutes is None else format_time(T0 + round(minutes * MINUTE))


def event(kind, start, end=None, **fields):
    return {"type": kind, "start": at(start), "end": at(end), **fields}


def alert(start, end=None, rule="R", **fields):
    return event("alert", start, end, rule=rule, **fields)


def incident(start, end=None, **fields):
    return event("incident", start, end, **fields)


def cells(entry):
    counts = entry.get("events", entry)
    return counts["tp"], counts["fp"], counts["fn"]


def by_rule(result):
    return {entry["rule"]: entry for entry in result["rules"]}


def spans(entry):
    return [(item["start"], item["end"]) for item in entry["alerts"]]


def samples(values, start=0):
    """One a minute, as (seconds, value); None is a gap."""
    return [(T0 // 1000 + 60 * (start + n), v) for n, v in enumerate(values) if v is not None]


def metrics_csv(series):
    """From {instance: values}."""
    rows = (f"{t},{name},{v}\n" for name, values in series.items() for t, v in samples(values))
    return "timestamp,instance,value\n" + "".join(rows)


def rule_file(*rules, **group):
    return json.dumps({"groups": [{"name": "g", **group, "rules": list(rules)}]})


def rule(expr, name="R", hold=None, **fields):
    return {"alert": name, "expr": expr, **({"for": hold} if hold else {}), **fields}


def metric(text, name, **labels):
    found = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"alertscore_{name}" and labels.items() <= sample.labels.items()
    ]
    assert len(found) <= 1, found
    return found[0] if found else None

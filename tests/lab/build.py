"""Machinery for a generated Prometheus world: series, causes, blocks and truth.

Inside this module time is a minute index from the start of the window, and every
span is half open. Unix seconds appear only in what is written out.
"""

from __future__ import annotations

import csv
import json
import re
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml
from numpy.typing import NDArray

STEP = 60
HOUR = 60
DAY = 24 * HOUR
MINUTES = 21 * DAY
POINTS_PER_QUERY = 7 * DAY  # Prometheus refuses more than 11,000.

Floats = NDArray[np.float64]
Labels = dict[str, str]
Role = Literal[
    "detection",
    "early_warning",
    "blast_radius",
    "aftermath",
    "routine",
    "noise",
    "stuck",
    "reminder",
]
Verdict = Literal[
    "good",
    "quiet",
    "noisy",
    "routine",
    "flapping",
    "blind",
    "stuck",
    "duplicate",
    "dead",
    "reminder",
]
CATCHES = ("detection", "early_warning")


class StoryError(AssertionError):
    """The generated world does not tell the story it was meant to."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise StoryError(message)


@dataclass(frozen=True)
class Fix:
    expr: str
    hold: int


@dataclass(frozen=True)
class Rule:
    name: str
    expr: str
    hold: int  # The rule's `for`, in minutes.
    severity: str
    summary: str
    verdict: Verdict
    why: str
    of: str | None = None
    fix: Fix | None = None


@dataclass
class Incident:
    id: str
    title: str
    start: int
    end: int
    hosts: list[str]
    caught_by: list[str] = field(default_factory=list)
    echoed_by: list[str] = field(default_factory=list)  # Blast radius and aftermath.
    should_have: list[str] = field(default_factory=list)
    telltale: list[str] = field(default_factory=list)
    recorded: bool = True


@dataclass(frozen=True)
class Cause:
    """Why a series was moved, and so what an alert on that movement means."""

    name: str
    role: Role
    incident: str | None = None


@dataclass
class Series:
    """A gauge, or a counter held as its per-second rate until it is written."""

    name: str
    labels: Labels
    host: str | None  # The machine that exports it; None for Prometheus's own side.
    values: Floats  # NaN where there is no sample.
    digits: int
    marks: list[tuple[int, int, Cause]] = field(default_factory=list)

    def put(self, cause: Cause, start: int, end: int, values: float | Floats) -> None:
        """Overwrite a span, clipped to the window, and remember who did."""
        low, high = max(start, 0), min(end, MINUTES)
        if low < high:
            span = np.broadcast_to(values, end - start)
            self.values[low:high] = span[low - start : high - start]
            self.marks.append((low, high, cause))

    def causes(self, start: int, end: int) -> set[Cause]:
        return {cause for low, high, cause in self.marks if low < end and start < high}


@dataclass
class Episode:
    """One unbroken run of a rule's expression returning one label set."""

    rule: Rule
    labels: Labels
    active: int
    start: int  # When `for` is met; at or past `end` if it only ever was pending.
    end: int


@dataclass
class Firing:
    episode: Episode
    role: Role
    cause: Cause


class World:
    def __init__(self, seed: int, end: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.end = end - end % STEP
        self.start = self.end - MINUTES * STEP
        self.series: list[Series] = []
        self.incidents: list[Incident] = []
        self.unscraped: dict[str, list[tuple[int, int]]] = {}
        self.boots: dict[str, list[int]] = {}

    def unix(self, minute: int) -> int:
        return self.start + minute * STEP

    def add(
        self,
        name: str,
        labels: Labels,
        host: str | None,
        values: float | Floats,
        digits: int = 0,
    ) -> None:
        array = np.full(MINUTES, values, dtype=np.float64)
        self.series.append(Series(name, labels, host, array, digits))

    def select(self, metric: str, /, **labels: str) -> list[Series]:
        return [s for s in self.series if s.name == metric and labels.items() <= s.labels.items()]

    def one(self, metric: str, /, **labels: str) -> Series:
        (series,) = self.select(metric, **labels)
        return series

    def samples(self, series: Series) -> Floats:
        """What was scraped: counters summed and reset at boot, outages left empty."""
        values = series.values.copy()
        host = series.host or ""
        if series.name.endswith("_total") or series.name == "node_vmstat_oom_kill":
            values = np.cumsum(values * STEP) + np.median(values) * 9 * DAY * STEP
            for boot in sorted(self.boots.get(host, [])):
                values[boot:] -= values[boot - 1]
        for start, end in self.unscraped.get(host, []):
            values[start:end] = np.nan
        return values.round(series.digits)


# Blocks


def selector(name: str, labels: Labels) -> str:
    pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in sorted(labels.items()))
    return f"{name}{{{pairs}}}"


def metric_text(world: World) -> Iterator[str]:
    times = np.arange(world.start, world.end, STEP)
    for series in world.series:
        values = world.samples(series)
        present = ~np.isnan(values)
        kept = values[present] if series.digits else values[present].astype(np.int64)
        head = selector(series.name, series.labels)
        rows = zip(kept.tolist(), times[present].tolist(), strict=False)
        yield "".join([f"{head} {value} {at}\n" for value, at in rows])


def alert_text(world: World, episodes: list[Episode]) -> Iterator[str]:
    for episode in sorted(episodes, key=lambda e: e.active):
        labels = {**episode.labels, "alertname": episode.rule.name}
        pending = selector("ALERTS", {**labels, "alertstate": "pending"})
        firing = selector("ALERTS", {**labels, "alertstate": "firing"})
        for_state = selector("ALERTS_FOR_STATE", labels)
        for minute in range(episode.active, episode.end):
            at = world.unix(minute)
            yield f"{pending if minute < episode.start else firing} 1 {at}\n"
            yield f"{for_state} {world.unix(episode.active)} {at}\n"


def write_blocks(text: Iterable[str], scratch: Path, tsdb: Path) -> None:
    source = scratch / "samples.om"
    with source.open("w") as file:
        file.writelines(text)
        file.write("# EOF\n")
    subprocess.run(
        [
            "promtool",
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "--quiet",
            "--max-block-duration=39366h",
            str(source),
            str(tsdb),
        ],
        check=True,
    )


# Rule evaluation


@contextmanager
def prometheus(tsdb: Path, scratch: Path) -> Iterator[str]:
    """Serve the blocks on a free loopback port, scraping nothing."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    config, log = scratch / "empty.yml", scratch / "prometheus.log"
    config.write_text("{}\n")
    with log.open("w") as stderr:
        server = subprocess.Popen(
            [
                "prometheus",
                f"--config.file={config}",
                f"--storage.tsdb.path={tsdb}",
                "--storage.tsdb.retention.time=10y",
                f"--web.listen-address={address}",
            ],
            stderr=stderr,
        )
    try:
        deadline = time.monotonic() + 60
        while "ready to receive web requests" not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Prometheus did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait()


def evaluate(world: World, url: str, rule: Rule, fix: Fix | None = None) -> list[Episode]:
    """Run a rule, or its fix, at every minute and apply `for`."""
    expr, hold = (fix.expr, fix.hold) if fix else (rule.expr, rule.hold)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    active: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for first in range(0, MINUTES, POINTS_PER_QUERY):
        last = min(first + POINTS_PER_QUERY, MINUTES) - 1
        query = urllib.parse.urlencode(
            {"query": expr, "start": world.unix(first), "end": world.unix(last), "step": STEP}
        )
        with opener.open(f"{url}/api/v1/query_range?{query}", timeout=120) as reply:
            results = json.load(reply)["data"]["result"]
        for result in results:
            labels = {**result["metric"], "severity": rule.severity}
            labels.pop("__name__", None)
            active.setdefault(tuple(sorted(labels.items())), []).extend(
                (int(at) - world.start) // STEP for at, _ in result["values"]
            )
    episodes = []
    for key, minutes in sorted(active.items()):
        for run in np.split(np.array(minutes), np.flatnonzero(np.diff(minutes) > 1) + 1):
            first, last = int(run[0]), int(run[-1])
            episodes.append(Episode(rule, dict(key), first, first + hold, last + 1))
    return episodes


def attribute(world: World, episode: Episode, expr: str) -> Firing:
    """Find the one injected cause that moved the series this alert was computed from."""
    if expr == "vector(1)":
        return Firing(episode, "reminder", Cause("heartbeat", "reminder"))
    words = set(re.findall(r"\w+", expr))
    ranges = re.findall(r"\[(\d+)([mh])\]", expr)
    reach = max((int(n) * (HOUR if unit == "h" else 1) for n, unit in ranges), default=0)
    causes: set[Cause] = set()
    for series in world.series:
        agrees = all(series.labels.get(k, v) == v for k, v in episode.labels.items())
        modes = re.findall(r'mode="(\w+)"', expr)
        if modes and series.labels.get("mode") not in modes:
            continue
        if series.name in words and agrees:
            causes |= series.causes(episode.active - reach, episode.start + 1)
    require(
        len(causes) == 1,
        f"{episode.rule.name} {episode.labels} at minute {episode.start} "
        f"should have exactly one cause, not {causes}",
    )
    (cause,) = causes
    role = cause.role
    if role == "detection":
        incident = next(i for i in world.incidents if i.id == cause.incident)
        if episode.start < incident.start:
            role = "early_warning"
    return Firing(episode, role, cause)


def firings_of(world: World, episodes: list[Episode], fix: Fix | None = None) -> list[Firing]:
    fired = sorted((e for e in episodes if e.start < e.end), key=lambda e: e.start)
    return [attribute(world, e, fix.expr if fix else e.rule.expr) for e in fired]


@dataclass
class Outcome:
    episodes: list[Episode]
    firings: list[Firing]
    fixed: dict[str, list[Firing]]  # What each rule's fix would have fired.

    def of(self, rule: str) -> list[Firing]:
        return [f for f in self.firings if f.episode.rule.name == rule]


def record(world: World, rules: list[Rule], tsdb: Path) -> Outcome:
    """Evaluate the rules over the metrics, then write metrics and alerts together."""
    metrics = list(metric_text(world))
    with tempfile.TemporaryDirectory(dir=tsdb.parent) as folder:
        scratch = Path(folder)
        write_blocks(metrics, scratch, scratch / "tsdb")
        with prometheus(scratch / "tsdb", scratch) as url:
            episodes = [e for rule in rules for e in evaluate(world, url, rule)]
            fixed = {
                rule.name: firings_of(world, evaluate(world, url, rule, rule.fix), rule.fix)
                for rule in rules
                if rule.fix
            }
        outcome = Outcome(episodes, firings_of(world, episodes), fixed)
        write_blocks([*metrics, *alert_text(world, episodes)], scratch, tsdb)
    return outcome


# Files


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

"""Running a generated world through a real Prometheus, and finding each firing's cause."""

from __future__ import annotations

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
from pathlib import Path

import numpy as np
from model import (
    DAY,
    HOUR,
    MINUTES,
    STEP,
    Cause,
    Episode,
    Firing,
    Fix,
    Labels,
    Outcome,
    Rule,
    World,
    require,
)

POINTS_PER_QUERY = 7 * DAY  # Prometheus refuses more than 11,000.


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

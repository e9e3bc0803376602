"""Generated metrics and incidents, and five rules that each go wrong in their own way, or not."""

from dataclasses import dataclass, field

import numpy as np

from alertscore.core.arrays import Floats
from alertscore.core.times import DAY, MINUTE, Millis, format_time
from alertscore.service.formats.metric_files import Samples

RULES = """\
groups:
  - name: homelab
    rules:
      - alert: HostDown
        expr: up == 0
        for: 2m
        annotations: {covers: '{kind="host"}'}
      - alert: CpuHigh
        expr: cpu_percent > 70
        for: 1m
        annotations: {covers: '{kind="cpu"}'}
      - alert: SiteSlow
        expr: probe_duration_seconds > 1
        annotations: {covers: '{kind="web"}'}
      - alert: DiskErrors
        expr: disk_errors_last_day > 0
        annotations: {covers: '{kind="disk"}'}
      - alert: MemoryLow
        expr: memory_available_percent < 3
        for: 10m
        annotations: {covers: '{kind="memory"}'}
"""

CANDIDATE = """\
- alert: CpuHigh
  expr: cpu_percent > 85
  for: 10m
"""

HOSTS = ("nas", "pi", "proxmox")
_MINUTES = 30 * DAY // MINUTE
_TROUBLE = {
    "host": (11, "unreachable"),
    "cpu": (12, "pinned by a runaway process"),
    "web": (7, "serving pages slowly"),
    "disk": (4, "had a disk drop out"),
    "memory": (9, "ran out of memory"),
}


@dataclass
class Homelab:
    samples: list[Samples] = field(default_factory=list)
    events: list[dict[str, object]] = field(default_factory=list)


def generate(now: Millis) -> Homelab:
    """The same month every time, ending now."""
    random, lab = np.random.default_rng(7), Homelab()
    times = (now // MINUTE - np.arange(_MINUTES)[::-1]) * MINUTE
    values = {host: _quiet(random) for host in HOSTS}
    kinds = [kind for kind, (count, _) in _TROUBLE.items() for _ in range(count)]
    slot = (_MINUTES - 600) // len(kinds)
    for number, kind in enumerate(random.permutation(kinds).tolist()):
        host = HOSTS[random.integers(len(HOSTS))]
        first = 200 + number * slot + int(random.integers(slot - 200))
        after = first + int(random.integers(30, 100))
        _disturb(values[host], kind, slice(first, after), random)
        lab.events.append(
            {
                "title": f"{host} {_TROUBLE[kind][1]}",
                "labels": {"instance": host, "kind": kind},
                "start": format_time(int(times[first])),
                "end": format_time(int(times[after])),
                "source": "generated",
            }
        )
    for host, metrics in values.items():
        for name, series in metrics.items():
            lab.samples.append(
                Samples({"__name__": name, "instance": f"{host}:9100"}, times, series.round(2))
            )
    return lab


def _quiet(random: np.random.Generator) -> dict[str, Floats]:
    def wander(level: float, spread: float) -> Floats:
        slow = np.convolve(random.normal(size=_MINUTES), np.ones(90) / 90**0.5, mode="same")
        return level + spread * (slow + 0.3 * random.normal(size=_MINUTES))

    cpu = wander(22, 5) + 8 * np.sin(np.arange(_MINUTES) * 2 * np.pi * MINUTE / DAY)
    for first in random.integers(_MINUTES - 40, size=24):  # backups and updates: busy, not broken
        brief = random.random() < 0.6
        cpu[first : first + (random.integers(2, 8) if brief else 30)] = random.uniform(
            72, 99 if brief else 82
        )
    up = np.ones(_MINUTES)
    up[random.integers(_MINUTES, size=8)] = 0  # single failed scrapes
    return {
        "up": up,
        "cpu_percent": cpu.clip(1, 100),
        "probe_duration_seconds": wander(0.25, 0.04).clip(0.05),
        "disk_errors_last_day": np.zeros(_MINUTES),
        "memory_available_percent": wander(45, 6),
    }


def _disturb(
    metrics: dict[str, Floats], kind: str, during: slice, random: np.random.Generator
) -> None:
    length = during.stop - during.start
    if kind == "host":
        metrics["up"][during] = 0
    elif kind == "cpu":
        metrics["cpu_percent"][during] = random.uniform(91, 100, length)
    elif kind == "web":
        wave = 1.1 + 0.5 * np.sin(np.arange(length) * 0.6) + random.normal(0, 0.05, length)
        metrics["probe_duration_seconds"][during] = wave
    elif kind == "disk":
        metrics["disk_errors_last_day"][during.start + 1 : during.stop + DAY // MINUTE] += 12
    else:
        floor = 1.5 if random.random() < 0.25 else random.uniform(4, 8)
        metrics["memory_available_percent"][during] = floor + random.uniform(0, 1, length)

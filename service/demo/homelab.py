"""A generated homelab: its rules, a month of metrics, and a log of outages that forgets two."""

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Floats
from alertscore.core.record.snapshots import Samples
from alertscore.core.times import DAY, HOUR, MINUTE, Millis, format_time

_RULES = (
    ("HostDown", "up == 0", "2m"),
    ("ExporterUnreachable", "up < 1", "5m"),
    ("HostRebooted", "uptime_seconds < 600", "0s"),
    ("CpuHigh", "cpu_percent > 70", "1m"),
    ("IoWaitHigh", "iowait_percent > 25", "5m"),
    ("SiteSlow", "probe_duration_seconds > 1", "0s"),
    ("MemoryLow", "memory_available_percent < 3", "10m"),
    ("DiskAlmostFull", "disk_free_percent < 10", "5m"),
    ("RaidDegraded", "raid_failed_disks > 0", "2m"),
    ("CollectorBroken", "collector_errors > 0", "15m"),
    ("CertificateExpiring", "certificate_days_left < 14", "1h"),
    ("UpsOnBattery", "ups_on_battery == 1", "1m"),
    ("NasTooHot", 'temperature_celsius{host="nas"} > 75', "10m"),
    ("BoardTooHot", "temperature_celsius > 90", "5m"),
    ("TwoDisksFailed", "raid_failed_disks > 1", "0s"),
    ("ClockOff", "clock_offset_seconds > 0.5", "10m"),
)

RULES = "groups:\n  - name: homelab\n    rules:\n" + "".join(
    f"      - alert: {name}\n        expr: {expr}\n        for: {hold}\n"
    for name, expr, hold in _RULES
)

# What two rules were until so many days ago. The first change loses outages, and the second holds.
EARLIER = (
    (29, "MemoryLow", "memory_available_percent < 15"),
    (9, "BoardTooHot", "temperature_celsius > 85"),
)

CANDIDATE = """\
- alert: CpuHigh
  expr: cpu_percent > 85
  for: 10m
"""

ROUTES = """\
route:
  receiver: chat
  group_by: [alertname]
  routes:
    - {matchers: ['alertname=~".*Down"'], receiver: phone}
receivers:
  - {name: chat, discord_configs: [{}]}
  - {name: phone, pushover_configs: [{}]}
"""

HOSTS = ("nas", "pi", "proxmox")
_MINUTES = 30 * DAY // MINUTE
_DAY = DAY // MINUTE
# How often each happens, and what the log calls it.
_TROUBLE = {
    "host": (4, "unreachable"),
    "cpu": (12, "pinned by a runaway process"),
    "web": (3, "serving pages slowly"),
    "disk": (1, "ran out of disk"),
    "memory": (3, "ran out of memory"),
    "cable": (1, "crawling on a bad cable"),
    "forgotten host": (1, ""),
    "forgotten raid": (1, ""),
}


class Homelab(Struct):
    samples: list[Samples] = []
    events: list[dict[str, object]] = []


def generate(now: Millis) -> Homelab:
    """The same month every time, ending now."""
    random = np.random.default_rng(7)
    lab = Homelab()
    times = (now // MINUTE - np.arange(_MINUTES)[::-1]) * MINUTE
    values = {host: _quiet(random) for host in HOSTS}
    values["pi"]["collector_errors"][-9 * _DAY :] = 1
    values["pi"]["certificate_days_left"] -= 50
    for night in np.flatnonzero(times % DAY == 2 * HOUR).tolist():  # the backup
        first = night + int(random.integers(10))
        values["nas"]["iowait_percent"][first : first + int(random.integers(25, 45))] = 45
    kinds = [kind for kind, (count, _) in _TROUBLE.items() for _ in range(count)]
    # Each trouble gets a slot of the month to itself, with some hours of calm before it.
    slot = (_MINUTES - 600) // len(kinds)
    for number, kind in enumerate(random.permutation(kinds).tolist()):
        host = HOSTS[random.integers(len(HOSTS))]
        first = 400 + number * slot + int(random.integers(slot - 400))
        after = first + int(random.integers(30, 100))
        _disturb(values[host], kind.removeprefix("forgotten "), slice(first, after), random)
        _, title = _TROUBLE[kind]
        if not title:
            continue
        lab.events.append(
            {
                "title": f"{host} {title}",
                "labels": {"host": host},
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
    """One host's metrics, a value a minute, with everyday noise and nothing wrong."""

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
        "uptime_seconds": 1e6 + 60.0 * np.arange(_MINUTES),
        "iowait_percent": wander(3, 0.6).clip(0),
        "disk_free_percent": wander(40, 1),
        "raid_failed_disks": np.zeros(_MINUTES),
        "collector_errors": np.zeros(_MINUTES),
        "certificate_days_left": 88 - np.arange(_MINUTES) / _DAY,
        "temperature_celsius": wander(48, 3),
        "link_speed_mbps": np.full(_MINUTES, 1000.0),  # no rule reads it, so `explain` finds it
        "clock_offset_seconds": wander(0.01, 0.002),
        "memory_available_percent": wander(45, 6),
    }


def _disturb(
    metrics: dict[str, Floats], kind: str, during: slice, random: np.random.Generator
) -> None:
    """Write one kind of trouble into a host's metrics."""
    length = during.stop - during.start
    around = slice(during.start - 60, during.stop + 60)
    # No busy spell of the CPU should meet an outage by chance.
    metrics["cpu_percent"][around] = metrics["cpu_percent"][around].clip(max=45)
    if kind == "host":
        metrics["up"][during] = 0
        metrics["uptime_seconds"][during.stop :] = 60 * np.arange(_MINUTES - during.stop)
    elif kind == "cpu":
        metrics["cpu_percent"][during] = random.uniform(91, 100, length)
    elif kind == "web":
        wave = 1.1 + 0.5 * np.sin(np.arange(length) * 0.6) + random.normal(0, 0.05, length)
        metrics["probe_duration_seconds"][during] = wave
    elif kind == "disk":
        metrics["disk_free_percent"][during.start - 360 : during.start] = np.linspace(40, 0.5, 360)
        metrics["disk_free_percent"][during] = 0.5
    elif kind == "cable":
        metrics["link_speed_mbps"][during] = 100
    elif kind == "raid":
        metrics["raid_failed_disks"][during] = 1
    elif kind == "memory":
        metrics["memory_available_percent"][during] = random.uniform(4, 8) + random.uniform(
            0, 1, length
        )

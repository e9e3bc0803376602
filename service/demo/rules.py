"""A generated homelab's rules. Between them they have every finding."""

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

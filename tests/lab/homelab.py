"""Generate three weeks of a six-host homelab, with the truth about every alert.

The data is generated and the truth is model-labelled; see README.md.

Prometheus and the blackbox exporter run on a box of their own, which shares a UPS
with the router and reaches everything else through it. All clocks are in UTC.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import files
import numpy as np
import recording
from checks import check_incidents, check_rules
from config import ALERTMANAGER, PROMETHEUS, RULES
from hosts import ARRAY_DRIVES, CONTAINERS, HOSTS, SITES, WAN_BYTES
from model import (
    DAY,
    HOUR,
    MINUTES,
    STEP,
    Cause,
    Floats,
    Incident,
    Series,
    World,
)

T = TypeVar("T")
GIB = 2**30


def direct(incident: Incident) -> Cause:
    return Cause(incident.id, "detection", incident.id)


def knock_on(incident: Incident) -> Cause:
    return Cause(incident.id, "blast_radius", incident.id)


def aftermath(incident: Incident) -> Cause:
    return Cause(incident.id, "aftermath", incident.id)


class Homelab(World):
    def __init__(self, seed: int, end: int) -> None:
        super().__init__(seed, end)
        self.midnight = -self.start % (DAY * STEP) // STEP
        self.clock = (np.arange(MINUTES) - self.midnight) % DAY / DAY
        self.backups: dict[int, int] = {}  # When each night's backup starts, by midnight.

        for host in HOSTS:
            self.add_host(host)
        self.add_extras()
        self.add_storage()
        self.add_containers()
        self.add_sites()

        self.nightly_backups()
        self.weekly_scrubs()
        self.tell_incidents()
        self.stuck_collector()
        self.expiring_certificate()
        self.harmless_bursts()
        self.follow_the_cpu()
        self.harmless_blips()

    # Chance

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def span(self, day: int, hours: tuple[int, int], length: tuple[int, int]) -> tuple[int, int]:
        start = day + self.between(hours[0] * HOUR, hours[1] * HOUR)
        return start, start + self.between(*length)

    def wander(self, memory: int) -> Floats:
        """Unit noise that takes about `memory` minutes to forget itself."""
        kernel = np.exp(-np.arange(5 * memory) / memory)
        white = self.rng.normal(size=MINUTES + len(kernel) - 1)
        return np.clip(np.convolve(white, kernel / np.linalg.norm(kernel), "valid"), -3, 3)

    def daily(self, peak_hour: int) -> Floats:
        return np.cos(2 * np.pi * (self.clock - peak_hour / 24))

    def usage(self, typical: float) -> Floats:
        """A skewed, positive level that peaks in the evening."""
        swing = 0.4 * self.daily(20) + 0.18 * self.wander(90) + 0.18 * self.wander(2)
        return typical * np.exp(swing)

    # The lab on a good day

    def node(self, metric: str, host: str, /, **labels: str) -> Series:
        return self.one(metric, instance=f"{host}:9100", **labels)

    def site(self, metric: str, host: str) -> Series:
        return self.one(metric, instance=SITES[host][1])

    def add_node(
        self, metric: str, host: str, values: float | Floats, digits: int = 0, /, **labels: str
    ) -> None:
        labels = {"job": "node", "instance": f"{host}:9100", **labels}
        self.add(metric, labels, host, values, digits)

    def add_target(self, job: str, instance: str) -> dict[str, str]:
        labels = {"job": job, "instance": instance}
        self.add("up", labels, None, 1)
        return labels

    def add_host(self, host: str) -> None:
        spec, add = HOSTS[host], self.add_node
        memory, disk = spec.memory_gib * GIB, spec.disk_gib * GIB
        root = {"device": spec.disk, "fstype": "ext4", "mountpoint": "/"}
        free_memory = 0.58 - 0.04 * self.daily(20) + 0.02 * self.wander(240)
        free_memory += 0.003 * self.wander(2)
        free_disk = self.rng.uniform(0.45, 0.65) - np.linspace(0, 0.015, MINUTES)
        free_disk += 0.0005 * self.wander(120) - 0.004 * self.clock  # Logs rotate at midnight.
        idle = 1 - np.minimum(self.usage(spec.busy), 0.6)

        self.add_target("node", f"{host}:9100")
        add("node_boot_time_seconds", host, self.start - 9 * 86400 - self.between(0, 86400))
        add("node_cpu_seconds_total", host, idle, 2, cpu="0", mode="idle")
        add("node_load1", host, 0, 2)
        add("node_memory_MemTotal_bytes", host, memory)
        add("node_memory_MemAvailable_bytes", host, memory * free_memory // 4096 * 4096)
        add("node_filesystem_size_bytes", host, disk, **root)
        add("node_filesystem_avail_bytes", host, disk * free_disk // 4096 * 4096, **root)
        add("node_timex_offset_seconds", host, 0.0008 * self.wander(30), 6)
        add("node_network_receive_bytes_total", host, self.usage(spec.traffic), device=spec.nic)
        if host in ("nas", "pve", "media"):
            add("node_hwmon_temp_celsius", host, 0, 1, chip="platform_coretemp_0", sensor="temp1")
            add("node_network_speed_bytes", host, 125e6, device=spec.nic)
        if host in ("pve", "media", "vps"):
            add("node_vmstat_oom_kill", host, 0)
        if host in ("nas", "pve"):
            add("node_cpu_seconds_total", host, self.usage(0.012), 2, cpu="0", mode="iowait")
        if host in ("pi", "vps"):
            add("node_filesystem_readonly", host, 0, **root)
            add("node_textfile_scrape_error", host, 0)
        if host == "vps":
            add("node_filesystem_files", host, 2_490_368, **root)
            add("node_filesystem_files_free", host, 2.2e6 + 900 * self.wander(300), **root)

    def add_extras(self) -> None:
        add = self.add_node
        add("node_nf_conntrack_entries", "router", self.usage(2400))
        add("node_nf_conntrack_entries_limit", "router", 65536)
        errors = self.rng.poisson(0.01, MINUTES) / STEP
        add("node_network_receive_errs_total", "router", errors, device="eth0")
        for unit in ("smbd.service", "nfs-server.service"):
            add("node_systemd_unit_state", "nas", 1, name=unit, state="active")

    def add_storage(self) -> None:
        add = self.add_node
        tank = {"device": "/dev/md0", "fstype": "xfs", "mountpoint": "/srv/tank"}
        add("node_filesystem_size_bytes", "nas", 8e12, **tank)
        add("node_filesystem_avail_bytes", "nas", 2.9e12 - np.cumsum(self.usage(3e6)), **tank)
        add("node_md_disks_required", "nas", 2, device="md0")
        add("node_md_disks", "nas", 2, device="md0", state="active")
        add("node_md_disks", "nas", 0, device="md0", state="failed")
        target = self.add_target("smartctl", "nas:9633")
        for drive in ARRAY_DRIVES:
            add("node_disk_io_time_seconds_total", "nas", self.usage(0.05), 3, device=drive)
            labels = {**target, "device": drive}
            self.add(
                "smartctl_device_temperature",
                {**labels, "temperature_type": "current"},
                "nas",
                35 + 1.5 * self.daily(16) + 0.7 * self.wander(180),
            )
            self.add(
                "smartctl_device_attribute",
                {
                    **labels,
                    "attribute_id": "197",
                    "attribute_value_type": "raw",
                    "attribute_name": "Current_Pending_Sector",
                },
                "nas",
                0,
            )
        target = self.add_target("smartctl", "pve:9633")
        self.add("smartctl_device_percentage_used", {**target, "device": "nvme0"}, "pve", 11)

    def add_containers(self) -> None:
        for host, names in CONTAINERS.items():
            target = self.add_target("cadvisor", f"{host}:8080")
            booted = self.node("node_boot_time_seconds", host).values[0]
            for name, size in zip(names, (1.1e9, 3.5e8), strict=False):
                labels = {**target, "name": name}
                memory = size * (1 + 0.12 * self.daily(20) + 0.05 * self.wander(60))
                self.add("container_memory_working_set_bytes", labels, host, memory)
                self.add("container_start_time_seconds", labels, host, booted + 40)

    def add_sites(self) -> None:
        for _, url in SITES.values():
            target = self.add_target("blackbox", url)
            self.add("probe_success", target, None, 1)
            self.add("probe_http_status_code", target, None, 200)
            latency = self.usage(self.rng.uniform(0.05, 0.25))
            self.add("probe_duration_seconds", target, None, latency, 4)
            if url.startswith("https"):
                expiry = self.end + self.between(35 * 86400, 60 * 86400)
                self.add("probe_ssl_earliest_cert_expiry", target, None, expiry)

    def nightly_backups(self) -> None:
        """pve dumps its guests onto the NAS at two every night."""
        cause = Cause("backup", "routine")
        for day in range(self.midnight - DAY, MINUTES, DAY):
            start = self.backups[day] = day + 2 * HOUR + self.between(0, 4)
            length = self.between(35, 60)
            levels = [
                (self.node("node_cpu_seconds_total", "nas", mode="iowait"), 0.38),
                (self.node("node_cpu_seconds_total", "nas", mode="idle"), 0.42),
                (self.node("node_cpu_seconds_total", "pve", mode="iowait"), 0.29),
                (self.node("node_cpu_seconds_total", "pve", mode="idle"), 0.45),
                (self.node("node_network_receive_bytes_total", "nas"), 7e7),
                *((s, 0.68) for s in self.select("node_disk_io_time_seconds_total")),
            ]
            for series, level in levels:
                values = level * self.rng.uniform(0.85, 1.15, length)
                series.put(cause, start, start + length, values)

    def weekly_scrubs(self) -> None:
        for day in self.backups:
            if time.gmtime(self.unix(day)).tm_wday == 6:
                start, end = self.span(day, (4, 4), (170, 210))
                self.work_the_array(Cause("scrub", "routine"), start, end)

    # Things that happen to machines

    def work_the_array(self, cause: Cause, start: int, end: int) -> None:
        for series in self.select("node_disk_io_time_seconds_total"):
            series.put(cause, start, end, self.rng.uniform(0.95, 0.995, end - start))
        for series in self.select("smartctl_device_temperature"):
            series.put(cause, start, end, 43 - 7 * np.exp(-np.arange(end - start) / 25))

    def cut_off(self, cause: Cause, host: str, start: int, end: int) -> None:
        self.unscraped.setdefault(host, []).append((start, end))
        for up in self.select("up"):
            if up.labels["instance"].startswith(f"{host}:"):
                up.put(cause, start, end, 0)

    def fail_site(self, cause: Cause, host: str, start: int, end: int, status: int = 0) -> None:
        """Answer with an error status or, with status 0, not at all."""
        if host not in SITES:
            return
        self.site("probe_success", host).put(cause, start, end, 0)
        self.site("probe_http_status_code", host).put(cause, start, end, status)
        if not status:
            self.site("probe_duration_seconds", host).put(cause, start, end, 9.5)
            for cert in self.select("probe_ssl_earliest_cert_expiry", instance=SITES[host][1]):
                cert.values[start:end] = np.nan

    def boot(self, cause: Cause, host: str, minute: int) -> None:
        booted = self.unix(minute) - self.between(35, 55)
        self.boots.setdefault(host, []).append(minute)
        series = self.node("node_boot_time_seconds", host)
        series.values[minute:] = booted
        series.put(cause, minute, minute + 10, booted)
        for container in self.select("container_start_time_seconds", instance=f"{host}:8080"):
            container.values[minute:] = booted + 30

    def peg_cpu(self, cause: Cause, host: str, start: int, end: int) -> None:
        idle = self.rng.uniform(0.02, 0.08, end - start)
        self.node("node_cpu_seconds_total", host, mode="idle").put(cause, start, end, idle)
        for iowait in self.select("node_cpu_seconds_total", instance=f"{host}:9100", mode="iowait"):
            iowait.values[start:end] = 0.002

    # Incidents. Each takes the midnight of its day.

    def tell_incidents(self) -> None:
        stories = [
            self.hung_host,
            self.router_outage,
            self.full_disk,
            self.memory_leak,
            self.server_errors,
            self.failed_drive,
            self.steady_slowdown,
            self.slow_waves,
            self.slow_link,
            self.power_cut,
            self.share_outage,
            self.dead_fan,
            self.runaway,
        ]
        days = sorted(self.rng.choice(np.arange(1, 20), len(stories), replace=False).tolist())
        for day, index in zip(days, self.rng.permutation(len(stories)), strict=False):
            self.incidents.append(stories[index](self.midnight + day * DAY))
        forgettable = ["hung-host", "memory-leak", "server-errors"]
        forgettable.remove(self.pick(forgettable))
        for incident in self.incidents:
            incident.recorded = incident.id not in forgettable

    def hung_host(self, day: int) -> Incident:
        host = self.pick(["media", "pi", "vps"])
        start, end = self.span(day, (3, 20), (50, 180))
        incident = Incident(
            "hung-host",
            f"{host} froze, had to power-cycle it",
            start,
            end,
            [host],
            caught_by=["HostDown", "NodeExporterUnreachable"],
            echoed_by=["SiteDown", "HostRebooted"],
        )
        self.cut_off(direct(incident), host, start, end)
        self.fail_site(knock_on(incident), host, start, end + 1)
        self.boot(aftermath(incident), host, end)
        return incident

    def router_outage(self, day: int) -> Incident:
        start, end = self.span(day, (9, 21), (30, 55))
        incident = Incident(
            "router-outage",
            "Bad firewall change, whole network gone",
            start,
            end,
            ["router"],
            caught_by=["RouterDown"],
            echoed_by=["HostDown", "NodeExporterUnreachable", "SiteDown"],
        )
        for host in HOSTS:
            cause = direct(incident) if host == "router" else knock_on(incident)
            back = end if host == "router" else end + self.between(0, 2)
            self.cut_off(cause, host, start, back)
            self.fail_site(cause, host, start, back)
        return incident

    def full_disk(self, day: int) -> Incident:
        host = self.pick(["pve", "media", "vps"])
        start, end = self.span(day, (10, 21), (40, 80))
        incident = Incident(
            "full-disk",
            "Debug log ate the root disk, writes failing",
            start,
            end,
            [host],
            caught_by=["DiskFillingUp", "DiskAlmostFull"],
        )
        free = self.node("node_filesystem_avail_bytes", host, mountpoint="/")
        onset = start - self.between(240, 320)
        written = np.cumsum(self.rng.uniform(0.8, 1.2, start - onset))
        left = free.values[onset] * (1 - written / written[-1])
        free.put(direct(incident), onset, start, left)
        free.put(direct(incident), start, end, 0)
        return incident

    def memory_leak(self, day: int) -> Incident:
        host = self.pick(list(CONTAINERS))
        name = CONTAINERS[host][0]
        start, kill = self.span(day, (14, 22), (22, 30))
        incident = Incident(
            "memory-leak",
            f"{SITES[host][0]} ate all the RAM and got killed",
            start,
            kill + 2,
            [host],
            caught_by=["MemoryLow", "OomKill"],
            should_have=["ContainerMemoryHigh"],
        )
        cause, onset = direct(incident), kill - self.between(420, 560)
        free = self.node("node_memory_MemAvailable_bytes", host)
        used = self.one("container_memory_working_set_bytes", name=name)
        floor = 0.015 * HOSTS[host].memory_gib * GIB
        left = np.linspace(free.values[onset], floor, kill - onset)
        left *= self.rng.uniform(0.99, 1.01, kill - onset)
        free.put(cause, onset, kill, left)
        used.put(cause, onset, kill, used.values[onset:kill] + left[0] - left)
        latency = np.linspace(0.8, 2.4, kill - start)
        self.site("probe_duration_seconds", host).put(cause, start, kill, latency)
        self.node("node_vmstat_oom_kill", host).put(cause, kill, kill + 1, 1 / STEP)
        self.one("container_start_time_seconds", name=name).values[kill:] = self.unix(kill) - 5
        self.fail_site(cause, host, kill, kill + 2, 502)
        return incident

    def server_errors(self, day: int) -> Incident:
        host = self.pick(["pve", "media", "vps"])
        start, end = self.span(day, (7, 21), (35, 100))
        incident = Incident(
            "server-errors",
            f"{SITES[host][0]} only gave error pages after an update",
            start,
            end,
            [host],
            caught_by=["SiteDown", "SiteServerErrors"],
        )
        self.fail_site(direct(incident), host, start, end, self.pick([500, 502, 503]))
        return incident

    def failed_drive(self, day: int) -> Incident:
        drive = self.pick(ARRAY_DRIVES)
        start, swap = self.span(day, (10, 13), (150, 260))
        end = swap + self.between(240, 300)
        incident = Incident(
            "failed-drive",
            "Drive died in the NAS, swapped it and rebuilt",
            start,
            end,
            ["nas"],
            caught_by=["DrivePendingSectors", "RaidDegraded"],
            echoed_by=["DrivesSaturated"],
        )
        cause, onset = direct(incident), start - self.between(150, 280)
        sectors = 8.0 + 8 * np.cumsum(self.rng.random(swap - onset) < 0.04)
        self.one("smartctl_device_attribute", device=drive).put(cause, onset, swap, sectors)
        self.one("node_md_disks", state="active").put(cause, start, end, 1)
        self.one("node_md_disks", state="failed").put(cause, start, swap, 1)
        self.one("node_disk_io_time_seconds_total", device=drive).values[start:swap] = 0
        self.work_the_array(aftermath(incident), swap, end)
        return incident

    def slowdown(self, name: str, title: str, host: str, start: int, latency: Floats) -> Incident:
        incident = Incident(
            name,
            f"{SITES[host][0]} {title}",
            start,
            start + len(latency),
            [host],
            should_have=["SiteSlow"],
            telltale=["probe_duration_seconds"],
        )
        series = self.site("probe_duration_seconds", host)
        series.put(direct(incident), start, incident.end, latency)
        return incident

    def steady_slowdown(self, day: int) -> Incident:
        """A near miss: latency sits just under the threshold."""
        start, end = self.span(day, (9, 20), (70, 140))
        latency = self.rng.uniform(4.1, 4.85, end - start)
        host = self.pick(["pve", "vps"])
        return self.slowdown("steady-slowdown", "painfully slow", host, start, latency)

    def slow_waves(self, day: int) -> Incident:
        """A near miss: latency is over the threshold, but never for quite long enough."""
        start, _ = self.span(day, (17, 21), (0, 0))
        waves = []
        for _ in range(self.between(4, 7)):
            waves.append(self.rng.uniform(5.5, 7.5, self.between(11, 14)))
            waves.append(self.rng.uniform(3.3, 4.5, self.between(2, 4)))
        host = self.pick(["media", "pve"])
        return self.slowdown("slow-waves", "kept stalling", host, start, np.concatenate(waves))

    def slow_link(self, day: int) -> Incident:
        """No rule looks at link speed."""
        host = self.pick(["nas", "pve", "media"])
        start, end = self.span(day, (9, 17), (150, 300))
        incident = Incident(
            "slow-link",
            "File copies crawling, turned out to be a bad cable",
            start,
            end,
            [host],
            telltale=["node_network_speed_bytes"],
        )
        self.node("node_network_speed_bytes", host).put(direct(incident), start, end, 12.5e6)
        return incident

    def power_cut(self, day: int) -> Incident:
        hosts = ["nas", "pve", "media", "pi"]
        start, end = self.span(day, (9, 21), (35, 90))
        incident = Incident(
            "power-cut",
            "Power cut, everything not on the UPS went off",
            start,
            end,
            hosts,
            caught_by=["HostDown", "NodeExporterUnreachable"],
            echoed_by=["SiteDown", "HostRebooted", "ClockOff"],
            should_have=["UpsOnBattery"],
        )
        skewed = ("pi", self.pick(hosts[:3]))
        for host in hosts:
            back = end + self.between(0, 3)
            self.cut_off(direct(incident), host, start, back)
            self.fail_site(knock_on(incident), host, start, back + self.between(1, 3))
            self.boot(aftermath(incident), host, back)
            if host in skewed:
                skew = self.rng.uniform(0.3, 0.5) * np.exp(-np.arange(80) / self.between(10, 14))
                offset = self.node("node_timex_offset_seconds", host)
                offset.put(aftermath(incident), back, back + len(skew), skew)
        return incident

    def share_outage(self, day: int) -> Incident:
        """Samba dies during the backup, which goes over NFS and has nothing to do with it."""
        start = self.backups[day] + self.between(2, 7)
        end = start + self.between(40, 65)
        incident = Incident(
            "share-outage",
            "Samba crashed in the night, cameras could not save",
            start,
            end,
            ["nas"],
            caught_by=["FileSharingDown"],
        )
        unit = self.one("node_systemd_unit_state", name="smbd.service")
        unit.put(direct(incident), start, end, 0)
        return incident

    def dead_fan(self, day: int) -> Incident:
        host = self.pick(["pve", "media"])
        start, _ = self.span(day, (10, 18), (0, 0))
        cycles = [np.linspace(65, 83, 6)]
        for _ in range(self.between(12, 17)):
            cycles.append(self.rng.uniform(86.5, 93, self.between(3, 7)))
            cycles.append(self.rng.uniform(78, 84, self.between(3, 8)))
        heat = np.concatenate(cycles)
        incident = Incident(
            "dead-fan",
            "Fan seized, box kept throttling",
            start,
            start + len(heat),
            [host],
            caught_by=["CpuHot"],
        )
        self.node("node_hwmon_temp_celsius", host).put(direct(incident), start, incident.end, heat)
        return incident

    def runaway(self, day: int) -> Incident:
        host = self.pick(["media", "pi", "vps"])
        start, end = self.span(day, (6, 19), (130, 240))
        incident = Incident(
            "runaway",
            "Cron job stuck in a loop, box barely usable",
            start,
            end,
            [host],
            caught_by=["HighCpu"],
        )
        self.peg_cpu(direct(incident), host, start, end)
        return incident

    # Things that are not incidents

    def stuck_collector(self) -> None:
        series = self.node("node_textfile_scrape_error", self.pick(["pi", "vps"]))
        series.put(Cause("leftover file", "stuck"), self.between(6 * DAY, 11 * DAY), MINUTES, 1)

    def expiring_certificate(self) -> None:
        series = self.pick(self.select("probe_ssl_earliest_cert_expiry"))
        due = self.between(2 * DAY, 11 * DAY)
        renewed = due + self.between(4 * DAY, 7 * DAY)
        old, new = self.unix(due + 14 * DAY), self.unix(renewed + 90 * DAY)
        expiry = np.where(np.arange(MINUTES) < renewed, old, new).astype(np.float64)
        expiry[np.isnan(series.values)] = np.nan
        series.put(Cause("certificate", "reminder"), 0, MINUTES, expiry)

    def free_span(self, series: Series, host: str, length: int) -> tuple[int, int]:
        """A random span well clear of other causes on this series and of the host's outages."""
        up = self.node("up", host)
        while True:
            start = self.between(HOUR, MINUTES - HOUR - length)
            around = (start - 20, start + length + 20)
            if not series.causes(*around) and not up.causes(*around):
                return start, start + length

    def harmless_bursts(self) -> None:
        for _ in range(self.between(42, 52)):
            host = self.pick(["media", "media", "media", "pve", "pi", "vps"])
            idle = self.node("node_cpu_seconds_total", host, mode="idle")
            span = self.free_span(idle, host, self.between(8, 24))
            self.peg_cpu(Cause("batch job", "noise"), host, *span)
        wan = self.node("node_network_receive_bytes_total", "router")
        for _ in range(self.between(32, 42)):
            start, end = self.free_span(wan, "router", self.between(5, 35))
            rate = WAN_BYTES * self.rng.uniform(0.88, 0.96, end - start)
            wan.put(Cause("download", "noise"), start, end, rate)

    def follow_the_cpu(self) -> None:
        """Let load and temperature track CPU use wherever no incident has set them."""
        for host in HOSTS:
            busy = 1 - self.node("node_cpu_seconds_total", host, mode="idle").values
            self.node("node_load1", host).values[:] = 2.2 * busy * np.exp(0.15 * self.wander(2))
            for sensor in self.select("node_hwmon_temp_celsius", instance=f"{host}:9100"):
                heat = 40 + 30 * busy + 2 * self.daily(16) + self.wander(5)
                np.copyto(sensor.values, heat, where=sensor.values == 0)

    def harmless_blips(self) -> None:
        """Load spikes, and hiccups too short to get a good rule past pending."""
        for _ in range(self.between(70, 85)):
            host = self.pick(["pve", "pve", "pve", "media", "nas"])
            load = self.node("node_load1", host)
            start, end = self.free_span(load, host, self.pick([1, 2, 2, 3, 3]))
            load.put(
                Cause("load spike", "noise"), start, end, self.rng.uniform(6.5, 10, end - start)
            )
        hiccup = Cause("hiccup", "noise")
        for _ in range(10):
            host = self.pick(list(SITES))
            success = self.site("probe_success", host)
            self.fail_site(hiccup, host, *self.free_span(success, host, self.between(1, 2)), 502)
            latency = self.site("probe_duration_seconds", host)
            latency.put(hiccup, *self.free_span(latency, host, 1), self.rng.uniform(1.5, 7))
        for _ in range(6):
            host = self.pick(["pi", "vps"])
            idle = self.node("node_cpu_seconds_total", host, mode="idle")
            self.cut_off(hiccup, host, *self.free_span(idle, host, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate a homelab with known ground truth.")
    parser.add_argument("out", type=Path, metavar="OUT", help="folder to write into")
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    parser.add_argument(
        "--end",
        type=int,
        default=int(time.time()) // 3600 * 3600,
        metavar="UNIXTIME",
        help="default: now, rounded down to the hour",
    )
    args = parser.parse_args()
    out: Path = args.out
    if (out / "tsdb").exists():
        parser.error(f"{out / 'tsdb'} already exists; remove it or choose another folder")
    out.mkdir(parents=True, exist_ok=True)

    world = Homelab(args.seed, args.end)
    outcome = recording.record(world, RULES, out / "tsdb")
    check_incidents(world, outcome)
    check_rules(outcome)

    files.write_rules(out / "rules.yml", RULES)
    files.write_yaml(out / "prometheus.yml", PROMETHEUS)
    files.write_yaml(out / "alertmanager.yml", ALERTMANAGER)
    files.write_incident_log(out / "incidents.csv", world)
    files.write_truth(out / "truth.json", world, RULES, outcome)
    roles = Counter(f.role for f in outcome.firings)
    print(
        f"{len(world.series)} series, {len(RULES)} rules, {len(world.incidents)} incidents, "
        f"{len(outcome.firings)} firings"
    )
    print(", ".join(f"{role} {count}" for role, count in roles.most_common()))


if __name__ == "__main__":
    main()

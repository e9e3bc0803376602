"""The homelab's machines, and what runs on them."""

from dataclasses import dataclass

WAN_BYTES = 12.5e6  # A 100 Mbit/s line.


@dataclass(frozen=True)
class Host:
    memory_gib: int
    disk_gib: int
    disk: str
    nic: str
    busy: float  # Typical share of the CPU in use.
    traffic: float  # Typical bytes received per second.


HOSTS = {
    "router": Host(2, 16, "/dev/sda2", "eth0", 0.06, 9e5),
    "nas": Host(16, 110, "/dev/sdc2", "enp2s0", 0.07, 4e5),
    "pve": Host(32, 94, "/dev/mapper/pve-root", "eno1", 0.20, 6e5),
    "media": Host(16, 230, "/dev/nvme0n1p2", "enp1s0", 0.14, 2e6),
    "pi": Host(4, 29, "/dev/mmcblk0p2", "eth0", 0.08, 2e4),
    "vps": Host(2, 38, "/dev/vda1", "ens3", 0.10, 6e4),
}
SITES = {
    "pve": ("Nextcloud", "https://cloud.home.example"),
    "media": ("Jellyfin", "https://jellyfin.home.example"),
    "vps": ("Blog", "https://blog.example.org"),
    "pi": ("Pi-hole", "http://pihole.home.example/admin/"),
}
CONTAINERS = {"pve": ("nextcloud", "postgres"), "media": ("jellyfin", "sonarr")}
ARRAY_DRIVES = ("sda", "sdb")

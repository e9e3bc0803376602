"""Ten generated hours of two hosts and a probed site, with rules and routes for them."""

from tests.support.data import rule, samples

LENGTH = 600
HOSTS = [f'{{job="node",instance="{host}:9100"}}' for host in ("nas", "pi")]
SITE = '{job="blackbox",instance="https://blog.example"}'
SERIES = {
    **{f"up{target}": samples([1] * LENGTH) for target in (*HOSTS, SITE)},
    **{f"node_memory_MemAvailable_bytes{host}": samples([800] * LENGTH) for host in HOSTS},
    **{f"node_memory_MemTotal_bytes{host}": samples([1000] * LENGTH) for host in HOSTS},
    f"temp{HOSTS[0]}": samples([95 if 200 <= n < 240 else 40 for n in range(LENGTH)]),
    f"temp{HOSTS[1]}": samples([40] * LENGTH),
    f"probe_success{SITE}": samples([1] * LENGTH),
}
DOWN = rule('up{job="node"} == 0', "HostDown", "2m")
SITE_DOWN = rule("probe_success == 0", "SiteDown", "3m")
LOW = "node_memory_MemAvailable_bytes < 100"


def routes(*children, intervals=()):
    return {
        "route": {"receiver": "phone", "routes": list(children)},
        "receivers": [{"name": "phone", "webhook_configs": [{"url": "http://x"}]}, {"name": "no"}],
        "time_intervals": [{"name": "night", "time_intervals": list(intervals) or [{}]}],
    }

"""Each failure moves the series as the real exporter does."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from tests.support import servers
from tests.support.data import T0, rule, rule_file, samples

LENGTH = 180
NAS = 'job="node",instance="nas:9100"'
KSM = 'job="ksm",instance="ksm:8080",namespace="n"'
POD = f'{KSM},pod="web-0",container="web"'
TCP, SITE = 'job="tcp",instance="pi:22"', 'job="http",instance="https://nas/"'
ROOT = f'{NAS},mountpoint="/",fstype="ext4"'
NEW_KERNEL = 'job="node",instance="pi:9100"'
NOW = T0 / 1000
LEVELS = {
    **{f"up{{{target}}}": 1 for target in (NAS, NEW_KERNEL, TCP, SITE, KSM)},
    'up{job="prober",instance="nas:9115"}': 1,
    'blackbox_exporter_build_info{job="prober",instance="nas:9115"}': 1,
    f"probe_success{{{TCP}}}": 1,
    f"probe_success{{{SITE}}}": 1,
    f"probe_http_status_code{{{SITE}}}": 200,
    f"probe_ssl_earliest_cert_expiry{{{SITE}}}": NOW + 60 * 86400,
    f"node_filesystem_size_bytes{{{ROOT}}}": 100,
    f"node_filesystem_avail_bytes{{{ROOT}}}": 45,
    f"node_filesystem_free_bytes{{{ROOT}}}": 50,
    f"node_filesystem_readonly{{{ROOT}}}": 0,
    f'node_filesystem_readonly{{{NEW_KERNEL},mountpoint="/",fstype="ext4"}}': 0,
    f'node_uname_info{{{NEW_KERNEL},release="6.12.9-v8"}}': 1,
    f'node_md_disks_required{{{NAS},device="md0"}}': 2,
    f'node_md_disks{{{NAS},device="md0",state="active"}}': 2,
    f'node_md_disks{{{NAS},device="md0",state="failed"}}': 0,
    f'node_zfs_zpool_state{{{NAS},zpool="tank",state="online"}}': 1,
    f'node_zfs_zpool_state{{{NAS},zpool="tank",state="degraded"}}': 0,
    f"kube_pod_container_status_restarts_total{{{POD}}}": 0,
    f'kube_deployment_spec_replicas{{{KSM},deployment="one"}}': 1,
    f'kube_deployment_spec_replicas{{{KSM},deployment="two"}}': 2,
    **{
        f'kube_deployment_{name}{{{KSM},deployment="{deployment}"{more}}}': 1
        for deployment in ("one", "two")
        for name, more in (
            ("spec_strategy_rollingupdate_max_unavailable", ""),
            ("status_condition", ',condition="Available",status="true"'),
        )
    },
    f'certmanager_certificate_expiration_timestamp_seconds{{{KSM},name="c"}}': NOW + 60 * 86400,
    f'certmanager_certificate_renewal_timestamp_seconds{{{KSM},name="c"}}': NOW + 30 * 86400,
    f"pg_up{{{NAS}}}": 1,
    f"pg_stat_activity_count{{{NAS}}}": 5,
    f'container_start_time_seconds{{{NAS},name="db"}}': NOW,
}
SERIES = {name: samples([level] * LENGTH) for name, level in LEVELS.items()}
SERIES[f'container_last_seen{{{NAS},name="db"}}'] = samples([NOW + 60 * n for n in range(LENGTH)])
for path in "abc":  # a request a second on each
    counter = f'http_requests_total{{{NAS},path="/{path}",status="200"}}'
    SERIES[counter] = samples([60 * n for n in range(LENGTH)])
REASON = 'kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}'
RESTARTS = "kube_pod_container_status_restarts_total"
ERRORS = 'sum(rate(http_requests_total{status=~"5.."}[5m])) / sum(rate(http_requests_total[5m]))'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES) as process:
        yield process


# For each rule, whether it fires in each of the failure's drills: by way, and then by subject.
CASES = {
    "host_down": {  # of ksm, nas and pi. The prober runs on nas.
        ("probe_success == 0", "2m"): [False, False, True],
        ('up{job="tcp"} == 0', "2m"): [False, True, False],
    },
    "probe_failing": {
        ("probe_http_status_code >= 500", "2m"): [False, False, True],
        ("probe_http_status_code != 200", "2m"): [True, False, True],
    },
    "crash_loop": {
        (f"{REASON} == 1", "15m"): [False],
        (f"max_over_time({REASON}[5m]) == 1", "15m"): [True],
        (f"increase({RESTARTS}[5m]) > 0", "10m"): [False],
        (f"changes({RESTARTS}[10m]) > 5", "0m"): [False],
        (f"increase({RESTARTS}[1h]) > 5", "0m"): [True],
    },
    "filesystem_readonly": {("node_filesystem_readonly == 1", "2m"): [False, True]},
    "raid_degraded": {  # marked as failed, removed, degraded, suspended
        ('node_md_disks{state="failed"} > 0', "2m"): [True, False, False, False],
        ('node_zfs_zpool_state{state="degraded"} == 1', "2m"): [False, False, True, False],
        ('node_zfs_zpool_state{state="online"} == 0', "2m"): [False, False, True, True],
    },
    "disk_full": {
        ("node_filesystem_free_bytes / node_filesystem_size_bytes < 0.03", "2m"): [False],
        ("node_filesystem_free_bytes / node_filesystem_size_bytes < 0.1", "2m"): [True],
    },
    "certificate_expiring": {
        ("changes(probe_ssl_earliest_cert_expiry[1h]) > 0", "0m"): [False, False],
        ("probe_ssl_earliest_cert_expiry - time() < 7 * 86400", "1h"): [True, False],
        ("certmanager_certificate_renewal_timestamp_seconds < time()", "1h"): [False, True],
    },
    "workload_unavailable": {("kube_deployment_status_condition == 0", "2m"): [False, True]},
    "database_down": {
        ("pg_up == 0", "2m"): [True],
        ("pg_stat_activity_count < 1", "2m"): [False],
    },
    "container_stops": {
        ("time() - container_last_seen > 90", "0m"): [True],
        ("time() - container_last_seen > 90", "10m"): [False],
    },
    "requests_fail": {
        (f"{ERRORS} > 0.5", "5m"): [True],
        ('sum(rate(http_requests_total{status="500"}[5m])) > 2.5', "5m"): [True],
        ('sum(rate(http_requests_total{status="500"}[5m])) > 3.5', "5m"): [False],
        ('rate(http_requests_total{status="500"}[5m]) > 2', "5m"): [False],
    },
}


@pytest.mark.parametrize("failure", CASES)
def test_only_the_rules_that_would_really_fire_are_credited(
    failure, cli, write, server, monkeypatch
):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)
    rules = [rule(expr, f"R{n}", hold) for n, (expr, hold) in enumerate(CASES[failure])]
    flags = {"prometheus": server.url, "failure": failure, "format": "json"}
    drills = cli("drill", write("rules.yml", rule_file(*rules)), **flags).json["drills"]
    fired = [[each["alert"] in drill["rules"] for drill in drills] for each in rules]
    assert dict(zip(CASES[failure], fired, strict=True)) == CASES[failure]

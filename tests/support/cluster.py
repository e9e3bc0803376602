"""A generated, healthy Kubernetes cluster, in the series that kube-prometheus-stack scrapes."""

from itertools import islice, product

import numpy as np

from alertscore.core.record.snapshots import Samples
from alertscore.core.times import DAY, HOUR, MINUTE
from alertscore.service.formats.samples import remote_read
from tests.support import servers

GIB = 2**30
KSM = {"job": "kube-state-metrics", "instance": "10.1.0.1:8080"}
BUCKETS = ("0.05", "0.1", "0.2", "0.4", "0.6", "0.8", "1.0", "2.0", "5.0", "10.0", "30.0", "+Inf")


def series_of(nodes, deployments):
    """Yields a name, labels, and a level; for a counter, the level is its rise per second."""
    yield "up", KSM | {"namespace": "monitoring", "pod": "ksm", "service": "ksm"}, 1
    for number in range(nodes):
        yield from _node(number)
    for number in range(deployments):
        yield from _deployment(number, nodes)
    api = {"job": "apiserver", "instance": "10.0.0.1:6443"}
    yield "up", api | {"namespace": "default", "service": "kubernetes"}, 1
    verbs, scopes = ("GET", "LIST", "POST", "PUT", "DELETE"), ("resource", "namespace", "cluster")
    for verb, scope, number in product(verbs, scopes, range(deployments // 8)):
        labels = api | {"verb": verb, "scope": scope, "resource": f"kind{number}"}
        yield "apiserver_request_total", labels | {"code": "200"}, 1
        yield "apiserver_request_sli_duration_seconds_count", labels, 1
        for limit in BUCKETS:
            yield "apiserver_request_sli_duration_seconds_bucket", labels | {"le": limit}, 1


def _node(number):
    node = {"node": f"node-{number}"}
    host = {"job": "node-exporter", "instance": f"10.0.0.{number + 1}:9100"}
    host |= {"namespace": "monitoring", "pod": f"node-exporter-{number}", "service": "node"}
    yield "up", host, 1
    for path in ("/metrics", "/metrics/cadvisor"):
        yield "up", _kubelet(number) | {"metrics_path": path, "namespace": "kube-system"}, 1
    yield "kube_node_info", KSM | node, 1
    yield "kube_node_spec_unschedulable", KSM | node, 0
    for status in ("true", "false", "unknown"):
        labels = KSM | node | {"condition": "Ready", "status": status}
        yield "kube_node_status_condition", labels, status == "true"
    for cpu, (mode, share) in product(
        range(16), {"idle": 0.8, "user": 0.15, "system": 0.05}.items()
    ):
        yield "node_cpu_seconds_total", host | {"cpu": str(cpu), "mode": mode}, share
    for name, level in (
        ("load1", 3),
        ("memory_MemAvailable_bytes", 20 * GIB),
        ("memory_MemTotal_bytes", 64 * GIB),
    ):
        yield f"node_{name}", host, level
    disk = host | {"device": "/dev/sda1", "fstype": "ext4", "mountpoint": "/"}
    for name, level in (("avail_bytes", 200 * GIB), ("size_bytes", 500 * GIB), ("readonly", 0)):
        yield f"node_filesystem_{name}", disk, level
    for device, name in product(
        range(40), ("receive_errs", "receive_packets", "transmit_errs", "transmit_packets")
    ):
        yield (
            f"node_network_{name}_total",
            host | {"device": f"eth{device}"},
            100 * ("packets" in name),
        )


def _kubelet(number):
    return {"job": "kubelet", "instance": f"10.0.0.{number + 1}:10250", "node": f"node-{number}"}


def _deployment(number, nodes):
    place = {"namespace": f"team-{number % 30}"}
    own = KSM | place | {"deployment": f"app{number}"}
    for name in ("spec_replicas", "status_replicas_available", "status_replicas_updated"):
        yield f"kube_deployment_{name}", own, 3
    for replica in range(3):
        node = (number + replica) % nodes
        pod = place | {"pod": f"app{number}-7d9f8b6c5d-x2k4{'bcd'[replica]}"}
        yield "kube_pod_info", KSM | pod | {"node": f"node-{node}"}, 1
        yield "kube_pod_owner", KSM | pod | {"owner_kind": "ReplicaSet", "owner_name": "r"}, 1
        for phase in ("Pending", "Running", "Succeeded", "Failed", "Unknown"):
            yield "kube_pod_status_phase", KSM | pod | {"phase": phase}, phase == "Running"
        for condition in ("true", "false", "unknown"):
            yield "kube_pod_status_ready", KSM | pod | {"condition": condition}, condition == "true"
        for container in ("app", "proxy"):
            yield from _container(pod | {"container": container}, node)


def _container(container, node):
    yield "kube_pod_container_status_restarts_total", KSM | container, 0
    for kind, resource in product(("requests", "limits"), ("cpu", "memory")):
        yield f"kube_pod_container_resource_{kind}", KSM | container | {"resource": resource}, 0.01
    used = _kubelet(node) | container | {"metrics_path": "/metrics/cadvisor", "image": "app"}
    for name, level in (("cfs_periods", 10), ("cfs_throttled_periods", 0), ("usage_seconds", 0.01)):
        yield f"container_cpu_{name}_total", used, level
    for name in ("working_set_bytes", "rss", "cache", "swap"):
        yield f"container_memory_{name}", used, GIB / 10


def recorded(url, rules, series, at):
    """What these recording rules make of the series, for a server that is still empty.

    The cluster is steady, so one result of each stands for all.
    """
    fill(url, series, at - 4_200_000, at)
    results = []
    for rule in (rule for rule in rules if rule.records):
        asked = {"query": rule.expr, "time": (at - 30_000) / 1000}
        reply = servers.http.post(url + "/api/v1/query", data=asked).json()
        own = [
            (
                rule.name,
                each["metric"] | dict(rule.labels) | {"__name__": rule.name},
                each["value"][1],
            )
            for each in reply["data"]["result"]
        ]
        fill(url, own, at - 60_000, at)
        results += own
    return results


def fill(url, series, start, end, step=30_000):
    """Remote-write the series, 50 minutes of all of them at a time. Returns their number."""
    series = list(series)
    for first in range(start, end, 3_000_000):
        times = np.arange(first, min(first + 3_000_000, end), step)
        pending = iter(series)
        while batch := list(islice(pending, 1000)):
            samples = [_samples(*each, times, start) for each in batch]
            # A write request has the layout of one result of a read: repeated series in field 1.
            encoded = [remote_read._encoded(each) for each in samples]
            body = remote_read._packed(
                remote_read._classes()["Result"](series=encoded).SerializeToString()
            )
            reply = servers.http.post(url + "/api/v1/write", content=body, timeout=120)
            reply.raise_for_status()
    return len(series)


def _samples(name, labels, level, times, start):
    is_counter = name.endswith(("_total", "_count", "_bucket")) and ":" not in name
    values = level * (times - start) / 1000 if is_counter else np.full(len(times), float(level))
    return Samples({"__name__": name, **labels}, times, values + _habit(name, labels, times))


def _habit(name, labels, times):
    """A backup loads the first node each night, and one app is throttled every 7 hours."""
    if name == "node_load1" and labels["instance"] == "10.0.0.1:9100":
        return 40 * (abs(times % DAY - 2 * HOUR) < 20 * MINUTE)
    if name == "container_cpu_cfs_throttled_periods_total" and labels["pod"].startswith("app0-"):
        rounds, rest = divmod(times, 7 * HOUR)
        return 5 * (rounds * 40 * MINUTE + np.minimum(rest, 40 * MINUTE)) / 1000
    return 0

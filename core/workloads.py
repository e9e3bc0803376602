"""Which Kubernetes pods stand for one another, going by their generated names."""

import re
from collections.abc import Sequence

from alertscore.core.arrays import Ints, ints
from alertscore.core.labels import LabelKey, Labels, label_key, without

# What Kubernetes appends to a workload's name. Its hashes have no vowels.
_GENERATED = re.compile(r"(-[b-df-hj-np-tv-z\d]{8,10})?-[b-df-hj-np-tv-z\d]{5}$|-\d+$")
_ORDINAL = re.compile(r"-\d{1,4}$")
# These change whenever a workload gets a new pod.
_POD_LABELS = frozenset(
    {"instance", "id", "uid", "name", "image", "image_id", "container_id"}
    | {"node", "pod_ip", "host_ip"}
)


def workload_name(label: str, value: str) -> str:
    """A label's value without the suffix that Kubernetes generates for each pod or job."""
    return (_GENERATED.sub("", value) or value) if label in ("pod", "job_name") else value


def lasting_value(label: str, value: str) -> str:
    """The part of a label's value that survives a pod's replacement.

    A StatefulSet's pod keeps its whole name.
    """
    return value if label == "pod" and _ORDINAL.search(value) else workload_name(label, value)


def lasting_labels(series: Sequence[Labels]) -> list[Labels]:
    """Each series' labels, less what changes when its workload gets a new pod or job."""
    changing = _POD_LABELS - _varying_within_a_pod(series)
    return [_lasting(labels, changing) for labels in series]


def lasting_series(series: Sequence[Labels]) -> Ints:
    """Number label sets so that pods which stand for one another get the same number."""
    numbers: dict[LabelKey, int] = {}
    keys = map(label_key, lasting_labels(series))
    return ints([numbers.setdefault(key, len(numbers)) for key in keys])


def _varying_within_a_pod(series: Sequence[Labels]) -> set[str]:
    """The labels of `_POD_LABELS` that have several values on one pod's series.

    They name what the pod reports on, as a blackbox exporter's `instance` does.
    """
    first: dict[object, str] = {}
    varying = set()
    for labels in series:
        pod = tuple(labels.get(name) for name in ("namespace", "pod", "container", "job_name"))
        for name in _POD_LABELS & labels.keys():
            if (pod[1] or pod[3]) and first.setdefault((pod, name), labels[name]) != labels[name]:
                varying.add(name)
    return varying


def _lasting(labels: Labels, changing: frozenset[str]) -> Labels:
    """One series' labels without generated suffixes or the `changing` labels, if it has a pod."""
    pod = labels.get("pod", "")
    stable = {name: lasting_value(name, value) for name, value in labels.items()}
    if stable == labels and not _ORDINAL.search(pod):
        return labels
    # A pod with one generated suffix may be a DaemonSet's. Those on different nodes stay apart.
    if pod.count("-") - stable.get("pod", "").count("-") == 1:
        return without(stable, changing - {"node"}) if "node" in labels else labels
    return without(stable, changing)

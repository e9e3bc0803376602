"""Label sets, and the form in which they are compared."""

import json
import re
from collections.abc import Iterable, Mapping

Labels = Mapping[str, str]
LabelKey = tuple[tuple[str, str], ...]

# Where exporters and Kubernetes put what a person would call the subject, the most telling first.
SUBJECT_LABELS = (
    "host",
    "hostname",
    "node",
    "nodename",
    "app",
    "deployment",
    "statefulset",
    "daemonset",
    "cronjob",
    "job_name",
    "persistentvolumeclaim",
    "pod",
    "service",
    "instance",
    "namespace",
)
_SUBJECT_COLUMN = re.compile(r"(host|instance|node|service|monitor)(s|_?name)?")
_HOST_LABEL = re.compile(r"(host|instance|node)(s|_?name)?")
_DEVICE_LABELS = ("device", "interface", "dev", "ifName")
_VIRTUAL_DEVICE = re.compile(
    r"(tun|tap|wg|zt|tailscale|veth|docker|br-|virbr|cali|cni|flannel|lxc|vnet|loop|zram).*|lo"
)
_PORT = re.compile(r":\d+$")
# Its last group looks like a port, and dropping it would make two hosts one.
_BARE_IPV6 = re.compile(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}")


def comparable(labels: Labels) -> dict[str, str]:
    """The labels with the port dropped from `instance`."""
    result = dict(labels)
    instance = result.get("instance")
    if instance is not None and not _BARE_IPV6.fullmatch(instance):
        result["instance"] = _PORT.sub("", instance).removeprefix("[").removesuffix("]")
    return result


def names_subject(label: str) -> bool:
    """Whether a label or a column with this name says what an event is about."""
    return label in SUBJECT_LABELS or bool(_SUBJECT_COLUMN.fullmatch(label))


def names_host(label: str) -> bool:
    """Whether a label with this name says which machine an event is about."""
    return bool(_HOST_LABEL.fullmatch(label))


def subject_label(labels: Labels) -> str:
    """The name of the label that best says what these labels are about, or "" if none does."""
    return next((name for name in SUBJECT_LABELS if name in labels), "")


def subject_rank(label: str) -> int:
    """A sort key that puts first the labels that best name a subject."""
    return SUBJECT_LABELS.index(label) if label in SUBJECT_LABELS else len(SUBJECT_LABELS)


def joined(values: Iterable[str]) -> str:
    """Join label values into one list without repeats, as in host="pi, vps"."""
    return ", ".join(dict.fromkeys(part for value in values for part in value.split(", ")))


def alternatives(name: str, value: str) -> list[str]:
    """The values that an incident's label stands for: itself, and each one that it lists."""
    parts = [comparable({name: part})[name] for part in value.split(", ")] if ", " in value else []
    return list(dict.fromkeys([value, *parts]))


def agree(one: Labels, other: Labels) -> bool:
    """Whether every label that both carry has the same value."""
    return all(other.get(name, value) == value for name, value in one.items())


def carries(labels: Labels, required: Labels) -> bool:
    """Whether the labels include all the required ones, with the same values."""
    return required.items() <= labels.items()


def without(labels: Labels, names: Iterable[str]) -> dict[str, str]:
    """A copy of the labels that lacks those named."""
    result = dict(labels)
    for name in names:
        result.pop(name, None)
    return result


def label_key(labels: Labels) -> LabelKey:
    """The labels in a form that can be hashed and sorted."""
    return tuple(sorted(labels.items()))


def format_labels(labels: Labels) -> str:
    """Write the labels as a PromQL selector."""
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in label_key(labels))
    return "{" + ", ".join(pairs) + "}"


def is_virtual_device(name: str, value: str) -> bool:
    """Whether a label names a tunnel, bridge or loop device, which has no hardware to fail."""
    return name in _DEVICE_LABELS and bool(_VIRTUAL_DEVICE.fullmatch(value))

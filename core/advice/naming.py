"""One matcher that picks out some series, as a person would write it."""

from collections.abc import Collection, Sequence

from alertscore.core.labels import SUBJECT_LABELS, Labels
from alertscore.core.promql.selector import Matcher, any_of, escaped
from alertscore.core.workloads import lasting_labels, lasting_value


def naming_labels(watched: Sequence[Labels], ignored: Collection[str]) -> list[str]:
    """The labels that tell these series apart and outlast a pod, the most telling first."""
    lasting = lasting_labels(watched)
    names = {name for labels in lasting for name in labels} - set(ignored)
    varying = [name for name in names if len({labels.get(name) for labels in lasting}) > 1]
    return sorted(varying, key=_most_telling_first)


def matcher_for(name: str, values: Collection[str]) -> Matcher:
    """A matcher for these values of a label, and for later pods of the same workloads."""
    values = sorted(values)
    if all(lasting_value(name, value) == value for value in values):
        return Matcher(name, values[0]) if len(values) == 1 else any_of(name, values)
    patterns = sorted({_workload_pattern(name, value) for value in values})
    return Matcher(name, "|".join(patterns), regex=True)


def _most_telling_first(name: str) -> tuple[int, bool, str]:
    rank = SUBJECT_LABELS.index(name) if name in SUBJECT_LABELS else len(SUBJECT_LABELS)
    return rank, name == "job", name


def _workload_pattern(name: str, value: str) -> str:
    """A pattern for every pod or job of the workload that this one belongs to."""
    workload = lasting_value(name, value)
    generated = value.removeprefix(workload).split("-")[1:]
    if len(generated) == 1 and generated[0].isdigit():
        return f"{escaped(workload)}-[0-9]+"
    suffixes = {0: "", 1: "-[a-z0-9]{5}", 2: "-[a-z0-9]{8,10}-[a-z0-9]{5}"}
    return escaped(workload) + suffixes[len(generated)]

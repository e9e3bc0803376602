"""The fewest matchers that pick out some series, and no others."""

import re
from collections.abc import Collection, Sequence

from alertscore.core.advice import heuristics
from alertscore.core.attribution.suggestions import SUBJECT_LABELS
from alertscore.core.labels import Labels
from alertscore.core.promql.selector import Matcher, any_of, escaped
from alertscore.core.workloads import lasting_labels, lasting_value


def name_series(
    watched: Sequence[Labels], chosen: Collection[int], ignored: Collection[str] = ()
) -> tuple[Matcher, ...] | None:
    """Matchers for just the chosen series. None if no few matchers will do.

    They always name the subject, so that they hold for no host that is yet to come.
    """
    inside = [watched[number] for number in sorted(chosen)]
    others = [labels for number, labels in enumerate(watched) if number not in chosen]
    lasting = lasting_labels(watched)
    shared = set.intersection(*(set(lasting[number]) for number in chosen)) - set(ignored)
    candidates = [_matcher(name, inside) for name in sorted(shared, key=_most_telling_first)]
    usable = [matcher for matcher in candidates if matcher]
    if not usable:
        return None if others or shared else ()
    if usable[0] is not candidates[0]:  # there are too many subjects to list
        return None
    matchers = [usable.pop(0)]
    others = _accepted(matchers[0], others)
    while others and usable:
        best = min(usable, key=lambda matcher: len(_accepted(matcher, others)))
        usable.remove(best)
        if len(left := _accepted(best, others)) < len(others):
            matchers.append(best)
            others = left
    return None if others else tuple(matchers)


def shared_devices(
    watched: Sequence[Labels], habitual: Collection[int], ignored: Collection[str]
) -> list[tuple[Matcher, list[int]]]:
    """The label values, such as a device, that are noisy on every host that has them."""
    carriers: dict[tuple[str, str], list[int]] = {}
    for number, labels in enumerate(watched):
        for name, value in labels.items():
            if name not in (*SUBJECT_LABELS, "job", *ignored):
                carriers.setdefault((name, value), []).append(number)

    lasting = lasting_labels(watched)

    def subjects(numbers: Sequence[int]) -> int:
        return len({tuple(map(lasting[n].get, SUBJECT_LABELS)) for n in numbers})

    return [
        (Matcher(name, value), numbers)
        for (name, value), numbers in sorted(carriers.items(), key=lambda item: -len(item[1]))
        if len(numbers) < len(watched) and set(numbers) <= set(habitual) and subjects(numbers) > 1
    ]


def is_virtual_device(matcher: Matcher) -> bool:
    is_device = matcher.name in heuristics.DEVICE_LABELS
    return is_device and re.fullmatch(heuristics.VIRTUAL_DEVICE, matcher.value) is not None


def _most_telling_first(name: str) -> tuple[int, bool, str]:
    rank = SUBJECT_LABELS.index(name) if name in SUBJECT_LABELS else len(SUBJECT_LABELS)
    return rank, name == "job", name


def _accepted(matcher: Matcher, series: Sequence[Labels]) -> list[Labels]:
    return [labels for labels in series if matcher.accepts(labels.get(matcher.name, ""))]


def _matcher(name: str, series: Sequence[Labels]) -> Matcher | None:
    values = sorted({labels[name] for labels in series})
    if all(lasting_value(name, value) == value for value in values):
        if len(values) > heuristics.MOST_VALUES:
            return None
        return Matcher(name, values[0]) if len(values) == 1 else any_of(name, values)
    patterns = sorted({_workload_pattern(name, value) for value in values})
    if len(patterns) > heuristics.MOST_VALUES:
        return None
    return Matcher(name, "|".join(patterns), regex=True)


def _workload_pattern(name: str, value: str) -> str:
    """A pattern for every pod or job of the workload that this one belongs to."""
    workload = lasting_value(name, value)
    generated = value.removeprefix(workload).split("-")[1:]
    if len(generated) == 1 and generated[0].isdigit():
        return f"{escaped(workload)}-[0-9]+"
    suffixes = {0: "", 1: "-[a-z0-9]{5}", 2: "-[a-z0-9]{8,10}-[a-z0-9]{5}"}
    return escaped(workload) + suffixes[len(generated)]

"""What an incident or a maintenance that was just typed probably did not mean."""

from collections.abc import Iterable

import numpy as np

from alertscore.core.attribution.subjects import SAME, Subjects, vocabulary
from alertscore.core.errors import quoted, suggest
from alertscore.core.labels import Labels, comparable
from alertscore.core.record.stored import Event
from alertscore.core.scoring.inputs import record_of
from alertscore.core.times import MINUTE
from alertscore.core.wording import counted
from alertscore.service.scores.scorer import Scorer


def unknown_rules(names: Iterable[str], scorer: Scorer) -> list[str]:
    """A warning for each name that no rule has. It would become a rule that misses everything."""
    rules = {*scorer.inputs.alerts, *scorer.inputs.rules, *scorer.config.rules}
    return [
        f"no rule {quoted(name)} has fired or is loaded; {suggest(name, rules)}"
        for name in names
        if rules and name not in rules
    ]


def remarks_on(event: Event, scorer: Scorer) -> list[str]:
    """Remarks on labels that fit no alert, and on how many alerts a maintenance leaves out."""
    tables = scorer.inputs.alerts.values()
    carried = frozenset().union(*(vocabulary(table.label_sets) for table in tables))
    by_value = event.type == "incident" and scorer.infers()
    remarks = []
    if event.type == "incident" and event.start > scorer.at + MINUTE:
        remarks.append("it begins in the future; check its date and zone, or add it as maintenance")
    if event.type == "maintenance":
        carried |= {("host", comparable({n: v})[n]) for n, v in carried if n == "instance"}
    for name, value in event.labels.items():
        # `ignore_labels` does not apply to a maintenance, but no alert stores `alertname`.
        is_ignored = name in scorer.config.scoring.ignore_labels and (
            event.type == "incident" or name == "alertname"
        )
        if carried and not is_ignored and not _fits_an_alert({name: value}, carried, by_value):
            values = {comparable({name: text})[name] for label, text in carried if label == name}
            hint = f"; {suggest(value, values)}" if values else ""
            remarks.append(f"no alert so far is about {name}={value}{hint}")
    if event.type == "maintenance":
        record = record_of([event])
        covered = sum(
            int(
                np.count_nonzero(record.in_maintenance(table.label_sets, table.series, table.start))
            )
            for table in tables
        )
        until = ", and every later one until it is closed" if event.end is None else ""
        remarks.append(f"it leaves out {counted(covered, 'alert')} so far{until}")
    return remarks


def _fits_an_alert(label: Labels, carried: Iterable[tuple[str, str]], by_value: bool) -> bool:
    """Whether some alert has this label, or with `by_value` any label that names its subject."""
    if by_value:
        subjects = Subjects([label], frozenset(), frozenset())
        return any(subjects.relations({name: value})[0] == SAME for name, value in carried)
    return any(comparable({name: value}) == comparable(label) for name, value in carried)

"""What an incident or a maintenance that was just typed probably did not mean."""

from collections.abc import Iterable

import numpy as np

from alertscore.core.attribution.subjects import SAME, Subjects, vocabulary
from alertscore.core.errors import quoted, suggest
from alertscore.core.labels import comparable
from alertscore.core.record.stored import Event
from alertscore.core.scoring.inputs import record_of
from alertscore.core.wording import counted
from alertscore.service.scores.scorer import Scorer


def unknown_rules(names: Iterable[str], scorer: Scorer) -> list[str]:
    """A misspelt name would become a rule that misses everything."""
    known = {*scorer.inputs.alerts, *scorer.inputs.rules, *scorer.config.rules}
    return [
        f"no rule {quoted(name)} has fired or is loaded; {suggest(name, known)}"
        for name in names
        if known and name not in known
    ]


def remarks_on(event: Event, scorer: Scorer) -> list[str]:
    tables = scorer.inputs.alerts.values()
    carried = frozenset().union(*(vocabulary(table.label_sets) for table in tables))
    by_value = event.type == "incident" and scorer.infers()
    found = []
    for name, value in event.labels.items() if carried else ():
        if name in scorer.config.scoring.ignore_labels and (
            event.type == "incident" or name == "alertname"
        ):
            continue
        if by_value:
            subjects = Subjects([{name: value}], frozenset(), frozenset())
            fits = any(subjects.relations({n: v})[0] == SAME for n, v in carried)
        else:
            fits = any(comparable({n: v}) == comparable({name: value}) for n, v in carried)
        if not fits:
            values = {comparable({n: v})[n] for n, v in carried if n == name}
            hint = f"; {suggest(value, values)}" if values else ""
            found.append(f"no alert so far is about {name}={value}{hint}")
    if event.type == "maintenance":
        record = record_of([event])
        covered = sum(
            int(np.count_nonzero(record.in_maintenance(t.label_sets, t.series, t.start)))
            for t in tables
        )
        until = ", and every later one until it is closed" if event.end is None else ""
        found.append(f"it leaves out {counted(covered, 'alert')} so far{until}")
    return found

"""Whether scores need inference, because matching by labels and times alone would be wrong."""

from collections.abc import Iterable

from alertscore.core.inference.heuristics import FEWEST_JOBS_IN_SET
from alertscore.core.inference.subjects import learn_label_map, logged_names
from alertscore.core.labels import names_subject
from alertscore.core.scoring.tables import Record


def needs_inference(
    jobs: int, record: Record, ignored: frozenset[str], alert_labels: Iterable[tuple[str, str]]
) -> bool:
    """Whether rules would be blamed for each other's incidents, or credited with another host's.

    `jobs` is how many different things the rules without `covers` watch. `alert_labels` gives each
    name and value that their alerts can have, and is read only if an incident names a subject.
    """
    if jobs >= FEWEST_JOBS_IN_SET:
        return True
    logged = [
        {name: labels[name] for name in labels.keys() - ignored if names_subject(name)}
        for labels in record.incidents.label_sets.labels
    ]
    if not any(logged):
        return False
    carried = frozenset(alert_labels)
    names = {name for name, _ in carried}
    uncompared = frozenset(
        pair for subjects in logged if names.isdisjoint(subjects) for pair in subjects.items()
    )
    # Such as host=nas, where the alerts have instance="nas:9100".
    return bool(logged_names(learn_label_map(uncompared, carried)))

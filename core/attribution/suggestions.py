"""Questions that overlap in time, put to the user as one incident."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.spells import TIME_TOLERANCE
from alertscore.core.attribution.subjects import Slot, SubjectLabelMap, read
from alertscore.core.labels import Labels, comparable
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.roles import Role
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import Millis
from alertscore.core.wording import some

# Where exporters and Kubernetes put what a person would call the subject, the most telling first.
SUBJECT_LABELS = (
    *("host", "hostname", "node", "nodename", "app", "deployment", "statefulset", "daemonset"),
    *("cronjob", "job_name", "persistentvolumeclaim", "pod", "service", "instance", "namespace"),
)
# What Kubernetes appends to a workload's name. Its hashes have no vowels.
_GENERATED = re.compile(r"(-[b-df-hj-np-tv-z\d]{8,10})?-[b-df-hj-np-tv-z\d]{5}$|-\d+$")
_MAX_SUBJECTS = 10
SUGGESTED = "suggested-"


@dataclass(frozen=True, slots=True)
class Question:
    rule: str
    id: str
    labels: Labels
    onset: Millis
    end: Millis | None


@dataclass(frozen=True, slots=True)
class Suggestion:
    id: str
    start: Millis
    end: Millis | None
    labels: Labels  # for the incident; several subjects are parted by commas
    questions: tuple[Question, ...]

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(question.rule for question in self.questions))

    @property
    def subject(self) -> str:
        return ", ".join(self.labels.values())

    @property
    def fired(self) -> str:
        *others, last = self.rules
        return f"{some(others, 5)} and {last} fired" if others else f"{last} fired"


def questions_of(judgement: Judgement) -> list[Question]:
    inferred, alerts = judgement.attribution, judgement.alerts
    if not isinstance(inferred, Inferred):
        return []
    rows = np.flatnonzero((inferred.role == Role.QUESTION) & ~inferred.false).tolist()
    return [
        Question(
            alerts.rule,
            str(alerts.id(row)),
            alerts.labels(row),
            int(alerts.start[row]) - inferred.knowledge.hold,
            int(alerts.end[row]) if alerts.end[row] <= judgement.at else None,
        )
        for row in rows
    ]


def suggest_incidents(questions: Iterable[Question], kinds: SubjectLabelMap) -> list[Suggestion]:
    """Newest first."""
    groups: list[list[Question]] = []
    reach = -OPEN
    for question in sorted(questions, key=lambda each: (each.onset, each.id)):
        if question.onset > reach + TIME_TOLERANCE:
            groups.append([])
        groups[-1].append(question)
        reach = max(reach, question.end or OPEN)
    return [_suggestion(group, kinds) for group in reversed(groups)]


def _suggestion(group: list[Question], kinds: SubjectLabelMap) -> Suggestion:
    ends = [question.end or OPEN for question in group]
    end = None if OPEN in ends else max(ends)
    return Suggestion(
        SUGGESTED + group[0].id, group[0].onset, end, _subject(group, kinds), tuple(group)
    )


def lasting_name(label: str, value: str) -> str:
    return (_GENERATED.sub("", value) or value) if label in ("pod", "job_name") else value


def _subject(group: list[Question], kinds: SubjectLabelMap) -> Labels:
    """Under the label that the user's own log has for such subjects, if it has one."""
    logged = {slot: name for name, slot in sorted(kinds) if name != slot[0]}
    found: dict[Slot, dict[str, None]] = {}
    for question in group:
        for name, value in comparable(question.labels).items():
            if (slot := (name, read(value)[0])) in logged or name in SUBJECT_LABELS:
                found.setdefault(slot, {})[lasting_name(name, value)] = None

    def rank(slot: Slot) -> tuple[bool, bool, int]:
        return slot[1] != "name", slot not in logged, (*SUBJECT_LABELS, slot[0]).index(slot[0])

    if not found or len(found[best := min(found, key=rank)]) > _MAX_SUBJECTS:
        return {}
    return {logged.get(best, best[0]): ", ".join(sorted(found[best]))}

"""What inference asks the user: about likely outages, and about rules that look like noise."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints, ints
from alertscore.core.inference.context import Context
from alertscore.core.inference.heuristics import (
    FEWEST_FOR_PATTERN,
    LONG_GAP,
    TIME_TOLERANCE,
    UNLIKELY,
)
from alertscore.core.inference.inferred import inference_of
from alertscore.core.labels import SUBJECT_LABELS, Labels, comparable, subject_rank
from alertscore.core.record.answers import SUGGESTED
from alertscore.core.scoring.figures import binomial_tail
from alertscore.core.scoring.findings import Kind
from alertscore.core.scoring.matching import Judgement, Role
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.subjects import Slot, SubjectLabelMap, logged_names, read
from alertscore.core.scoring.tables import OPEN
from alertscore.core.times import HOUR, Millis
from alertscore.core.wording import some
from alertscore.core.workloads import workload_name

_MAX_SUBJECTS = 10
_ZONE_ERRORS = [halves * HOUR // 2 for halves in range(-28, 29) if abs(halves) > 1]


class Question(Struct, frozen=True):
    """An alert of a rare rule that no incident explains."""

    rule: str
    id: str
    labels: Labels
    onset: Millis
    end: Millis | None
    reason: str


class Suggestion(Struct, frozen=True):
    """An incident that may have happened, made from questions that overlap."""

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
        """Which rules fired, as a clause such as "A and B fired"."""
        return f"{some(self.rules)} fired"


def _alert_questions(judgement: Judgement) -> list[Question]:
    """The alerts of one rule that may have been outages."""
    inferred = inference_of(judgement)
    alerts = judgement.alerts
    if inferred is None:
        return []
    # Every alert of a chatty rule that the user calls sound is open, but hardly each an outage.
    is_unusual = inferred.is_rare | inferred.beyond_habit
    rows = np.flatnonzero((inferred.role == Role.QUESTION) & ~inferred.false & is_unusual).tolist()
    onsets = alerts.start - inferred.rule_context.holds_at(alerts.start)
    return [
        Question(
            alerts.rule,
            str(alerts.id(row)),
            alerts.labels(row),
            int(onsets[row]),
            int(alerts.end[row]) if alerts.end[row] <= judgement.at else None,
            inferred.why_asked(row),
        )
        for row in rows
    ]


def suggest_incidents(
    questions: Iterable[Question], label_map: SubjectLabelMap
) -> list[Suggestion]:
    """Group questions that overlap in time into suggested incidents, newest first."""
    groups: list[list[Question]] = []
    reach = -OPEN
    for question in sorted(questions, key=lambda question: (question.onset, question.id)):
        if question.onset > reach + TIME_TOLERANCE:
            groups.append([])
        groups[-1].append(question)
        # An alert that stands for days would otherwise chain separate outages into one.
        reach = max(reach, min(question.end or OPEN, question.onset + LONG_GAP))
    return [_suggestion(group, label_map) for group in reversed(groups)]


def _suggestion(group: list[Question], label_map: SubjectLabelMap) -> Suggestion:
    ends = [question.end or OPEN for question in group]
    end = None if OPEN in ends else max(ends)
    return Suggestion(
        SUGGESTED + group[0].id, group[0].onset, end, _subject(group, label_map), tuple(group)
    )


def _subject(group: list[Question], label_map: SubjectLabelMap) -> Labels:
    """The one label that best says what some questions are about; none if there are too many.

    It goes by the name that the user's own log has for such subjects, if it has one.
    """
    logged = logged_names(label_map)
    values_by_slot: dict[Slot, dict[str, None]] = {}
    for question in group:
        for name, value in comparable(question.labels).items():
            form, _ = read(value)
            slot = (name, form)
            if slot in logged or name in SUBJECT_LABELS:
                values_by_slot.setdefault(slot, {})[workload_name(name, value)] = None

    def rank(slot: Slot) -> tuple[bool, bool, int]:
        name, form = slot
        return form != "name", slot not in logged, subject_rank(name)

    if not values_by_slot:
        return {}
    best = min(values_by_slot, key=rank)
    if len(values_by_slot[best]) > _MAX_SUBJECTS:
        return {}
    return {logged.get(best, best[0]): ", ".join(sorted(values_by_slot[best]))}


class RuleQuestion(Struct, frozen=True):
    """Whether all of a rule's unexplained alerts of one kind are noise."""

    rule: str
    finding: Kind
    alerts: int
    reason: str


class Unanswered(Struct, frozen=True):
    """One rule's open questions. There are none without inference."""

    about_alerts: list[Question]
    about_rule: list[RuleQuestion]

    @classmethod
    def of(cls, judgement: Judgement) -> "Unanswered":
        return cls(_alert_questions(judgement), rule_questions(judgement))


class Questions(Struct, frozen=True):
    suggestions: list[Suggestion]
    rules: list[RuleQuestion]

    @classmethod
    def of(cls, by_rule: Iterable[Unanswered], context: Context) -> "Questions":
        """Group questions into suggested incidents, and put the rules with most alerts first."""
        about_alerts: list[Question] = []
        about_rules: list[RuleQuestion] = []
        for unanswered in by_rule:
            about_alerts += unanswered.about_alerts
            about_rules += unanswered.about_rule
        about_rules.sort(key=lambda question: -question.alerts)
        return cls(suggest_incidents(about_alerts, context.label_map), about_rules)

    @property
    def count(self) -> int:
        return len(self.suggestions) + len(self.rules)


def rule_questions(judgement: Judgement) -> list[RuleQuestion]:
    """The unanswered questions about a whole rule: whether it is routine, stuck or noisy."""
    inferred = inference_of(judgement)
    if inferred is None:
        return []
    noise = inferred.role == Role.NOISE
    kinds: dict[Kind, Flags] = {
        "routine": inferred.role == Role.ROUTINE,
        "stuck": noise & inferred.stuck,
        "noisy": noise & ~inferred.stuck & ~inferred.is_rule_rare,
    }
    questions = []
    for kind, meant in kinds.items():
        rows = np.flatnonzero(meant & ~inferred.by_user)
        if len(rows) and inferred.rule_context.says(kind) is None:
            example = inferred.typical_of(rows) if kind == "routine" else int(rows[-1])
            reason = inferred.habit(example)
            questions.append(RuleQuestion(judgement.alerts.rule, kind, len(rows), reason))
    return questions


def likely_zone_error(
    uncaught: Ints, suggestions: Sequence[Suggestion]
) -> tuple[Millis, int] | None:
    """The shift that lines up most of these incidents' starts with suggested outages, if one does.

    It comes with the number of incidents that it lines up.
    """
    starts = ints([suggestion.start for suggestion in suggestions])
    outages = Spans.union(starts - TIME_TOLERANCE, starts + TIME_TOLERANCE)
    fitting = {shift: int(outages.holds(uncaught + shift).sum()) for shift in _ZONE_ERRORS}
    best = max(fitting, key=lambda shift: (fitting[shift], shift % HOUR == 0))
    if fitting[best] < max(FEWEST_FOR_PATTERN, len(uncaught) / 2):
        return None
    times = np.append(starts, uncaught)
    first, last = int(times.min()), int(times.max())
    chance = binomial_tail(
        len(uncaught), fitting[best], outages.within(first, last) / (last - first)
    )
    return (best, fitting[best]) if chance * len(_ZONE_ERRORS) < UNLIKELY else None

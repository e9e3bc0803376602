"""The scores that are kept between refreshes, and how to tell when they are out of date."""

import time
from functools import cached_property

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from alertscore.core.alertmanager.notifications import JudgedFirings, NotificationReport
from alertscore.core.arrays import NONE, Flags, Ints, ints
from alertscore.core.inference.inferred import Inferred
from alertscore.core.inference.pairs import reach
from alertscore.core.inference.questions import Questions, Unanswered
from alertscore.core.record.answers import said_of
from alertscore.core.scoring.counts import Score, Window, score
from alertscore.core.scoring.findings import Finding
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.overall import Overall, accounted_for_by, matched_incidents
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.subjects import OTHER, Subjects
from alertscore.core.scoring.tables import OPEN, UNLABELLED, AlertTable, Record
from alertscore.core.times import DAY, Millis
from alertscore.service.config import Config
from alertscore.service.scores.inference import KnownInference
from alertscore.service.scores.live_findings import live_finding
from alertscore.service.scores.rule_result import fix_first
from alertscore.service.scores.scorer import Scorer

TREND_SLICES = 14
_LARGE = 1.0  # a store is large if counting every rule takes so many seconds
_FEW_CHANGES = 200  # with more changed incidents, every card is made again


class RuleCard(Struct, frozen=True):
    """One rule's scores and findings in every window, with what they were made from."""

    at: Millis
    due: Millis  # when its next event starts or settles
    made_from: tuple[tuple[object, ...], tuple[object, ...]]
    settings: Settings
    scores: dict[str, Score]
    findings: dict[str, Finding]
    trend: dict[str, list[int]]  # false alarms and misses in each slice of the window
    # These three have a flag for each incident of the record.
    matches: Flags
    accounted_for: Flags  # it matches the incident, or its `covers` selects it
    missed: Flags
    misses: dict[str, str]  # the assumed ones, by id
    alerts: AlertTable
    inferred: Inferred | None  # before its misses are assumed
    unexplained: Ints  # rows of the alerts that have neither a verdict nor an incident
    unanswered: Unanswered
    active: Spans | None  # with inference: the times at which an incident could affect its alerts
    firings: JudgedFirings | None  # if Alertmanager's routes are known
    cost: float  # the seconds that it took to make
    is_outdated: bool = False  # new alerts came since, or an incident on another subject near them

    @property
    def is_quiet(self) -> bool:
        """Whether the rule has neither fired nor answered for an incident, in any window."""
        return not any(
            counts.alerts
            or counts.firing
            or counts.events.tp
            or counts.events.fn
            or counts.pending_incidents
            for counts in self.scores.values()
        )

    def is_made_from(self, parts: tuple[tuple[object, ...], tuple[object, ...]]) -> bool:
        """Whether the card was made from what `made_from` gives now."""
        by_identity, by_value = parts
        old_by_identity, old_by_value = self.made_from
        same = all(one is other for one, other in zip(by_identity, old_by_identity, strict=True))
        return same and by_value == old_by_value

    def lacks_only_new_alerts(self, scorer: Scorer, rule: str) -> bool:
        """Whether the rule's only changes are alerts from senders, and no verdict."""
        (_, *others), by_value = made_from(scorer, rule)
        unedited = is_unedited(self.alerts, scorer.inputs.alerts_of(rule))
        as_before = (self.made_from[0][0], *others), by_value
        return unedited and self.is_made_from(as_before)


class Scorecard(Struct, frozen=True, dict=True, weakref=True):
    """Every rule's card at one time, and the figures across them."""

    at: Millis = 0
    inputs: ScoringInputs = field(default_factory=ScoringInputs)
    rules: dict[str, RuleCard] = {}
    overall: dict[str, Overall] = {}
    known: KnownInference = KnownInference()

    def scorer(self, config: Config, at: Millis) -> Scorer:
        """A scorer that reuses what this card knows across rules.

        A page about one rule or event then need not look at all the others.
        """
        return Scorer(config, self.inputs, at, known=self.known)

    @cached_property
    def cost(self) -> float:
        """The seconds that it takes to count every rule."""
        return sum(card.cost for card in self.rules.values())

    @property
    def is_large(self) -> bool:
        return self.cost > _LARGE

    def lacks_only_alerts(self, inputs: ScoringInputs) -> bool:
        """Whether alerts from senders are the only change since this card was made."""
        old = self.inputs
        is_otherwise_same = (
            inputs.record is old.record
            and inputs.answers == old.answers
            and inputs.alerts.keys() == old.alerts.keys()
        )
        return is_otherwise_same and all(
            table is old.alerts[name] or is_unedited(old.alerts[name], table)
            for name, table in inputs.alerts.items()
        )

    @property
    def inferred(self) -> dict[str, Inferred]:
        """Return each rule's cached inference, unless the record has changed since."""
        return {name: card.inferred for name, card in self.rules.items() if card.inferred}

    def ranked(
        self, window: str, sent: NotificationReport | None = None
    ) -> list[tuple[str, RuleCard]]:
        """The rules and their cards, the one to fix first at the top."""

        def order(name: str) -> tuple[int, float, int]:
            card = self.rules[name]
            notifications = sent.rules.get(name) if sent else None
            return fix_first(card.scores[window], card.findings[window], notifications)

        return [(name, self.rules[name]) for name in sorted(self.rules, key=order)]

    @cached_property
    def questions(self) -> Questions | None:
        """The open questions for the user. None if the card was counted without inference."""
        if self.known.context is None:
            return None
        return Questions.of((card.unanswered for card in self.rules.values()), self.known.context)

    @property
    def waiting(self) -> int:
        """How many things wait for review: questions with inference, and otherwise alerts."""
        if self.questions is None:
            return sum(len(card.unexplained) for card in self.rules.values())
        return self.questions.count


def is_unedited(old: AlertTable, new: AlertTable) -> bool:
    """Whether the user has neither labelled nor deleted an alert between two states of a table."""
    verdicts = (table.verdict[table.verdict != UNLABELLED] for table in (old, new))
    return np.array_equal(*verdicts) and bool(np.isin(old.ids, new.ids).all())


def made_from(scorer: Scorer, rule: str) -> tuple[tuple[object, ...], tuple[object, ...]]:
    """Return everything that a rule's card depends on, except the record.

    The first parts are compared by identity, and the second by value.
    """
    inputs, settings = scorer.inputs, scorer.resolved(rule)
    stored = inputs.alerts, inputs.rules, inputs.answers, inputs.rule_evidence
    return tuple(part.get(rule) for part in stored), (
        *scorer.inference.shared_by(rule),
        scorer.infers(scorer.settings()),
        bool(inputs.sent_rules),
        bool(inputs.paging.routing),
        inputs.is_reading_history,
        scorer.unread_since,
        settings.unread,
        settings.history_start,
        settings.host_map,
    )


def rule_card(scorer: Scorer, rule: str, windows: dict[str, Window]) -> RuleCard:
    """Judge a rule, and make its card."""
    began = time.thread_time()
    inputs = scorer.inputs
    now = scorer.at
    inferred = scorer.inference.infer(rule)
    judgement = scorer.judge(rule, inferred)
    outcome = judgement.alert_outcome
    unmatched = (outcome > AlertOutcome.COLLATERAL) & (outcome != AlertOutcome.LEFT_OUT)
    unmatched &= ~inferred.by_user if inferred else judgement.alerts.verdict == UNLABELLED
    scores = {name: score(judgement, window) for name, window in windows.items()}
    active = None
    if inferred:
        margin = reach(judgement.settings, inferred.rule_context.longest_hold)
        active = Spans.union(inferred.flap_groups.start - margin, inferred.flap_groups.end + margin)
    return RuleCard(
        at=now,
        due=_next_change(scorer, judgement, rule),
        made_from=made_from(scorer, rule),
        settings=judgement.settings,
        scores=scores,
        findings={
            name: live_finding(scorer, judgement, scores[name], window)
            for name, window in windows.items()
        },
        trend=_trends(judgement, windows),
        matches=matched_incidents(judgement),
        accounted_for=accounted_for_by(judgement),
        missed=judgement.incident_outcome[: judgement.recorded] == IncidentOutcome.MISSED,
        misses=scorer.inference.misses_by_id(rule) if inferred else {},
        alerts=judgement.alerts,
        inferred=inferred,
        unexplained=np.flatnonzero(unmatched),
        unanswered=Unanswered.of(judgement),
        active=active,
        firings=JudgedFirings.of(judgement) if inputs.paging.routing else None,
        cost=time.thread_time() - began,
    )


def with_hidden_misses(card: RuleCard, scorer: Scorer, windows: dict[str, Window]) -> RuleCard:
    """Mark the scores that may lack misses, which depends on what the other rules caught."""
    scores = {
        name: scorer.with_hidden_misses(card.scores[name], card.settings, window)
        for name, window in windows.items()
    }
    return replace(card, scores=scores)


def _next_change(scorer: Scorer, judgement: Judgement, rule: str) -> Millis:
    """When time alone next changes an outcome: an event starts, or has waited for `settle`."""
    now = scorer.at
    incident_starts = scorer.inputs.record.incidents.start
    answered_starts = incident_starts[judgement.incident_answered_for[: len(incident_starts)]]
    due = int(incident_starts[incident_starts > now].min(initial=OPEN))
    for starts in (scorer.inputs.alerts_of(rule).start, answered_starts):
        for wait in (0, judgement.settings.settle):
            row = starts.searchsorted(now - wait, side="right")
            if row < len(starts):
                due = min(due, int(starts[row]) + wait)
    return due


class RecordChange:
    """The difference between two records, used to decide which cards are still valid."""

    def __init__(self, old: Record, new: Record) -> None:
        before = {incident.id: incident for incident in old.incidents.events}
        after = {incident.id: incident for incident in new.incidents.events}
        self._changed = [
            incident for incident in before.values() if after.get(incident.id) != incident
        ]
        self._changed += [
            incident for incident in after.values() if before.get(incident.id) != incident
        ]
        self._old_rows = ints([old.rows.get(incident_id, NONE) for incident_id in after])
        self._new_rows = ints([*(new.rows.get(incident_id, NONE) for incident_id in before), NONE])
        self._new = new
        # The first incident changes what an unmatched alert counts as.
        same_first = old.incidents.start[:1].tolist() == new.incidents.start[:1].tolist()
        self._is_local = (
            same_first and old.planned == new.planned and len(self._changed) <= _FEW_CHANGES
        )
        self._subjects: dict[object, Subjects] = {}

    def carried(self, card: RuleCard, scorer: Scorer) -> RuleCard | None:
        """Adapt a card to the new record, or return None if it must be made again."""
        settings = card.settings
        rule = card.alerts.rule
        is_outdated = card.is_outdated
        if not self._is_local or card.active is None or settings.covers:
            return None
        answers = scorer.inputs.answers.get(rule, {})
        for number, incident in enumerate(self._changed):
            if rule in incident.rules or said_of(answers, incident) is not None:
                return None
            if incident.start > scorer.at or incident.id in card.misses:
                return None
            end = incident.end_within(settings.open_incident_limit)
            if card.active.within(incident.start - 1, end + 1):
                if self._may_be_about(card, number, end, scorer):
                    return None
                is_outdated = True
        inferred = None
        if card.inferred and not is_outdated:
            inferred = self._moved_inference(card.inferred)
        return replace(
            card,
            inferred=inferred,
            is_outdated=is_outdated,
            matches=self._moved(card.matches),
            accounted_for=self._moved(card.accounted_for),
            missed=self._moved(card.missed),
        )

    def _moved(self, flags: Flags) -> Flags:
        """Flags over the old record's incidents, as flags over the new one's."""
        return np.append(flags, False)[self._old_rows]  # a new incident's NONE picks the False

    def _moved_inference(self, inferred: Inferred) -> Inferred:
        """A rule's inference, with its incidents renumbered for the new record."""
        alerts, incidents = inferred.links
        return replace(
            inferred,
            record=self._new,
            incident=self._new_rows[inferred.incident],  # NONE picks the last, which is NONE
            links=(alerts, self._new_rows[incidents]),
            answered_for=self._moved(inferred.answered_for),
            assigned=self._moved(inferred.assigned),
        )

    def _may_be_about(self, card: RuleCard, number: int, end: Millis, scorer: Scorer) -> bool:
        """Whether any alert within a day of a changed incident may be on its subject."""
        ignored = card.settings.ignore_labels
        alerts = card.alerts
        if ignored not in self._subjects:
            labels = (incident.labels for incident in self._changed)
            self._subjects[ignored] = Subjects(labels, scorer.inference.context.label_map, ignored)
        subjects = self._subjects[ignored]
        start = self._changed[number].start
        near = np.unique(alerts.series[(alerts.start <= end + DAY) & (alerts.end >= start - DAY)])
        relations = (subjects.relations(alerts.label_sets.labels[n]) for n in near.tolist())
        return any(relation[subjects.classes[number]] != OTHER for relation in relations)


def _trends(judgement: Judgement, windows: dict[str, Window]) -> dict[str, list[int]]:
    """For each window, the number of false alarms and misses in each of its slices."""
    false = judgement.alerts.start[judgement.alert_outcome == AlertOutcome.FALSE]
    missed = judgement.incident_start[judgement.incident_outcome == IncidentOutcome.MISSED]
    trends = {}
    for name, window in windows.items():
        length = window.end - window.start
        edges = window.start + length * np.arange(TREND_SLICES + 1) // TREND_SLICES
        before = false.searchsorted(edges, side="right") + missed.searchsorted(edges, side="right")
        trends[name] = np.diff(before).tolist()
    return trends

"""Finding a rule's own breach: the mildest simple change to its series that makes it fire."""

from collections.abc import Callable, Sequence
from itertools import islice, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.drills.breaches import (
    SCALINGS,
    Level,
    Move,
    asks_the_impossible,
    other_moves,
    step_before,
    steps_between,
)
from alertscore.core.drills.effects import Effect
from alertscore.core.drills.failures import SeriesChange, exactly
from alertscore.core.labels import LabelKey, Labels, carries, label_key
from alertscore.core.promql.reach import Reading
from alertscore.core.promql.rewrite import conditions_of
from alertscore.core.promql.selector import Matcher, any_of
from alertscore.core.rules.rule import Rule
from alertscore.service.replay.engine import UnjudgedError
from alertscore.service.replay.simulation.responses import NoResponse, Responder, Response


class Breach(Struct, frozen=True):
    """The moves on one subject's series that make a rule fire for it."""

    subject: Labels
    moves: Sequence[tuple[str, Level, Move]]  # each with the selector that found the series
    is_partial: bool = False  # it leaves some of the subject's series as they are

    @property
    def description(self) -> str:
        clauses = {
            selector: level.describe(move, selector)
            for selector, level, move in self.moves
            if level.effect(move)
        }
        return " and ".join(clauses.values()) + (" for one series" if self.is_partial else "")

    def changes(
        self, altered: Callable[[Effect], Effect] = lambda same: same
    ) -> list[SeriesChange]:
        return [
            exactly(label_key(level.labels), altered(effect))
            for _, level, move in self.moves
            if (effect := level.effect(move))
        ]

    def with_moves(self, altered: Callable[[Move], Move]) -> "Breach":
        return replace(
            self, moves=[(name, level, altered(move)) for name, level, move in self.moves]
        )


class _Subject(Struct, frozen=True):
    """The series of one selector that affect the same alerts."""

    selector: str
    labels: Labels
    levels: Sequence[Level]

    def moved(self, move: Move) -> Breach:
        return Breach(self.labels, [(self.selector, level, move) for level in self.levels])


class BreachFinder(Struct, frozen=True):
    responder: Responder
    most_subjects: int
    refinements: int
    telling_apart: Sequence[Reading] = ()  # try one subject for each way of matching these

    def breaches(self, rule: Rule, expr: str) -> list[Breach]:
        """Find, for a few subjects, the changes that make one branch of a rule fire.

        Raises if it cannot be run at all.
        """
        if rule.grafana:
            return self._of_one_selector(rule)
        if asks_the_impossible(expr):
            return []
        plain = _as_branch(rule, expr)
        conditions = conditions_of(expr)
        breaches = self._of_one_selector(plain)
        if breaches or conditions == [expr]:
            return breaches
        # Several conditions must hold at once, or one holds only at other times of the day.
        parts = [self._of_one_selector(replace(plain, expr=condition)) for condition in conditions]
        if len(parts) == 1:
            return parts[0]
        moves = [move for part in parts for breach in part for move in breach.moves]
        return [Breach({}, moves)] if moves else []

    def variants(self, rule: Rule, expr: str, breaches: Sequence[Breach]) -> list[Breach]:
        """Find other changes that fire a branch: of a single series, or in the other direction.

        They show an edit that narrows an aggregate, or drops one side of `abs` or `!=`.
        """
        tried = [
            variant
            for breach in breaches
            for variant in (*self._of_single_series(breach), *_reversed(breach))
            if variant.changes()
        ]
        plain, responder = _as_branch(rule, expr), self.responder
        scenarios = [
            responder.scenario(
                plain, _changed([variant]), _scope([variant.subject]), responder.stretch.onset
            )
            for variant in tried
        ]
        responses = responder.responses(plain, scenarios)
        return [
            variant
            for variant, response in zip(tried, responses, strict=True)
            if isinstance(response, Response) and len(response.noticing)
        ]

    def _of_single_series(self, breach: Breach) -> list[Breach]:
        """The breach on just one of its series, for each kind that the selectors tell apart."""
        by_kind = {kind_of(move[1].labels, self.telling_apart): move for move in breach.moves}
        singles = [Breach(breach.subject, [move], is_partial=True) for move in by_kind.values()]
        return singles if len(breach.moves) > 1 else []

    def _of_one_selector(self, rule: Rule) -> list[Breach]:
        """Find breaches that change the series of a single selector.

        Scalings are tried on every selector before any other move.
        """
        readings = self.responder.reader.inputs(rule).raw
        by_selector = [
            subjects for reading in readings if (subjects := self._subjects(rule, reading))
        ]
        # Constant series come last, since they are more likely a size or a limit than what fails.
        by_selector.sort(
            key=lambda subjects: all(level.is_constant for s in subjects for level in s.levels)
        )
        for subjects in by_selector:
            if firing := self._first_firing(rule, subjects, [SCALINGS] * len(subjects)):
                return self._refined(rule, firing)
        for subjects in by_selector:
            moves = other_moves(rule.expr, [level.labels for level in subjects[0].levels])
            if firing := self._first_firing(rule, subjects, [moves] * len(subjects)):
                return [subject.moved(move) for subject, move in firing]
        return []

    def _refined(self, rule: Rule, first_moves: Sequence[tuple[_Subject, Move]]) -> list[Breach]:
        """Narrow each subject's scaling down to the mildest that fires."""
        subjects = [subject for subject, _ in first_moves]
        bounds = [(step_before(move), move) for _, move in first_moves]
        for _ in range(self.refinements):
            ladders = [
                [milder, *steps_between(milder, firing), firing] for milder, firing in bounds
            ]
            inner = self._first_firing(rule, subjects, [ladder[1:-1] for ladder in ladders])
            firing_of = {id(subject): move for subject, move in inner}
            places = [
                ladder.index(firing_of.get(id(subject), ladder[-1]), 1)
                for subject, ladder in zip(subjects, ladders, strict=True)
            ]
            bounds = [(steps[at - 1], steps[at]) for steps, at in zip(ladders, places, strict=True)]
        return [s.moved(move.with_margin) for s, (_, move) in zip(subjects, bounds, strict=True)]

    def _first_firing(
        self, rule: Rule, subjects: Sequence[_Subject], ladders: Sequence[Sequence[Move]]
    ) -> list[tuple[_Subject, Move]]:
        """The first move of each subject's ladder that fires for it, if one does.

        Subjects do not affect one another, so each scenario takes one step for all of them.
        """
        responder, scope = self.responder, _scope([subject.labels for subject in subjects])
        scenarios = []
        for moves in zip(*ladders, strict=True):
            changed = _changed([s.moved(m) for s, m in zip(subjects, moves, strict=True)])
            scenarios.append(responder.scenario(rule, changed, scope, responder.stretch.onset))
        responses = responder.responses(rule, scenarios)
        if isinstance(responses[0], NoResponse):
            raise UnjudgedError(responses[0].problem)
        fired = [_labels_fired(each) if isinstance(each, Response) else [] for each in responses]
        first_moves = []
        for subject, ladder in zip(subjects, ladders, strict=True):
            firing = (
                move
                for move, alerts in zip(ladder, fired, strict=True)
                if any(carries(labels, subject.labels) for labels in alerts)
            )
            if (first := next(firing, None)) is not None:
                first_moves.append((subject, first))
        return first_moves

    def _subjects(self, rule: Rule, reading: Reading) -> list[_Subject]:
        """Group a selector's series by subject, and choose some: one of each kind, then more."""
        reader, stretch = self.responder.reader, self.responder.stretch
        series = stretch.index(reading).series
        names = [n for n in {n for labels in series for n in labels} if reader.partitions(rule, n)]
        keys = sorted(
            {label_key({n: labels[n] for n in names if n in labels}) for labels in series}
        )
        kinds: dict[object, list[LabelKey]] = {}
        for key in keys:
            kinds.setdefault(kind_of(dict(key), self.telling_apart), []).append(key)
        # Taken from both ends and the middle, since neighbours are often alike in every way.
        spread = [alike[:: max(1, len(alike) // self.most_subjects)] for alike in kinds.values()]
        in_turn = (key for keys in zip_longest(*spread) for key in keys if key is not None)
        chosen = list(islice(in_turn, max(self.most_subjects, len(kinds))))
        levels: dict[LabelKey, list[Level]] = {key: [] for key in chosen}
        exprs = " or ".join(each.expr for each in (rule, *reader.inputs(rule).recordings))
        for loop in stretch.loops(reading, _scope(list(map(dict, chosen)))):
            samples = loop.samples
            key = label_key({n: samples.labels[n] for n in names if n in samples.labels})
            if key in levels:
                levels[key].append(Level.of(samples, exprs, reading.back))
        return [_Subject(reading.selector, dict(key), levels[key]) for key in chosen if levels[key]]


def _as_branch(rule: Rule, expr: str) -> Rule:
    """A rule that fires for one branch alone, with the labels of its series."""
    if rule.grafana:
        return rule
    return replace(rule, expr=expr, labels={}, limit=0, keep_firing_for=0)


def _changed(breaches: Sequence[Breach]) -> dict[LabelKey, SeriesChange]:
    return {label_key(each.created): each for breach in breaches for each in breach.changes()}


def _reversed(breach: Breach) -> list[Breach]:
    """For a breach that raises gauges, two that lower them: to 0, and to the negated values."""
    if not all(level.is_raised_by(move) for _, level, move in breach.moves):
        return []
    mirrored = [(name, level, level.mirrored(move)) for name, level, move in breach.moves]
    return [breach.with_moves(lambda _: Move("scale", 0)), replace(breach, moves=mirrored)]


def kind_of(subject: Labels, readings: Sequence[Reading]) -> tuple[bool, ...]:
    """For each selector, whether a subject's labels pass its matchers."""
    return tuple(
        all(m.accepts(subject[m.name]) for m in reading.others if m.name in subject)
        for reading in readings
    )


def _scope(subjects: Sequence[Labels]) -> list[Matcher]:
    """Matchers that keep the series of all these subjects."""
    names = sorted({name for subject in subjects for name in subject})
    return [any_of(name, sorted({subject.get(name, "") for subject in subjects})) for name in names]


def _labels_fired(response: Response) -> list[Labels]:
    return [response.noticing.labels(row) for row in range(len(response.noticing))]

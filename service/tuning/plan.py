"""The first step of a tuning: what is tuned, on which history, and against which incidents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from alertscore.core.errors import InputError, suggest
from alertscore.core.promql.threshold import Threshold, find_thresholds
from alertscore.core.replay.expectations import Expectations
from alertscore.core.replay.firing import combine
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE
from alertscore.core.tuning.shapes import Shape, shapes_of
from alertscore.core.tuning.sweep import Candidate
from alertscore.service.replay.engine import Engine
from alertscore.service.replay.replay import require_rule
from alertscore.service.scores.results import circular_notes
from alertscore.service.scores.scorer import Scorer, settled_by
from alertscore.service.tuning.options import TuneOptions

_HOLDS = [minutes * MINUTE for minutes in (0, 1, 2, 5, 10, 15, 30)]


@dataclass(frozen=True, slots=True)
class Target:
    """The rule as it is written, and the number in it to tune."""

    rule: Rule
    threshold: Threshold | None

    @property
    def current(self) -> Candidate:
        value = self.threshold.value if self.threshold else None
        return Candidate(self.rule.expr, value, self.rule.hold, self.rule.keep_firing_for)


@dataclass(frozen=True)
class Plan:
    target: Target
    options: TuneOptions
    rule: Rule  # the target, as the history will be asked for it
    namesakes: list[Rule]  # they fire along, unchanged
    recordings: list[Rule]
    siblings: list[Rule]  # the namesakes, as they are written
    expectations: Expectations
    window: Window
    grid: Grid
    most_candidates: int
    notes: list[str]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The comparison as it is written comes first."""
        threshold, span = self.target.threshold, self.window.end - self.window.start
        if threshold is None:
            return []
        others = shapes_of(threshold, self.options.shapes, self.grid.step, span)
        return [Shape("", threshold, tuple(self.options.thresholds)), *others]

    def candidates(self, thresholds: Sequence[tuple[Shape, float]]) -> list[Candidate]:
        options, current = self.options, self.target.current
        holds = options.hold or [
            current.hold,
            *(h for h in _HOLDS if h == 0 or h >= self.grid.step),
        ]
        keeps = options.keep_firing_for or [current.keep_firing_for]
        forms: list[tuple[str, float | None, str]] = [
            (shape.threshold.with_value(value), value, shape.name) for shape, value in thresholds
        ] or [(current.expr, current.threshold, "")]
        if (size := len(forms) * len(holds) * len(keeps)) > self.most_candidates:
            raise InputError(
                f"{size:,} candidates pass the limit of {self.most_candidates:,}; try fewer "
                "values, or raise limits.tune_candidates"
            )
        grid = dict.fromkeys(
            Candidate(expr, value, hold, keep, shape)
            for (expr, value, shape), hold, keep in product(forms, holds, keeps)
        )
        return list(grid) if current in grid else [current, *grid]


def make_plan(
    rules: Sequence[Rule], name: str | None, options: TuneOptions, engine: Engine, scorer: Scorer
) -> Plan:
    named = by_name(rules)
    if name is None and len(named) != 1:
        raise InputError(f"say which rule to tune with --rule; {suggest('', named)}")
    require_rule(name := name or next(iter(named)), named)
    notes = circular_notes(scorer.config, named[name])
    target = find_target(named[name], options.pick, notes)
    if options.thresholds and target.threshold is None:
        raise InputError(
            f"{name} compares with no number by <, <=, > or >=, so only its durations can be tuned"
        )
    if options.shapes and target.rule.grafana:
        raise InputError(f"{name} is managed by Grafana, so only its numbers can be tuned")
    if options.shapes and not (target.threshold and target.threshold.value_expr):
        raise InputError(f"--shapes needs a comparison by <, <=, > or >= that decides {name}")
    recordings = [rule for rule in rules if rule.records]
    others = [rule for rule in named[name] if rule is not target.rule]
    rule, *namesakes = (engine.prepare(each, recordings, notes) for each in (target.rule, *others))
    expectations = _judging_every_alert(scorer.expectations(name, named[name]))
    window = engine.available([rule, *namesakes], notes)
    if expectations.inferrer:
        current = combine(name, [engine.fire(each, window).alerts for each in (rule, *namesakes)])
        expectations = settled_by(expectations, expectations.judge(current, window))
        notes.append("it answers for the incidents that it caught, or is assumed to have missed")
    grid, most = engine.grid(rule, window), engine.limits.tune_candidates
    plan = Plan(
        target,
        options,
        rule,
        namesakes,
        recordings,
        others,
        expectations,
        window,
        grid,
        most,
        notes,
    )
    # Too many are refused before any fetch.
    plan.candidates([(shape, value) for shape in plan.shapes for value in shape.values])
    return plan


def find_target(rules: Sequence[Rule], pick: int | None, notes: list[str]) -> Target:
    targets = []
    for rule in rules:
        found = [Target(rule, t) for t in find_thresholds(rule.expr) if t.is_inequality]
        targets += found or [Target(rule, None)]
    menu = "; ".join(f"{n}: {t.threshold or t.rule.expr.strip()}" for n, t in enumerate(targets, 1))
    if pick is not None and pick <= len(targets):
        return targets[pick - 1]
    if pick is None and len(targets) == 1:
        return targets[0]
    outermost = [target for target in targets if target.threshold and target.threshold.value_expr]
    if pick is None and len(rules) == 1 and len(outermost) == 1:
        notes.append(f"tuned {outermost[0].threshold}; --pick chooses another number ({menu})")
        return outermost[0]
    raise InputError(f"choose what to tune in {rules[0].name} with --pick ({menu})")


def _judging_every_alert(expectations: Expectations) -> Expectations:
    settings = expectations.settings
    unjudged = settings.unmatched == "auto" and not len(expectations.record.incidents)
    if settings.unmatched == "unreviewed" or (unjudged and expectations.implied):
        raise InputError(
            "alerts that match nothing are unreviewed here, so firing more would always win; "
            "record an incident, or set scoring.unmatched to false_alarm"
        )
    if expectations.inferrer and not unjudged:  # only the live rule's own questions stay open
        return expectations
    return replace(expectations, settings=replace(settings, unmatched="false_alarm"))

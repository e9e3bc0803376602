"""The first step of a tuning: what is tuned, on which history, and against which incidents."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from itertools import product, starmap

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import InputError, suggest
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.promql.threshold import Threshold, find_thresholds
from alertscore.core.rules.rule import Rule, by_name
from alertscore.core.scoring.counts import Window
from alertscore.core.search.edits import Condition, Edit, Limit
from alertscore.core.search.heuristics import HOLDS
from alertscore.core.search.shapes import Shape, shapes_of
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import prepare
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest, require_rule
from alertscore.service.replay.rule_expectations import expectations_of
from alertscore.service.replay.run import Run
from alertscore.service.scores.rule_result import circular_notes
from alertscore.service.tuning.options import TuneOptions


class Target(Struct, frozen=True):
    """The rule as it is written, and the number in it to tune."""

    rule: Rule
    threshold: Threshold | None

    @property
    def current(self) -> Edit:
        if self.threshold is None:
            return Edit.none(self.rule)
        limit = Limit(self.threshold, self.threshold.value)
        return Edit((limit,), self.rule.hold, self.rule.keep_firing_for)


class Plan(Struct, frozen=True, dict=True):
    target: Target
    options: TuneOptions
    rule: Rule  # the target, prepared for the history
    namesakes: list[Rule]  # also prepared; their alerts are scored with it, and they are not tuned
    recordings: list[Rule]
    siblings: list[Rule]  # the namesakes, as they are written
    expectations: Expectations
    window: Window
    grid: Grid
    most_candidates: int
    today: date
    notes: list[str]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The forms of the comparison to try, starting with the one that is written."""
        threshold, span = self.target.threshold, self.window.end - self.window.start
        if threshold is None:
            return []
        others = shapes_of(threshold, self.options.shapes, self.grid.step, span)
        return [Shape("", threshold, tuple(self.options.thresholds)), *others]

    def candidates(self, thresholds: Sequence[tuple[Shape, float]]) -> list[Edit]:
        """Every threshold with every `for` and `keep_firing_for`, and the current rule."""
        options, current = self.options, self.target.current
        holds = options.hold or [
            current.hold,
            *(h for h in HOLDS if h == 0 or h >= self.grid.step),
        ]
        keeps = options.keep_firing_for or [current.keep_firing_for]
        limits = [(Limit(shape.threshold, value, shape.name),) for shape, value in thresholds]
        forms: Sequence[tuple[Condition, ...]] = limits or [current.conditions]
        if (size := len(forms) * len(holds) * len(keeps)) > self.most_candidates:
            raise InputError(
                f"{size:,} candidates exceed the limit of {self.most_candidates:,}; try fewer "
                "values, or raise limits.tune_candidates"
            )
        grid = dict.fromkeys(starmap(Edit, product(forms, holds, keeps)))
        return list(grid) if current in grid else [current, *grid]


def make_plan(rules: Sequence[Rule], name: str | None, options: TuneOptions, run: Run) -> Plan:
    engine, scorer = run.require_engine("tuning"), run.scorer
    named = by_name(rules)
    if name is None and len(named) != 1:
        raise InputError(f"say which rule to tune with --rule; {suggest('', named)}")
    name = name or next(iter(named))
    require_rule(name, named)
    notes = circular_notes(scorer.config, named[name])
    target = find_target(named[name], options.pick, notes)
    _require_tunable(target, options)
    recordings = [rule for rule in rules if rule.records]
    siblings = [rule for rule in named[name] if rule is not target.rule]
    rule = prepare(engine, target.rule, recordings, notes)
    namesakes = [prepare(engine, sibling, recordings, notes) for sibling in siblings]
    expectations = _judging_every_alert(expectations_of(scorer, name, named[name]))
    window = coverage.available(engine, [rule, *namesakes], notes)
    if expectations.linker.infers:
        request = ReplayRequest.unchanged(rules, [name])
        (current,) = run_replay(request, replace(run, snapshots=None)).rules
        if current.candidate.in_range:
            expectations = _judging_every_alert(current.candidate.in_range.expectations)
        notes.append(
            "the rule is judged on the incidents that it caught, or is assumed to have missed"
        )
    plan = Plan(
        target=target,
        options=options,
        rule=rule,
        namesakes=namesakes,
        recordings=recordings,
        siblings=siblings,
        expectations=expectations,
        window=window,
        grid=engine.grid(rule, window),
        most_candidates=engine.limits.tune_candidates,
        today=run.today,
        notes=notes,
    )
    # Too many are refused before any fetch.
    plan.candidates([(shape, value) for shape in plan.shapes for value in shape.values])
    return plan


def _require_tunable(target: Target, options: TuneOptions) -> None:
    name = target.rule.name
    if options.thresholds and target.threshold is None:
        raise InputError(
            f"{name} compares with no number by <, <=, > or >=, so only its durations can be tuned"
        )
    if options.shapes and target.rule.grafana:
        raise InputError(f"{name} is managed by Grafana, so only its numbers can be tuned")
    if options.shapes and not (target.threshold and target.threshold.value_expr):
        raise InputError(f"--shapes needs a comparison by <, <=, > or >= that decides {name}")


def find_target(rules: Sequence[Rule], pick: int | None, notes: list[str]) -> Target:
    """Choose the rule and the threshold to tune: by `pick`, or the only obvious one."""
    targets = []
    for rule in rules:
        numbers = [Target(rule, t) for t in find_thresholds(rule.expr) if t.is_inequality]
        targets += numbers or [Target(rule, None)]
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
    """Count what matches nothing as false, or firing more would always win."""
    settings = expectations.settings
    unjudged = settings.unmatched == "auto" and not len(expectations.record.incidents)
    if settings.unmatched == "unreviewed" or (unjudged and expectations.implied):
        raise InputError(
            "alerts that match nothing are unreviewed here, so firing more would always win; "
            "record an incident, or set scoring.unmatched to false_alarm"
        )
    if expectations.linker.infers and not unjudged:  # only the live rule's own questions stay open
        return expectations
    return replace(expectations, settings=replace(settings, unmatched="false_alarm"))

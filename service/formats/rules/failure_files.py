"""The catalogue of failures, and users' additions in the same form."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Self

from msgspec.structs import replace
from pydantic import Field, FiniteFloat, model_validator

from alertscore.core.drills.effects import (
    Becomes,
    CountsOn,
    Effect,
    Ends,
    FallsDue,
    Intermittent,
    Shifts,
)
from alertscore.core.drills.failures import ChangePattern, Failure, SeriesChange
from alertscore.core.drills.heuristics import SLOW
from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import matchers_in
from alertscore.core.promql.syntax import parse
from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE, SECOND
from alertscore.service.formats.fields import LabelName, Name, Strict, checked
from alertscore.service.formats.rules.rule_groups import GroupDuration, SignedDuration
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap

_MOST_AGES = 1_000_000_000  # even one second, so many times, is over 30 years
_EFFECTS = (
    *("to", "add", "per_second", "due_in", "ends"),
    *("to_multiple", "add_multiple", "per_second_multiple", "age_multiple"),
)


class _ChangeEntry(Strict):
    series: str
    matching: list[LabelName] | None = None
    of: str | None = None
    to: FiniteFloat | None = None
    to_multiple: FiniteFloat | None = None
    add: FiniteFloat | None = None
    add_multiple: FiniteFloat | None = None
    per_second: FiniteFloat | None = Field(None, ge=0)
    per_second_multiple: FiniteFloat | None = Field(None, ge=0)
    due_in: SignedDuration | None = None
    age_multiple: FiniteFloat | None = Field(None, ge=-_MOST_AGES, le=_MOST_AGES)
    ends: bool | None = None
    over: GroupDuration = 0
    every: GroupDuration = 0
    lingers: bool = False
    creates: bool = False

    @model_validator(mode="after")
    def _has_one_effect(self) -> Self:
        if sum(getattr(self, name) is not None for name in _EFFECTS) != 1 or self.ends is False:
            raise ValueError(f"needs exactly one of {', '.join(_EFFECTS)}")
        if (self.over or self.every) and not self._kind.startswith(("to", "add")):
            raise ValueError("`over` and `every` go only with `to`, `add` or their multiples")
        if self.creates and not self._kind.startswith(("to", "per_second")):
            raise ValueError("`creates` goes only with `to`, `per_second` or their multiples")
        if 0 < self.every <= MINUTE:
            raise ValueError("`every` must be over 1m")
        return self

    @property
    def _kind(self) -> str:
        return next(name for name in _EFFECTS if getattr(self, name) is not None)

    @property
    def is_relative(self) -> bool:
        return self._kind.endswith("_multiple")

    def effect(self) -> Effect:
        amount = getattr(self, self._kind)
        match self._kind.removesuffix("_multiple"):
            case "to" if self.every:
                return Intermittent(Becomes(amount), lasts=self.every - MINUTE)
            case "to":
                return Becomes(amount, self.over)
            case "add":
                return Shifts(amount, self.over, self.every)
            case "per_second":
                return CountsOn(amount)
            case "due_in":
                return FallsDue(amount)
            case "age":
                return FallsDue(round(-amount * SECOND))
        return Ends(self.lingers)


class _UsualRule(Strict):
    alert: Name
    expr: str
    hold: GroupDuration = Field(0, alias="for")
    summary: str = ""


class _FailureEntry(Strict):
    failure: Name
    title: str | None = None
    way: str = ""
    caveat: str = ""
    subjects: str
    by: list[LabelName] = ["job", "instance"]
    changes: list[_ChangeEntry]
    slow_after: GroupDuration = SLOW
    rule: _UsualRule | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.changes or self.caveat):
            raise ValueError("needs `changes`, or a `caveat` that says why nothing shows it")
        return self


def read_failures(paths: Sequence[Path] = ()) -> list[Failure]:
    """The catalogue, followed by the failures in these files."""
    added = (failure for path in paths for failure in _failures(Document.read(path)))
    return [*_catalogue(), *added]


@cache
def _catalogue() -> list[Failure]:
    failures = _failures(Document.read(Path(__file__).with_name("failures.yml")))
    return [replace(failure, source=None) for failure in failures]


def _failures(document: Document) -> list[Failure]:
    items = []
    for value in filter(None, document.yaml_values()):
        listed = value.get("failures", [value]) if isinstance(value, dict) else value
        items += listed if isinstance(listed, list) else [listed]
    if not items or not all(isinstance(item, YamlMap) for item in items):
        raise InputError(
            f"{document.name}: expected a list of failures, each with `failure`, `subjects` and "
            "`changes`"
        )
    return [_failure(item, document.at(item.line)) for item in items]


def _failure(item: YamlMap, where: str) -> Failure:
    given = checked(lambda: _FailureEntry.model_validate(item), where)
    try:
        parse(given.subjects)
        if given.rule:
            parse(given.rule.expr)
        patterns = [_pattern(change) for change in given.changes]
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return Failure(
        name=given.failure,
        title=given.title or f"{given.failure} happens",
        way=given.way,
        caveat=given.caveat,
        subjects=given.subjects,
        by=given.by,
        patterns=patterns,
        slow_after=given.slow_after,
        rule=_usual_rule(given.rule) if given.rule else None,
        source=where,
    )


def _pattern(change: _ChangeEntry) -> ChangePattern:
    bare = SeriesChange(tuple(matchers_in(change.series)), change.effect(), change.creates)
    if bare.creates and "__name__" not in bare.created:
        raise InputError(f"{quoted(change.series)} must name one metric, to be created")
    if change.of:
        parse(change.of)
    return ChangePattern(
        change=bare, on=change.matching, is_relative=change.is_relative, of=change.of
    )


def _usual_rule(given: _UsualRule) -> Rule:
    return Rule(
        name=given.alert,
        expr=given.expr.strip(),
        hold=given.hold,
        labels={"severity": "warning"},
        annotations={"summary": given.summary} if given.summary else {},
        inherits=frozenset({"interval", "query_offset"}),
    )

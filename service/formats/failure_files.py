"""The catalogue of failures, and users' additions in the same form."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import Field, FiniteFloat, model_validator

from alertscore.core.drills.effects import Becomes, CountsOn, Effect, Ends, FallsDue, Shifts
from alertscore.core.drills.failures import ChangePattern, Failure, SeriesChange
from alertscore.core.drills.heuristics import SLOW
from alertscore.core.errors import InputError, quoted
from alertscore.core.promql.selector import matchers_in
from alertscore.core.promql.syntax import parse
from alertscore.core.rules.rule import Rule
from alertscore.service.formats.fields import LabelName, Name, Strict, checked
from alertscore.service.formats.rule_groups import GroupDuration
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap

_EFFECTS = ("to", "to_multiple", "add", "per_second", "due_in", "ends")


class _Change(Strict):
    series: str
    matching: list[LabelName] | None = None
    to: FiniteFloat | None = None
    to_multiple: FiniteFloat | None = None
    add: FiniteFloat | None = None
    per_second: FiniteFloat | None = Field(None, ge=0)
    due_in: GroupDuration | None = None
    ends: bool | None = None
    over: GroupDuration = 0
    creates: bool = False

    @model_validator(mode="after")
    def _has_one_effect(self) -> Self:
        if sum(getattr(self, name) is not None for name in _EFFECTS) != 1 or self.ends is False:
            raise ValueError(f"needs exactly one of {', '.join(_EFFECTS)}")
        if (self.over or self.creates) and self.to is None and self.to_multiple is None:
            raise ValueError("`over` and `creates` go only with `to` or `to_multiple`")
        return self

    def effect(self) -> Effect:
        if self.add is not None:
            return Shifts(self.add)
        if self.per_second is not None:
            return CountsOn(self.per_second)
        if self.due_in is not None:
            return FallsDue(self.due_in)
        value = self.to_multiple if self.to is None else self.to
        return Ends() if value is None else Becomes(value, self.over)


class _Rule(Strict):
    alert: Name
    expr: str
    hold: GroupDuration = Field(0, alias="for")
    summary: str = ""


class _Failure(Strict):
    failure: Name
    title: str | None = None
    subjects: str
    by: list[LabelName] = ["job", "instance"]
    changes: list[_Change] = Field(min_length=1)
    slow_after: GroupDuration = SLOW
    rule: _Rule | None = None


def read_failures(paths: Sequence[Path] = ()) -> list[Failure]:
    """The catalogue, followed by the failures in these files."""
    return [*_catalogue(), *(each for path in paths for each in _failures(Document.read(path)))]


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
    given = checked(lambda: _Failure.model_validate(item), where)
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
        subjects=given.subjects,
        by=given.by,
        patterns=patterns,
        slow_after=given.slow_after,
        rule=_usual_rule(given.rule) if given.rule else None,
        source=where,
    )


def _pattern(change: _Change) -> ChangePattern:
    edit = SeriesChange(tuple(matchers_in(change.series)), change.effect(), change.creates)
    if edit.creates and "__name__" not in edit.created:
        raise InputError(f"{quoted(change.series)} must name one metric, to be created")
    return ChangePattern(edit=edit, on=change.matching, is_relative=change.to_multiple is not None)


def _usual_rule(given: _Rule) -> Rule:
    return Rule(
        name=given.alert,
        expr=given.expr.strip(),
        hold=given.hold,
        labels={"severity": "warning"},
        annotations={"summary": given.summary} if given.summary else {},
        inherits=frozenset({"interval", "query_offset"}),
    )

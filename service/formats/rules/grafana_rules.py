"""Grafana-managed rules, as its provisioning files and its export route give them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_camel

from alertscore.core.errors import InputError
from alertscore.core.promql.syntax import is_logql
from alertscore.core.rules.grafana import (
    GrafanaCondition,
    GrafanaEvaluator,
    GrafanaNode,
    Translation,
)
from alertscore.core.rules.rule import GrafanaState, Rule
from alertscore.core.times import MINUTE, SECOND, Millis, ceil_div, parse_duration
from alertscore.service.formats.fields import Duration, FieldError, Name, Period, checked
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_values import YamlMap, mappings_in

_EXPRESSIONS = ("__expr__", "-100")
_ENVIRONMENT = re.compile(r"\$\{\w+\}|\$[A-Z][A-Z\d_]+\b")
_MOST_POINTS = 11_000
# Grafana's own defaults.
_DEFAULT_STEP = 15 * SECOND
_MISSING_EVALUATIONS = 2


class _Lenient(BaseModel):
    """Grafana's editor leaves many keys behind that mean nothing."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Typed(_Lenient):
    type: str | None = None
    params: list[Any] | None = None


class _GrafanaLimit(_Lenient):
    type: str = ""
    params: list[FiniteFloat | None] | None = None

    def value(self) -> GrafanaEvaluator:
        return GrafanaEvaluator(
            self.type, [number for number in self.params or () if number is not None]
        )


class _Condition(_Lenient):
    evaluator: _GrafanaLimit = Field(default_factory=_GrafanaLimit)
    unload_evaluator: _GrafanaLimit | None = None
    operator: _Typed = Field(default_factory=_Typed)
    query: _Typed = Field(default_factory=_Typed)
    reducer: _Typed = Field(default_factory=_Typed)


class _GrafanaSettings(_Lenient):
    mode: str | None = None
    replace_with_value: FiniteFloat | None = None


class _Model(_Lenient):
    type: Any = None
    datasource: Any = None
    expr: str | None = None
    instant: bool | None = None
    range: bool | None = None
    interval: str | None = None
    interval_ms: FiniteFloat | None = Field(None, ge=0)
    max_data_points: FiniteFloat | None = Field(None, ge=0)
    query_type: str | None = None
    expression: Any = None
    reducer: Any = None
    settings: _GrafanaSettings | None = None
    conditions: list[_Condition] | None = None


class _GrafanaRange(_Lenient):
    start: int = Field(0, alias="from", ge=0, le=10**9)
    to: int = Field(0, ge=0, le=10**9)


class _Data(_Lenient):
    ref_id: str
    datasource_uid: str = ""
    query_type: str | None = None
    relative_time_range: _GrafanaRange = Field(default_factory=_GrafanaRange)
    model: _Model


class _GrafanaRecording(_Lenient):
    metric: Name
    source: str = Field(alias="from")


class _GrafanaRule(_Lenient):
    title: Name
    condition: str | None = None
    data: list[_Data]
    hold: Duration | None = Field(None, alias="for")
    keep_firing_for: Duration | None = Field(
        None, validation_alias=AliasChoices("keepFiringFor", "keep_firing_for")
    )
    missing: int | None = Field(
        None,
        ge=1,
        validation_alias=AliasChoices(
            "missing_series_evals_to_resolve", "missingSeriesEvalsToResolve"
        ),
    )
    no_data_state: Literal["NoData", "Alerting", "OK", "KeepLast", ""] | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    is_paused: bool = False
    record: _GrafanaRecording | None = None


class _GrafanaGroup(_Lenient):
    interval: Period = MINUTE
    folder: str | None = None


def read_grafana_rule(mapping: YamlMap, group: object, document: Document) -> Iterator[Rule]:
    """Yield the rule translated to PromQL, or nothing if it is paused.

    What cannot be replayed becomes the rule's `problem`.
    """
    where, scrape_intervals = document.at(mapping.line), dict(document.scrape_intervals)
    try:
        given = checked(lambda: _GrafanaRule.model_validate(mapping), where)
    except FieldError as error:
        # A query's model is free JSON, and any field may be a variable. One such rule must not
        # cost the others.
        bare = {key: mapping[key] for key in ("title", "isPaused") if key in mapping}
        given = checked(lambda: _GrafanaRule.model_validate({**bare, "data": []}), where)
        if not given.is_paused:
            state = GrafanaState(present="", queries=())
            problem = f"{error.field}: {error.problem}"
            yield Rule(name=given.title, expr="vector(0)", grafana=state, problem=problem)
        return
    group_settings = checked(lambda: _GrafanaGroup.model_validate(group), where)
    labels = {
        name: (value or "").replace("$$", "$") for name, value in (given.labels or {}).items()
    }
    folder = (
        {"grafana_folder": group_settings.folder.rpartition("/")[2].replace("$$", "$")}
        if group_settings.folder and not given.record
        else {}
    )
    queries = [query for query in given.data if query.datasource_uid not in _EXPRESSIONS]
    rule = Rule(
        name=given.record.metric if given.record else given.title.replace("$$", "$"),
        expr=next((query.model.expr for query in queries if query.model.expr), "vector(0)"),
        hold=given.hold or 0,
        keep_firing_for=given.keep_firing_for or 0,
        labels=labels | folder,
        annotations={name: text for name, text in (given.annotations or {}).items() if text},
        interval=group_settings.interval,
        query_offset=max((query.relative_time_range.to for query in queries), default=0) * SECOND,
        records=given.record is not None,
        grafana=None if given.record else GrafanaState(present="", queries=()),
    )
    try:
        _refuse_variables([given.title, *(given.labels or {}).values()])
        _check(queries)
        translation = Translation(
            {data.ref_id: _node(data, scrape_intervals) for data in given.data}
        )
        if given.record:
            rule = replace(rule, expr=translation.value(given.record.source))
        else:
            expr, state = translation.condition(given.condition or "")
            state = replace(
                state,
                no_data=given.no_data_state or "NoData",
                missing_evaluations=given.missing or _MISSING_EVALUATIONS,
            )
            rule = replace(rule, expr=expr, grafana=state)
    except InputError as error:
        rule = replace(rule, problem=str(error))
    if not given.is_paused:
        yield rule


def sources_with_rate_interval(rule: YamlMap) -> Iterator[str]:
    """The uids of the data sources whose scrape interval decides a rule's `$__rate_interval`."""
    for query in mappings_in(rule.get("data")):
        model = query.get("model")
        if (
            isinstance(model, dict)
            and "__rate_interval" in str(model.get("expr"))
            and not _is_fixed(model.get("interval"))
        ):
            yield str(query.get("datasourceUid"))


def _is_fixed(least_step: object) -> bool:
    """Whether a query has a least step of its own, which then stands for the scrape interval."""
    return bool(least_step) and not str(least_step).startswith("$")


def _refuse_variables(texts: list[str | None]) -> None:
    for text in texts:
        if variable := _ENVIRONMENT.search((text or "").replace("$$", "")):
            raise InputError(
                f"Grafana fills in {variable[0]} from its environment; write the value"
            )


def _check(queries: list[_Data]) -> None:
    """Refuse queries that are not PromQL, or that one replay cannot run together."""
    for query in queries:
        source = query.model.datasource
        kind = source.get("type") if isinstance(source, dict) else None
        is_loki = {query.query_type, query.model.query_type} & {"instant", "range"}
        if kind == "loki" or (not kind and is_loki) or is_logql(query.model.expr or ""):
            raise InputError(
                f"query {query.ref_id} is LogQL, for Loki, and only PromQL can be replayed"
            )
        if not query.model.expr or not re.search(
            "prometheus|victoriametrics-(metrics-)?data", str(kind or "prometheus")
        ):
            raise InputError(
                f"query {query.ref_id} is for {kind or 'another kind of source'}, and only "
                "PromQL can be replayed"
            )
    if len({query.datasource_uid for query in queries}) > 1:
        raise InputError("its queries go to several data sources, and a replay has one")
    if len({query.relative_time_range.to for query in queries}) > 1:
        raise InputError("its queries end at different times, which cannot be replayed")


def _node(data: _Data, scrape_intervals: Mapping[str, Millis]) -> GrafanaNode:
    """Convert one entry of a rule's `data`: a query or an expression."""
    model = data.model
    span = data.relative_time_range
    if data.datasource_uid not in _EXPRESSIONS:
        window = max(0, span.start - span.to) * SECOND
        scrape = parse_duration(str(model.interval).lstrip(">")) if _is_fixed(model.interval) else 0
        of_source = scrape_intervals.get(data.datasource_uid) or _DEFAULT_STEP
        least = scrape or round(model.interval_ms or 0)
        points = min(round(model.max_data_points or 0) or _MOST_POINTS, _MOST_POINTS)
        step = max(least or _DEFAULT_STEP, ceil_div(window, points * SECOND) * SECOND)
        is_range = model.range or not model.instant
        return GrafanaNode(
            kind="query",
            text=model.expr or "",
            window=window if is_range else None,
            step=step,
            scrape=scrape or of_source,
            lookback=window,
        )
    settings = model.settings or _GrafanaSettings()
    return GrafanaNode(
        kind=str(model.type),
        text=str(model.expression or ""),
        reducer=str(model.reducer),
        mode=settings.mode if settings.mode in ("dropNN", "replaceNN") else "",
        replacement=settings.replace_with_value or 0,
        conditions=[
            GrafanaCondition(
                condition.evaluator.value(),
                condition.unload_evaluator.value() if condition.unload_evaluator else None,
                str(next(iter(condition.query.params or ()), "")),
                condition.reducer.type or "",
                condition.operator.type or "and",
            )
            for condition in model.conditions or ()
        ],
    )

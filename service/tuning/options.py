"""What a tuning can be asked, the same from the command line and the API."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, model_validator

from alertscore.core.errors import InputError, quoted, suggest
from alertscore.core.search.shapes import SHAPES
from alertscore.core.search.sweep import Objective
from alertscore.service.formats.fields import Duration, Name, Strict, listed

Durations = Annotated[list[Duration], BeforeValidator(listed), Field(max_length=1000)]
Amount = Annotated[float, Field(ge=0, le=1e9)]


def _shapes(names: list[str]) -> list[str]:
    names = [name.lower().replace("-", "") for name in names]
    for name in names:
        if name not in ("all", *SHAPES):
            raise InputError(f"there is no shape {quoted(name)}; {suggest(name, ['all', *SHAPES])}")
    return list(SHAPES) if "all" in names else names


class TuneOptions(Strict):
    thresholds: Annotated[list[FiniteFloat], BeforeValidator(listed), Field(max_length=10_000)] = []
    hold: Durations = Field([], alias="for")
    keep_firing_for: Durations = []
    shapes: Annotated[list[str], BeforeValidator(listed), AfterValidator(_shapes)] = []
    pick: int | None = Field(None, ge=1, description="Which of the rule's numbers to tune.")
    split: Literal["time", "group", "stratified-group"] = "time"
    group_by: Name = "instance"
    folds: int | None = Field(None, ge=2, le=100)
    beta: Amount | None = None
    miss_cost: Amount | None = None
    page_cost: Amount | None = None
    budget: Amount | None = Field(None, description="False alarms a week.")
    max_detection: Duration | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        costs = self.miss_cost if self.page_cost is None else self.page_cost
        if sum(given is not None for given in (self.beta, costs, self.budget)) > 1:
            raise InputError("choose one objective: beta, the costs, or a budget")
        if "group_by" in self.model_fields_set and "split" not in self.model_fields_set:
            self.split = "group"
        return self

    @property
    def objective(self) -> Objective:
        limit = self.max_detection
        if self.beta is not None:
            return Objective(kind="f-beta", beta=self.beta, max_detection=limit)
        if self.budget is not None:
            return Objective(kind="budget", budget=self.budget, max_detection=limit)
        if self.miss_cost is None and self.page_cost is None:
            return Objective(max_detection=limit)
        miss, page = (1.0 if cost is None else cost for cost in (self.miss_cost, self.page_cost))
        return Objective(kind="cost", miss_cost=miss, page_cost=page, max_detection=limit)

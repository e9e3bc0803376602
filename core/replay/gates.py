"""Conditions that a rule change must meet. An undefined figure meets none."""

from dataclasses import dataclass, replace

from alertscore.core.replay.regressions import Margins
from alertscore.core.scoring.windows import Counts

NO_INCIDENT = "there was no incident to judge by"


@dataclass(frozen=True, slots=True)
class GateResult:
    gate: str
    limit: float
    value: float | None
    passed: bool
    reason: str | None = None  # why there is no value


@dataclass(frozen=True, slots=True, kw_only=True)
class Gates:
    no_new_misses: bool = False
    min_precision: float | None = None
    min_recall: float | None = None
    max_false_alarms_per_week: float | None = None
    no_regressions: Margins | None = None  # on the set as a whole, so not among the checks here

    def without_incidents(self) -> list[GateResult]:
        return [replace(gate, reason=NO_INCIDENT) for gate in self.check(None, None)]

    def check(
        self, counts: Counts | None, lost: int | None, judged: bool = True
    ) -> list[GateResult]:
        """`judged` is false when alerts went unreviewed, so that FP is only a lower bound."""
        events = counts.events if counts else None
        checks = [
            ("no_new_misses", 0 if self.no_new_misses else None, lost),
            ("min_precision", self.min_precision, events.precision if events and judged else None),
            ("min_recall", self.min_recall, events.recall if events else None),
            (
                "max_false_alarms_per_week",
                self.max_false_alarms_per_week,
                counts.false_alarms_per_week if counts and judged else None,
            ),
        ]
        return [
            GateResult(gate, limit, value, value is not None and _meets(gate, value, limit))
            for gate, limit, value in checks
            if limit is not None
        ]


def _meets(gate: str, value: float, limit: float) -> bool:
    return value >= limit if gate.startswith("min") else value <= limit

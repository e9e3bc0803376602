"""What can be set about scoring for a rule."""

from typing import Literal

from msgspec import Struct

from alertscore.core.promql.selector import Selector
from alertscore.core.times import HOUR, MINUTE, Millis

Unmatched = Literal["auto", "false_alarm", "unreviewed"]


Infer = Literal["auto", "on", "off"]


class Settings(Struct, frozen=True, kw_only=True):
    lead: Millis = 15 * MINUTE
    grace: Millis = 15 * MINUTE
    settle: Millis = HOUR
    open_incident_limit: Millis = 24 * HOUR
    repage: Millis = 4 * HOUR
    ignore_labels: frozenset[str] = frozenset({"alertname", "severity", "job"})
    unmatched: Unmatched = "auto"
    infer: Infer = "auto"
    lead_given: bool = False  # by the user, so no earlier warning is inferred
    covers: Selector | None = None
    since: Millis | None = None
    absences: tuple[tuple[Millis, Millis | None], ...] = ()  # the rule was not loaded

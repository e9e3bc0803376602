"""What can be set about scoring for a rule."""

from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints
from alertscore.core.promql.selector import Selector
from alertscore.core.scoring.subjects import NO_LABEL_MAP, SubjectLabelMap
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
    host_map: SubjectLabelMap = NO_LABEL_MAP  # without inference: the labels that name one host
    absences: tuple[tuple[Millis, Millis | None], ...] = ()  # the rule was not loaded
    unread: tuple[tuple[Millis, Millis], ...] = ()  # the alerts of these times were never read
    partly_unread: tuple[tuple[Millis, Millis], ...] = ()  # across rules: those of any of them

    def is_unread(self, incident_starts: Ints, partly: bool = False) -> Flags:
        """Flag the incidents for which it is not known what fired in their first `settle`."""
        flags = np.zeros(len(incident_starts), dtype=bool)
        for start, end in self.partly_unread if partly else self.unread:
            flags |= (start < incident_starts + self.settle) & (incident_starts < end)
        return flags

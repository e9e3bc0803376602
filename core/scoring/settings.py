"""What can be set about scoring for a rule."""

from typing import Literal

import numpy as np
from msgspec import Struct

from alertscore.core.arrays import Flags, Ints
from alertscore.core.promql.selector import Selector
from alertscore.core.scoring.hosts import NO_HOST_MAP, HostMap
from alertscore.core.scoring.tables import OPEN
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
    host_map: HostMap = NO_HOST_MAP  # without inference: how alerts name the incidents' hosts
    history_start: Millis = 0  # no alert was recorded before this
    absences: tuple[tuple[Millis, Millis | None], ...] = ()  # the rule was not loaded
    unread: tuple[tuple[Millis, Millis], ...] = ()  # the alerts of these times were never read
    partly_unread: tuple[tuple[Millis, Millis], ...] = ()  # across rules: those of any of them

    def is_unread(self, starts: Ints, ends: Ints, partly: bool = False) -> Flags:
        """Flag the incidents for which it is not known what fired in their first `settle`.

        One that was under way when the history began is known, since its alerts still fired then.
        """
        flags = np.asarray(ends < self.history_start)
        for start, end in self.partly_unread if partly else self.unread:
            flags |= (start < starts + self.settle) & (starts < end)
        return flags

    def is_seen(self, starts: Ints, ends: Ints) -> Flags:
        """Flag the incidents in which the rule was loaded and read, so that its silence counts."""
        flags = ~self.is_unread(starts, ends)
        for removed, restored in self.absences:
            flags &= (starts < removed) | (starts >= (restored or OPEN))
        return flags

"""One edit, fired on some of the history."""

from functools import cached_property

from msgspec import Struct

from alertscore.core.arrays import Flags
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.overlap import is_kept, meets
from alertscore.core.gate.heuristics import MAX_DELAY
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.search.edits import Edit


class Trial(Struct, frozen=True, dict=True):
    edit: Edit
    alerts: AlertTable
    expectations: Expectations
    window: Window

    @cached_property
    def judgement(self) -> Judgement:
        return self.expectations.judge(self.alerts, self.window)

    def loses(self, protected: AlertTable) -> Flags:
        """Which of these alerts it no longer raises, or only too late."""
        return ~is_kept(protected, self.alerts, MAX_DELAY)

    def adds(self, before: AlertTable) -> Flags:
        """Which of its alerts come when the rule did not fire before."""
        return ~meets(self.alerts, before)

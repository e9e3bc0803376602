"""What a replayed rule is held to."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import Attribution, Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import Millis


class Inferrer(Protocol):
    def attribute(
        self, alerts: AlertTable, record: Record, settings: Settings, at: Millis
    ) -> Attribution: ...

    def concerned(self, label_sets: LabelSets, judgement: Judgement, row: int) -> list[int]: ...


class Expectations(Struct, frozen=True):
    """The incidents and settings for one candidate."""

    record: Record
    settings: Settings
    replaces: tuple[str, ...] = ()
    implied: Sequence[Incident] = ()
    inferrer: Inferrer | None = None

    def judge(self, alerts: AlertTable, window: Window) -> Judgement:
        settings = replace(self.settings, since=max(window.start, self.settings.since or 0))
        return judge(
            alerts,
            self.record,
            settings,
            window.end,
            replayed=True,
            replaces=self.replaces,
            implied=self.implied,
            attribution=self.inferrer.attribute(alerts, self.record, settings, window.end)
            if self.inferrer
            else None,
        )

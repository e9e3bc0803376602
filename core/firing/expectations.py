"""What a replayed rule is held to."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.inference.candidate_roles import Linker
from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record


class Expectations(Struct, frozen=True):
    """The incidents and settings for one candidate."""

    record: Record
    settings: Settings
    replaces: tuple[str, ...] = ()
    implied: Sequence[Incident] = ()
    linker: Linker = Linker()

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
            attribution=self.linker.attribute(alerts, self.record, settings, window.end),
        )

    def settled_by(self, baseline: Judgement) -> "Expectations":
        """With inference, make a candidate answer for whatever its baseline caught, too."""
        return replace(self, linker=self.linker.settled_by(baseline, with_catches=True))

"""The incidents that a replayed rule is judged on, and how its alerts are linked to them."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.inference.context import Context
from alertscore.core.inference.inferred import Inferred
from alertscore.core.record.events import Incident
from alertscore.core.record.evidence import RuleEvidence
from alertscore.core.record.snapshots import Case
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import Judgement, judge
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import SubjectLabelMap
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import Millis


class Linker(Struct, frozen=True):
    """Links alerts to incidents without inference: `judge` goes by labels and `covers`.

    A rule's linker is chosen once. A replay then calls these methods, whichever it is.
    """

    infers: ClassVar[bool] = False

    def attribute(
        self, alerts: AlertTable, record: Record, settings: Settings, at: Millis
    ) -> Inferred | None:
        """Infer the role of each of a candidate's alerts. None without inference."""
        return None

    def concerned(self, label_sets: LabelSets, judgement: Judgement, row: int) -> list[int] | None:
        """The series that could catch the incident in `row`.

        None means those whose labels agree with the incident's.
        """
        return None

    def settled_by(self, judgement: Judgement, with_catches: bool = False) -> "Linker":
        """A linker that takes its incidents and questions from another version of the rule."""
        return self

    def informed(
        self, context: Context, misses: Mapping[str, str], evidence: RuleEvidence | None
    ) -> "Linker":
        """A linker that also has the rule set's context, assumed misses and evidence."""
        return self

    def on_snapshots(
        self, record: Record, cases: Sequence[Case], label_map: SubjectLabelMap, observed: Millis
    ) -> tuple[Record, "Linker"]:
        """The record and the linker for snapshots, which hold too little quiet time to infer from.

        Their cases say which incidents the rule caught, and which it only coincided with.
        """
        return record, self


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
        """With inference, make a candidate responsible for all that its baseline caught."""
        return replace(self, linker=self.linker.settled_by(baseline, with_catches=True))

"""What becomes of a signal's incidents when the signal is edited and its past is read again."""

from collections.abc import Container, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels, without
from alertscore.core.record.events import Event
from alertscore.core.record.updates import from_source
from alertscore.core.times import LATEST, Millis
from alertscore.service.config import SignalSettings
from alertscore.service.formats.events.reports import IncidentReport
from alertscore.service.store import event_rows
from alertscore.service.store.database import Transaction


class _Earlier(Struct, frozen=True):
    id: str
    labels: Labels
    start: Millis
    end: Millis


class Rereading(Struct):
    """The incidents of a signal's earlier definitions.

    An outage that is found again keeps its incident, and with that the user's corrections.
    """

    unmatched: list[_Earlier] = []
    withdrawn: set[str] = set()  # those that the edit dismissed, and not the user
    ids: dict[str, str] = {}  # of incidents that were found again, by the ids of their reports

    def begin(
        self,
        tx: Transaction,
        incidents: Sequence[Event],
        merged_into: Container[str | None],
        read_until: Millis,
    ) -> None:
        """Dismiss these incidents until they are found again, except any that the user changed.

        `merged_into` has the ids of the incidents that others were merged into. An open one ends
        at `read_until`, since its condition is no longer followed.
        """
        self.unmatched = [
            _Earlier(event.id, event.labels, event.start, event.end or LATEST)
            for event in incidents
        ]
        sought = {event.id for event in incidents}
        self.ids = {own: earlier for own, earlier in self.ids.items() if earlier not in sought}
        changed = []
        for event in incidents:
            is_merged = event.merged_into or event.id in merged_into
            if not (event.dismissed or event.deleted or event.corrected or is_merged):
                self.withdrawn.add(event.id)
                event = replace(event, dismissed=True)
            changed.append(from_source(event, end=event.end or read_until))
        event_rows.save(tx, changed)

    def recognise(
        self, tx: Transaction, signal: SignalSettings, reports: Sequence[IncidentReport]
    ) -> list[IncidentReport]:
        """Give each report the id of the earlier incident that it overlaps, and restore that."""
        known = {self.ids.get(str(report.id), report.id) for report in reports}
        found_unchanged = {earlier.id for earlier in self.unmatched} & known
        self.unmatched = [earlier for earlier in self.unmatched if earlier.id not in known]
        recognised = []
        for report in reports:
            series = without(report.labels, signal.labels)
            is_known = report.id in self.ids or report.id in found_unchanged
            for earlier in () if is_known else self.unmatched:
                overlaps = earlier.start < (report.end or LATEST) and report.start < earlier.end
                agrees = all(
                    earlier.labels.get(name, text) == text for name, text in series.items()
                )
                if overlaps and agrees:
                    self.ids[str(report.id)] = earlier.id
                    self.unmatched.remove(earlier)
                    break
            event_id = self.ids.get(str(report.id), report.id)
            recognised.append(report.model_copy(update={"id": event_id}))
        back = self.withdrawn.intersection(report.id for report in recognised)
        self.withdrawn -= back
        restored = event_rows.load(tx.connection, back)
        event_rows.save(tx, (replace(event, dismissed=False) for event in restored))
        return recognised

"""Events as columns, so that scoring a rule is a few array operations."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Generic, Self, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from alertscore.core.arrays import Flags, Ints, distinct, ints
from alertscore.core.labels import LabelKey, Labels, label_key
from alertscore.core.promql.selector import Selector
from alertscore.core.record.answers import SUGGESTED
from alertscore.core.record.events import Alert, Incident, Maintenance, Verdict, identity
from alertscore.core.scoring.join import LabelIndex, LabelSets
from alertscore.core.scoring.spans import covering
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, HOUR, WEEK, Millis

OPEN = 2**62  # the end of an event that has none yet
VERDICTS: tuple[Verdict | None, ...] = (None, "real", "noise", "ignore")
UNLABELLED, REAL, NOISE, IGNORE = range(4)

Spanning = TypeVar("Spanning", Incident, Maintenance)

# Trouble begins before its log says, and lingers after. A time this near an incident is not calm.
NEAR_INCIDENT = HOUR
# In finding calm times, an incident that nobody closed is taken to last this long.
_LONGEST_OPEN = DAY


class AlertTable(Struct, frozen=True):
    """One rule's alerts in order of start. `series` points into `label_sets`."""

    rule: str
    label_sets: LabelSets
    series: Ints
    start: Ints
    end: Ints
    verdict: NDArray[np.int8]
    ids: NDArray[np.uint64]

    @property
    def is_stored(self) -> bool:
        """Whether these alerts are from the record, and not replayed."""
        return bool(self.ids[:1].any())

    @classmethod
    def build(
        cls,
        rule: str,
        label_sets: LabelSets,
        series: Ints,
        start: Ints,
        end: Ints,
        verdict: NDArray[np.int8] | None = None,
        ids: NDArray[np.uint64] | None = None,
    ) -> Self:
        """Make a table of columns in any order. Replayed alerts have neither verdicts nor ids."""
        if verdict is None:
            verdict = np.zeros(len(start), dtype=np.int8)
        if ids is None:
            ids = np.zeros(len(start), dtype=np.uint64)
        table = cls(rule, label_sets, series, start, end, verdict, ids)
        # Ties go by labels, so the order of arrival never decides which alert is the hit.
        return table.take(np.lexsort((label_sets.ranks[series], start)))

    @classmethod
    def of(cls, rule: str, alerts: Sequence[Alert] = ()) -> Self:
        """Make a table of alerts given one by one."""
        numbers: dict[LabelKey, int] = {}
        series = [numbers.setdefault(label_key(alert.labels), len(numbers)) for alert in alerts]
        ids = [int(identity("alert", rule, alert.labels, alert.start), 16) for alert in alerts]
        return cls.build(
            rule,
            LabelSets([dict(key) for key in numbers], rule),
            ints(series),
            ints([alert.start for alert in alerts]),
            ints([OPEN if alert.end is None else alert.end for alert in alerts]),
            np.array([VERDICTS.index(alert.verdict) for alert in alerts], dtype=np.int8),
            np.array(ids, dtype=np.uint64),
        )

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: Ints | Flags | slice) -> Self:
        """A table of these rows only."""
        return replace(
            self,
            series=self.series[rows],
            start=self.start[rows],
            end=self.end[rows],
            verdict=self.verdict[rows],
            ids=self.ids[rows],
        )

    def until(self, at: Millis) -> Self:
        """A table of the alerts that had started by `at`."""
        return self.take(slice(int(self.start.searchsorted(at, side="right"))))

    def labels(self, row: int) -> Labels:
        """The labels of the alert in this row."""
        return self.label_sets.labels[int(self.series[row])]

    def firing_series(self) -> list[Labels]:
        """The label sets that have an alert, each once."""
        return [self.label_sets.labels[number] for number in distinct(self.series)]

    def id(self, row: int) -> str | None:
        """The id of the alert in this row; None for a replayed one."""
        return f"{self.ids[row]:016x}" if self.ids[row] else None


class SpanTable(Generic[Spanning]):
    """Incidents or maintenances in order of start."""

    def __init__(self, events: Iterable[Spanning]) -> None:
        self.events: list[Spanning] = sorted(
            events, key=lambda event: (event.start, getattr(event, "id", ""))
        )
        self.start = ints([event.start for event in self.events])
        self.end = ints([OPEN if event.end is None else event.end for event in self.events])
        self._open_merges: dict[int, Incident] = {
            row: event
            for row, event in enumerate(self.events)
            if isinstance(event, Incident) and event.open_since
        }
        self.label_sets = LabelSets([event.labels for event in self.events])
        self.index = LabelIndex(self.label_sets)

    def __len__(self) -> int:
        return len(self.events)

    def ends(self, open_limit: Millis) -> Ints:
        """Each event's end, taking an open one to last for `open_limit`."""
        ends = np.where(self.end == OPEN, self.start + open_limit, self.end)
        for row, incident in self._open_merges.items():
            ends[row] = incident.end_within(open_limit)
        return ends


class Record:
    """What really happened: the incidents and maintenance that every rule is judged against."""

    def __init__(
        self, incidents: Iterable[Incident] = (), maintenance: Iterable[Maintenance] = ()
    ) -> None:
        self.incidents = SpanTable(incidents)
        self.planned = list(maintenance)
        windows = [spelling for window in self.planned for spelling in window.spellings()]
        self.maintenance = SpanTable(window for window in windows if not window.every)
        self._recurring = [(window, SpanTable([window])) for window in windows if window.every]
        self._covered: dict[Selector, Flags] = {}

    @cached_property
    def named(self) -> dict[str, list[int]]:
        """For each rule, the incidents that name it."""
        rows: dict[str, list[int]] = {}
        for row, incident in enumerate(self.incidents.events):
            for rule in incident.rules:
                rows.setdefault(rule, []).append(row)
        return rows

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each incident's row, by its id and those of the reports that are merged into it."""
        incidents = enumerate(self.incidents.events)
        return {key: row for row, event in incidents for key in (event.id, *event.merged_ids)}

    def flags(self, ids: Iterable[str]) -> Flags:
        """Flag the incidents that have these ids. Unknown ids are passed over."""
        result = np.zeros(len(self.incidents), dtype=bool)
        result[[self.rows[incident_id] for incident_id in ids if incident_id in self.rows]] = True
        return result

    @cached_property
    def unassigned(self) -> Flags:
        """The incidents that name no rule."""
        return np.array([not incident.rules for incident in self.incidents.events], dtype=bool)

    @cached_property
    def weeks(self) -> tuple[Ints, Ints]:
        """The middle of each week in which an incident begins, and each incident's row in those."""
        numbers, rows = np.unique(self.incidents.start // WEEK, return_inverse=True)
        return numbers * WEEK + WEEK // 2, rows

    @cached_property
    def suggested(self) -> Flags:
        """The incidents that alerts suggested, and that nothing else has reported."""
        reports = ((incident.id, *incident.merged_ids) for incident in self.incidents.events)
        return np.array([all(id.startswith(SUGGESTED) for id in ids) for ids in reports], bool)

    def is_outside(self, times: Ints, among: Flags | slice = slice(None)) -> Flags:
        """Flag the calm times: those near no incident, or near none of those in `among`."""
        start, end = self.incidents.start[among], self.incidents.ends(_LONGEST_OPEN)[among]
        return covering(times, start - NEAR_INCIDENT, end + NEAR_INCIDENT) < 0

    @cached_property
    def incidents_in_maintenance(self) -> Flags:
        rows = np.arange(len(self.incidents))
        return self.in_maintenance(self.incidents.label_sets, rows, self.incidents.start)

    def in_maintenance(self, label_sets: LabelSets, series: Ints, start: Ints) -> Flags:
        """Flag the events that start during a maintenance whose labels they carry."""
        join = self.maintenance.index.carried_by(label_sets, series)
        inside = join.range_around(start, self.maintenance.start, self.maintenance.end) >= 0
        for window, table in self._recurring:
            wall = wall_clock(np.append(start, window.start), ZoneInfo(window.timezone))
            since_turn = (wall[:-1] - wall[-1]) % (window.every or 1)
            join = table.index.carried_by(label_sets, series)
            inside |= join.range_around(since_turn, ints([0]), table.end - table.start) >= 0
        return inside

    def responsible(self, names: Iterable[str], covers: Selector | None) -> Flags:
        """The incidents that a rule going by these names should catch."""
        result = (self.unassigned if covers is None else self._satisfying(covers)).copy()
        for name in names:
            result[self.named.get(name, [])] = True
        return result

    def _satisfying(self, selector: Selector) -> Flags:
        """The incidents whose labels pass a selector."""
        if selector not in self._covered:
            result = np.ones(len(self.incidents), dtype=bool)
            for matcher in selector.matchers:
                values, codes = self.incidents.label_sets.column(matcher.name)
                accepted = [
                    any(map(matcher.accepts, value.split(", "))) or matcher.accepts(value)
                    for value in values
                ]
                result &= np.array(accepted, dtype=bool)[codes]
            self._covered[selector] = result
        return self._covered[selector]

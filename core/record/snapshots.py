"""Raw samples kept from one stretch of time, so that it can be replayed when the server cannot."""

from collections.abc import Mapping
from hashlib import blake2b

from msgspec import Struct

from alertscore.core.arrays import Floats, Ints
from alertscore.core.labels import Labels
from alertscore.core.promql.reach import Reading, readings
from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.record.events import Incident
from alertscore.core.times import DAY, HOUR, MINUTE, Millis

STALE = 0x7FF0000000000002  # the bits of the value that ends a series

RUN_UP = HOUR  # every series is held from so long before the start, for ranges and `for`
LONGEST = 2 * DAY  # how much of one incident is kept; whether it was caught is decided by then


class Samples(Struct, frozen=True):
    """One series' samples in order of time. Without `__name__`, it matches any metric name."""

    labels: Labels
    times: Ints
    values: Floats
    # Native histograms by their times, each as remote read's message. `values` has NaN there.
    histograms: Mapping[int, bytes] = {}


class Snapshot(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    start: Millis
    end: Millis
    taken: Millis
    first_sample: Millis  # later than asked for, if the server kept no more
    series: int
    size: int  # in bytes
    # Written when retention is about to remove the alerts that they are worked out from.
    cases: tuple["Case", ...] = ()
    by_hand: bool = False  # for a range that the user named, and not for an incident
    # The metrics that are held from before the run-up, and since when.
    earlier: Mapping[str, Millis] = {}
    left_out: tuple[str, ...] = ()  # metrics of which some series are missing
    subject: Labels = {}  # the incident's subject, whose series are kept even for those metrics
    selected: tuple[str, ...] = ()  # selectors on those metrics, all of whose series are there too
    exported: tuple[str, ...] | None = None  # in a folder cut to some rules: the metrics they read
    histograms: tuple[str, ...] = ()  # metrics that are native histograms
    stale_markers: bool = True
    server_version: str | None = None
    # The server's own settings, which decide what a query sees.
    lookback: Millis = 5 * MINUTE
    interval: Millis = MINUTE
    query_offset: Millis = 0
    external_labels: Labels = {}
    relabelings: tuple[Relabeling, ...] = ()
    is_vmalert: bool = False

    def read_from(self, metric: str) -> Millis:
        """The time from which this metric's samples were asked for."""
        return self.earlier.get(metric, self.start - RUN_UP)

    def missing_from(self, reading: Reading) -> list[str]:
        """The metrics that a selector reads, and of which the snapshot may lack series."""
        cut = [name for name in self.left_out if reading.reads(name)]
        complete = (other for text in self.selected for other in readings(text, 0) or ())
        return [] if cut and any(map(reading.is_within, complete)) else cut

    def was_exported(self, reading: Reading) -> bool:
        """Whether what a selector reads was kept, if the snapshot was cut to some rules."""
        if self.exported is None:
            return True
        return (reading.metric or reading.selector) in self.exported

    @property
    def earliest(self) -> Millis:
        """The time from which it has samples of any metric."""
        return max(min([self.start - RUN_UP, *self.earlier.values()]), self.first_sample)

    def holds(self, incident: Incident) -> bool:
        """Whether the incident starts within the snapshot's samples."""
        return self.earliest <= incident.start < self.end and self.start <= incident.start


class SampleBlock(Struct, frozen=True):
    """Where some of a snapshot's samples are: those of a few metrics over some of its time."""

    digest: str
    start: Millis
    end: Millis
    size: int
    metrics: tuple[str, ...]


class Case(Struct, frozen=True):
    """An incident in a snapshot, with the rules that caught or missed it at the time."""

    incident: Incident
    answering: tuple[str, ...] = ()  # the rules that caught it, or should have
    coinciding: tuple[str, ...] = ()  # those that fired at the time for reasons of their own


def digest_of(data: bytes) -> str:
    """The hash that identifies a block's bytes."""
    return blake2b(data, digest_size=12).hexdigest()

"""Making one alert out of everything that senders saw of one firing.

A sighting is what one source knows about one (rule, labels, start). The same firing is seen with
other labels in `ALERTS`, and with other starts by a second replica or after a restart. Merging is
a function of the set of sightings, so the order of arrival does not matter, and a later report
can part what an earlier one seemed to join.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels, label_key
from alertscore.core.times import DAY, MINUTE, Millis

DIRECT = "prometheus"  # Prometheus's own sending, where `endsAt` is a lease
ALERTS_SERIES = "alerts-series"  # the ALERTS series, which lacks external labels

_USUAL_LEASE = 4 * MINUTE
_SKEW = MINUTE
# After start-up, Prometheus sends its first two evaluations' alerts, but writes none to ALERTS.
_UNWRITTEN = 11 * MINUTE


# A struct, because thousands are made and compared each second.
class Sighting(Struct, frozen=True, gc=False):
    key: str  # the identity of (rule, labels, start)
    source: str
    series: str  # equal for label sets that are one series
    rule: str
    labels: Labels
    start: Millis
    end: Millis | None  # only where the source saw it resolve
    seen: Millis  # when it was last known to fire
    expires: Millis  # when to stop waiting for news of it
    live: bool  # neither resolved nor expired
    interrupted: bool = False  # the rule stopped being evaluated while it fired
    link: str | None = None

    @property
    def until(self) -> Millis:
        """The latest time at which it can affect another sighting."""
        if self.end is None and not self.live and self.source not in (DIRECT, ALERTS_SERIES):
            return max(self.start + _UNWRITTEN, self.seen)
        return max(self.start, self.expires if self.end is None else self.end)


class Firing(Struct, frozen=True):
    sightings: Sequence[Sighting]  # in order of start
    end: Millis | None
    end_assumed: bool

    @property
    def main(self) -> Sighting:
        """The sighting with the labels that the user was paged with."""
        return next((s for s in self.sightings if s.source != ALERTS_SERIES), self.sightings[0])


def combine(old: Sighting, new: Sighting) -> Sighting:
    """What one source knows after another report of the same sighting."""
    if old.source == ALERTS_SERIES:
        return old if new.seen < old.seen else replace(new, series=old.series)
    if old.end is not None and new.end is not None:
        # Prometheus's leases and resolves look alike once both are past. A resolve comes
        # less than one lease before the last lease runs out.
        resolve = old.source == DIRECT and abs(old.end - new.end) < _USUAL_LEASE
        end = min(old.end, new.end) if resolve else max(old.end, new.end)
        return old if end == old.end else new
    shorter = new.expires - new.seen < _SKEW and new.expires < old.expires - _SKEW
    if shorter and old.source == DIRECT and old.end is None and new.end is None:
        # Leases only grow, so this is a resolve from a clock that runs a little ahead of ours.
        return replace(new, end=new.expires, live=False)
    if old.end is not None or (new.end is None and old.live and new.expires <= old.expires):
        return old
    return new


def adopt(polled: Iterable[Sighting], pushed: Iterable[Sighting]) -> list[Sighting]:
    """Move `ALERTS` sightings to the series that senders know them by. Returns those moved."""
    polled, senders = list(polled), list(pushed)
    index: dict[tuple[object, ...], list[Sighting]] = {}
    for rule, names in {(sighting.rule, tuple(sorted(sighting.labels))) for sighting in polled}:
        for other in senders:
            if other.rule == rule:
                index.setdefault((rule, names, *map(other.labels.get, names)), []).append(other)
    moved = []
    for sighting in polled:
        names = tuple(sorted(sighting.labels))
        options = [
            (abs(other.start - sighting.start), len(other.labels), other.series)
            for other in index.get((sighting.rule, names, *map(sighting.labels.get, names)), [])
            if other.start <= sighting.until and sighting.start <= other.until
        ]
        if options and min(options)[2] != sighting.series:
            moved.append(replace(sighting, series=min(options)[2]))
    return moved


def tied_to(low: Millis, high: Millis, sightings: Iterable[Sighting]) -> list[Sighting]:
    """Those that a chain of overlaps ties to a span of time."""
    chain, reach = list[Sighting](), -1
    for sighting in sorted(sightings, key=lambda s: s.start):
        if sighting.start > max(reach, high):
            break
        if reach < min(sighting.start, low):
            chain = []
        chain.append(sighting)
        reach = max(reach, sighting.until)
    return chain if reach >= low else []


def merge(sightings: Sequence[Sighting]) -> list[Firing]:
    """The firings of one series."""
    if len(sightings) == 1 and (sightings[0].live or sightings[0].end is not None):
        return [Firing(sightings, sightings[0].end, end_assumed=False)]
    ordered = sorted(sightings, key=lambda s: (s.start, s.key, s.source))
    alone = _disproved(ordered)
    return _merged([s for n, s in enumerate(ordered) if n not in alone]) + [
        firing for n in sorted(alone) for firing in _merged([ordered[n]])
    ]


def _disproved(ordered: Sequence[Sighting]) -> set[int]:
    """Those inside which their own sender saw two whole firings, so that their times are wrong."""
    found, soonest = set(), dict[object, list[Sighting]]()
    for n, each in reversed(list(enumerate(ordered))):
        if each.end is None:
            continue
        inner = soonest.setdefault((each.source, label_key(each.labels)), [])
        # Two replicas can send the same labels directly, but are not a day apart.
        apart = DAY if each.source == DIRECT else 0
        if len(inner) == 2 and all(
            s.until <= each.end and s.start > each.start + apart for s in inner
        ):
            found.add(n)
        inner[:] = sorted([*inner, each], key=lambda s: s.until)[:2]
    return found


def _merged(ordered: Sequence[Sighting]) -> list[Firing]:
    groups: list[list[_Cohort]] = []
    for _, same_start in groupby(ordered, key=lambda s: s.start):
        cohort = _Cohort(tuple(same_start))
        if groups and any(earlier.runs_into(cohort) for earlier in reversed(groups[-1])):
            groups[-1].append(cohort)
        else:
            groups.append([cohort])
    next_starts = [*(group[0].start for group in groups[1:]), None]
    return [_firing(group, after) for group, after in zip(groups, next_starts, strict=False)]


class _Cohort:
    """The sightings of one series that give the same start."""

    def __init__(self, sightings: tuple[Sighting, ...]) -> None:
        self.sightings = sightings
        self.start = sightings[0].start
        self.seen = max(s.seen for s in sightings)
        self.live = any(s.live for s in sightings)
        self.assumed_end = max(s.expires if s.source == DIRECT else s.seen for s in sightings)
        # A sender's resolve is exact, where history's is a sample plus an interval. But
        # Alertmanager also resolves what it stops hearing of, which a later sample disproves.
        sampled = max((s.seen for s in sightings if s.source == ALERTS_SERIES), default=0)
        ends = [
            (s.source == ALERTS_SERIES, s.source == DIRECT, -s.end)
            for s in sightings
            if s.end and s.end >= sampled
        ]
        self.end = -min(ends)[2] if ends else None

    def runs_into(self, later: "_Cohort") -> bool:
        if any(s.interrupted and later.start <= s.expires for s in self.sightings):
            return True
        if self.end is not None:
            return later.start < self.end
        polled = [{s.source == ALERTS_SERIES for s in each.sightings} for each in (self, later)]
        if polled == [{False}, {True}] and later.start <= self.start + _UNWRITTEN:
            return True
        return any(later.start <= self._reach(s, later) for s in self.sightings)

    @staticmethod
    def _reach(sighting: Sighting, later: "_Cohort") -> Millis:
        if sighting.source == DIRECT:
            return sighting.expires
        # A sender that keeps state gives a new start only to a new firing.
        again = any(
            (s.source, s.labels) == (sighting.source, sighting.labels) for s in later.sightings
        )
        return sighting.start if again else sighting.seen


def _firing(cohorts: list[_Cohort], next_start: Millis | None) -> Firing:
    sightings = [sighting for cohort in cohorts for sighting in cohort.sightings]
    resolved = max((cohort.end for cohort in cohorts if cohort.end is not None), default=None)
    unresolved = [e for e in cohorts if e.end is None and (resolved is None or e.seen > resolved)]
    if not unresolved:
        return Firing(sightings, resolved, end_assumed=False)
    if next_start is None and any(cohort.live for cohort in unresolved):
        return Firing(sightings, None, end_assumed=False)
    end = max(cohorts[0].start, *(cohort.assumed_end for cohort in unresolved))
    return Firing(sightings, end if next_start is None else min(end, next_start), end_assumed=True)

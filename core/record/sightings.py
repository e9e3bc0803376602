"""Making one alert out of everything that senders saw of one firing.

A sighting is what one source knows about one (rule, labels, start). The same firing is seen with
other labels in `ALERTS`, and with other starts by a second replica or after a restart. Merging is
a function of the set of sightings, so the order of arrival does not matter, and a later report
can part what an earlier one seemed to join.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.labels import Labels, label_key
from alertscore.core.times import DAY, MINUTE, Millis

DIRECT = "prometheus"  # Prometheus's own sending, where `endsAt` is a lease
GRAFANA = "grafana"  # its webhook, or its history
SENDERS = (DIRECT, "alertmanager", GRAFANA)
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
        """The latest time at which this sighting can still be merged with another."""
        if self.end is None and not self.live and self.source not in (DIRECT, ALERTS_SERIES):
            return max(self.start + _UNWRITTEN, self.seen)
        return max(self.start, self.expires if self.end is None else self.end)


class Firing(Struct, frozen=True):
    """One alert, as all of its sightings together show it."""

    sightings: Sequence[Sighting]  # in order of start
    end: Millis | None
    end_assumed: bool

    @property
    def main(self) -> Sighting:
        """The sighting with the labels that the user was paged with."""
        return next((s for s in self.sightings if s.source != ALERTS_SERIES), self.sightings[0])


def combine(old: Sighting, new: Sighting) -> Sighting:
    """Update a sighting with a further report of it from the same source."""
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


def adopt(
    polled: Iterable[Sighting],
    pushed: Iterable[Sighting],
    label_forms: Callable[[str, Labels], list[Labels]],
) -> list[Sighting]:
    """Move `ALERTS` sightings to the series that senders know them by, and return those moved.

    A sender's labels are one of the `label_forms` of those in `ALERTS`, plus external ones. Of its
    sightings that overlap, the one that starts nearest wins.
    """
    sought = [(sighting, label_forms(sighting.rule, sighting.labels)) for sighting in polled]
    senders = list(pushed)
    shapes = {(sighting.rule, tuple(sorted(each))) for sighting, forms in sought for each in forms}
    by_labels: dict[tuple[object, ...], list[Sighting]] = {}
    for rule, names in shapes:
        for other in senders:
            if other.rule == rule:
                by_labels.setdefault(_projected(rule, other.labels, names), []).append(other)
    moved = []
    for sighting, forms in sought:
        options = [
            (abs(other.start - sighting.start), len(other.labels), other.series)
            for labels in forms
            for other in by_labels.get(_projected(sighting.rule, labels, tuple(sorted(labels))), [])
            if other.start <= sighting.until and sighting.start <= other.until
        ]
        if not options:
            continue
        _, _, series = min(options)
        if series != sighting.series:
            moved.append(replace(sighting, series=series))
    return moved


def _projected(rule: str, labels: Labels, names: tuple[str, ...]) -> tuple[object, ...]:
    """A key that is equal for alerts of one rule that agree on the named labels."""
    return (rule, names, *map(labels.get, names))


def tied_to(low: Millis, high: Millis, sightings: Iterable[Sighting]) -> list[Sighting]:
    """The sightings that overlap a span of time, directly or through a chain of others."""
    chain: list[Sighting] = []
    reach = -1
    for sighting in sorted(sightings, key=lambda s: s.start):
        if sighting.start > max(reach, high):
            break
        if reach < min(sighting.start, low):
            chain = []
        chain.append(sighting)
        reach = max(reach, sighting.until)
    return chain if reach >= low else []


def merge(sightings: Sequence[Sighting]) -> list[Firing]:
    """Merge the sightings of one series into its firings."""
    if len(sightings) == 1 and (sightings[0].live or sightings[0].end is not None):
        return [Firing(sightings, sightings[0].end, end_assumed=False)]
    ordered = sorted(sightings, key=lambda s: (s.start, s.key, s.source))
    disproved = _disproved(ordered)
    firings = _merged([s for index, s in enumerate(ordered) if index not in disproved])
    for index in sorted(disproved):
        firings += _merged([ordered[index]])
    return firings


def _disproved(ordered: Sequence[Sighting]) -> set[int]:
    """The positions of the sightings whose times must be wrong, so that they join no others.

    A sighting is disproved when its own sender saw two whole firings inside it.
    """
    disproved = set()
    # For each sender and label set, the two that end first among those that start later.
    first_to_end: dict[object, list[Sighting]] = {}
    for index, sighting in reversed(list(enumerate(ordered))):
        if sighting.end is None:
            continue
        sender = (sighting.source, label_key(sighting.labels))
        later = first_to_end.get(sender, [])
        # Two replicas can send the same labels directly, but are not a day apart.
        apart = DAY if sighting.source == DIRECT else 0
        inside = [s for s in later if s.until <= sighting.end and s.start > sighting.start + apart]
        if len(inside) == 2:
            disproved.add(index)
        first_to_end[sender] = sorted([*later, sighting], key=lambda s: s.until)[:2]
    return disproved


def _merged(ordered: Sequence[Sighting]) -> list[Firing]:
    """Join sightings, given in order of start, wherever one runs into the next."""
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
            (s.source != ALERTS_SERIES, s.source != DIRECT, s.end)
            for s in sightings
            if s.end and s.end >= sampled
        ]
        # Trust a webhook before Prometheus, and that before `ALERTS`; among equals, the latest.
        self.end = max(ends)[2] if ends else None

    def runs_into(self, later: "_Cohort") -> bool:
        """Whether a cohort that starts later is still the same firing."""
        if any(s.interrupted and later.start <= s.expires for s in self.sightings):
            return True
        if self.end is not None:
            return later.start < self.end
        only_sent = all(s.source != ALERTS_SERIES for s in self.sightings)
        later_only_polled = all(s.source == ALERTS_SERIES for s in later.sightings)
        if only_sent and later_only_polled and later.start <= self.start + _UNWRITTEN:
            return True
        return any(later.start <= self._reach(s, later) for s in self.sightings)

    @staticmethod
    def _reach(sighting: Sighting, later: "_Cohort") -> Millis:
        """The latest start that `later` may have and still continue an unresolved sighting."""
        if sighting.source == DIRECT:
            return sighting.expires
        # A sender that keeps state gives a new start only to a new firing.
        again = any(
            (s.source, s.labels) == (sighting.source, sighting.labels) for s in later.sightings
        )
        return sighting.start if again else sighting.seen


def _firing(cohorts: list[_Cohort], next_start: Millis | None) -> Firing:
    """Make one firing of joined cohorts. If it never resolved, its end is assumed."""
    sightings = [sighting for cohort in cohorts for sighting in cohort.sightings]
    resolved = max((cohort.end for cohort in cohorts if cohort.end is not None), default=None)
    unresolved = [
        cohort
        for cohort in cohorts
        if cohort.end is None and (resolved is None or cohort.seen > resolved)
    ]
    if not unresolved:
        return Firing(sightings, resolved, end_assumed=False)
    if next_start is None and any(cohort.live for cohort in unresolved):
        return Firing(sightings, None, end_assumed=False)
    end = max(cohorts[0].start, *(cohort.assumed_end for cohort in unresolved))
    return Firing(sightings, end if next_start is None else min(end, next_start), end_assumed=True)

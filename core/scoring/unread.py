"""The times for which no server's alerts were read. They are unknown, and not quiet."""

from collections.abc import Collection, Mapping
from functools import cached_property, reduce
from typing import Annotated, Literal, get_args

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.times import HOUR, LATEST, Millis

LONGEST_READING_LAG = HOUR  # a server that was last read longer ago is no longer being read

Stretches = tuple[tuple[Millis, Millis], ...]

Program = Literal["prometheus", "grafana"]  # what runs a rule
PROGRAMS: tuple[Program, ...] = get_args(Program)

# What was noted of readings also comes from imported files, so its times are checked.
StoredTime = Annotated[Millis, Meta(ge=-LATEST, le=LATEST)]
StoredStretches = tuple[tuple[StoredTime, StoredTime], ...]


def stretches_around(gaps: Stretches, start: Millis, end: Millis) -> Stretches:
    """The stretches from `start` to `end` that lie around these gaps, which are in order."""
    starts = [start, *(last for _, last in gaps)]
    ends = [*(min(first, end) for first, _ in gaps), end]
    return tuple(zip(starts, ends, strict=True))


def united(*stretches: Stretches) -> Stretches:
    """The time that lies in any of these stretches, in order."""
    return Spans.union_of(map(Spans.between, stretches)).stretches()


def shared(stretches: Collection[Stretches]) -> Stretches:
    """The time that lies in all of these stretches, in order. It is none if none are given."""
    return reduce(Spans.intersect, map(Spans.between, stretches or [()])).stretches()


def time_read(times: Ints, since: Millis, unread: Stretches) -> Ints:
    """How much time was read between `since` and each of these times."""
    read = times - since
    for start, end in unread:
        first = max(start, since)
        read = read - np.clip(times - first, 0, max(end - first, 0))
    return read


class MissingSamples(Struct, frozen=True):
    """A server listed a rule as firing, but had no sample of that in `ALERTS`."""

    rule: str | None  # None if no rule had any
    found: StoredTime
    ended: StoredTime | None = None


class TimesRead(Struct, frozen=True):
    """The times for which alerts were read. Neither program knows the other's alerts."""

    prometheus: Stretches = ()
    grafana: Stretches = ()
    missing: tuple[MissingSamples, ...] = ()

    def of(self, program: Program) -> Stretches:
        """The times for which one program's alerts were read."""
        return self.grafana if program == "grafana" else self.prometheus


class Unread(Struct, frozen=True, dict=True):
    """The stretches for which alerts were not read, and when reading stopped altogether."""

    of_all: Stretches = ()
    # Those of the rules of one program, which was not read while the other was.
    by_rule: Mapping[str, Stretches] = {}
    since: Millis | None = None  # the last reading, unless another source has taken over

    @classmethod
    def of(
        cls, read: TimesRead, programs: Mapping[str, Program], alerts: Mapping[str, AlertTable]
    ) -> "Unread":
        """Find the times after the first reading that no reading covers.

        `programs` has each rule that one of the two programs is known to run.
        """
        both = read.prometheus + read.grafana
        unread = cls().with_gaps(gaps_between(both, OPEN, alerts.values()))
        by_rule: dict[str, Stretches] = {}
        if read.prometheus and read.grafana:
            latest = max(end for _, end in both)
            for program in PROGRAMS:
                names = [name for name in programs if programs[name] == program]
                tables = [alerts[name] for name in names if name in alerts]
                own_gaps = gaps_between(read.of(program), latest, tables)
                by_rule |= dict.fromkeys(names, united(unread.of_all, own_gaps))
        return replace(unread, by_rule=by_rule)

    def with_gaps(self, gaps: Stretches) -> "Unread":
        """Add times that are unread for all rules. One that is open ends the reading."""
        closed = tuple((start, end) for start, end in gaps if end != OPEN)
        ended = [start for start, end in gaps if end == OPEN]
        return Unread(
            united(self.of_all, closed),
            self.with_gaps_of(self.by_rule, closed).by_rule,
            min(ended if self.since is None else [*ended, self.since], default=None),
        )

    def with_gaps_of(self, rules: Collection[str], gaps: Stretches) -> "Unread":
        """Add times that are unread for these rules alone. The last one may be open."""
        widened = {own: united(own, gaps) for own in set(map(self.of_rule, rules))}
        changed = {rule: widened[self.of_rule(rule)] for rule in rules}
        return replace(self, by_rule={**self.by_rule, **changed})

    @cached_property
    def of_any(self) -> Stretches:
        """The stretches in which any rule may have fired unseen."""
        return united(*set(self.by_rule.values()), self.of_all)

    def of_rule(self, rule: str) -> Stretches:
        return self.by_rule.get(rule, self.of_all)

    def alerts_until(self, at: Millis) -> Millis:
        """Until when the alerts are known: `at`, unless the last reading is long before it."""
        return at if self.since is None or at <= self.since + LONGEST_READING_LAG else self.since

    def meets(self, start: Millis, end: Millis, at: Millis) -> bool:
        """Whether any of the time from `start` to `end` is unread as of `at`."""
        until = self.alerts_until(at)
        is_after_last_reading = until < at and until < end
        return is_after_last_reading or any(
            first < end and start < last for first, last in self.of_any
        )


def gaps_between(read: Stretches, until: Millis, alerts: Collection[AlertTable] = ()) -> Stretches:
    """The long times between the first reading and `until` that no reading covers."""
    covered = Spans.between(read)
    resumed = [*covered.start.tolist(), until][1:]
    return tuple(
        _without_alerts(stopped, next_reading, alerts)
        for stopped, next_reading in zip(covered.end.tolist(), resumed, strict=True)
        if next_reading - stopped > LONGEST_READING_LAG
    )


def _without_alerts(
    start: Millis, end: Millis, alerts: Collection[AlertTable]
) -> tuple[Millis, Millis]:
    """Narrow the time between two readings by the alerts that came from other sources.

    An alert soon after a reading only shows that the service ran a little longer. A later one shows
    that another source, such as a webhook, has taken over.
    """
    stopped = start
    for table in alerts:
        later = int(table.start.searchsorted(stopped + LONGEST_READING_LAG, side="right"))
        if later:
            start = max(start, int(table.start[later - 1]))
        if later < len(table):
            end = min(end, int(table.start[later]))
    return start, end

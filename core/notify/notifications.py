"""Messages counted, and what they told of each incident."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import tzinfo

import numpy as np

from alertscore.core.arrays import NONE, Flags, Ints
from alertscore.core.notify.simulation import WAITING, Simulation
from alertscore.core.record.events import Incident
from alertscore.core.rules.routing import Paging
from alertscore.core.scoring.calendar import wall_clock
from alertscore.core.scoring.matching import AlertOutcome, Judgement
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, WEEK, Millis

_WARM_UP = WEEK  # alerts that ended longer before a window leave no trace in it


@dataclass(frozen=True, slots=True)
class Firings:
    """One rule's alerts, with as much of their judgement as counting needs."""

    alerts: AlertTable
    false: Flags | None = None  # None: it only inhibits others, and shares their messages
    is_judged: bool = True
    catching: Sequence[tuple[int, Incident]] = ()

    @classmethod
    def of(cls, judgement: Judgement) -> "Firings":
        outcome = judgement.alert_outcome
        if judgement.attribution:
            rows, incidents = judgement.attribution.links
        else:
            rows = np.flatnonzero(outcome <= AlertOutcome.COLLATERAL)
            incidents = judgement.alert_incident[rows]
        caught = np.flatnonzero(judgement.first_alert >= 0)
        pairs = zip(
            np.append(rows, judgement.first_alert[caught]).tolist(),
            np.append(incidents, caught).tolist(),
            strict=True,
        )
        false = outcome == AlertOutcome.FALSE
        is_judged = bool(false.any() or not (outcome == AlertOutcome.UNREVIEWED).any())
        counts = np.ones(len(judgement.first_alert), dtype=bool)
        counts[: judgement.recorded] = ~judgement.record.incidents_in_maintenance
        catching = [(row, judgement.incident(n)) for row, n in sorted(set(pairs)) if counts[n]]
        return cls(judgement.alerts, false, is_judged, catching)


@dataclass(frozen=True, slots=True)
class Tally:
    firing: int = 0  # messages that hold a firing alert
    resolved: int = 0  # all the others
    at_night: int = 0
    only_false: int | None = 0  # None while nobody has judged the alerts

    @property
    def messages(self) -> int:
        return self.firing + self.resolved


@dataclass(frozen=True, slots=True)
class Notifications:
    receivers: Mapping[str, Tally] = field(default_factory=dict)
    is_judged: bool = True

    @property
    def total(self) -> Tally:
        firing, resolved, night, false = (
            sum(astuple(tally)[n] or 0 for tally in self.receivers.values()) for n in range(4)
        )
        return Tally(firing, resolved, night, false if self.is_judged else None)


@dataclass(frozen=True, slots=True)
class Told:
    """Of an incident that some rule caught."""

    incident: Incident
    at: Millis | None = None  # the first message
    receiver: str | None = None
    reasons: Mapping[str, str] = field(default_factory=dict)  # if there was none: by rule
    reached: frozenset[str] = frozenset()  # every receiver that heard of it

    @property
    def is_untold(self) -> bool:
        return self.at is None and WAITING not in self.reasons.values()


@dataclass(frozen=True, slots=True)
class Notified:
    origin: str
    overall: Notifications  # a message with alerts of several rules counts once here
    rules: Mapping[str, Notifications]
    told: Mapping[str, Told]  # by the incident's id

    @property
    def untold(self) -> list[Told]:
        return [told for told in self.told.values() if told.is_untold]

    def no_longer_told(self, before: "Notified") -> list[Told]:
        told = {key for key, each in before.told.items() if each.at is not None}
        return [each for each in self.untold if each.incident.id in told]


def notified(
    paging: Paging,
    rules: Sequence[Firings],
    windows: Sequence[Window],
    zone: tzinfo,
    night: tuple[Millis, Millis],
) -> list[Notified]:
    """For each window. `night` is two times of day."""
    assert paging.routing is not None
    since, until = min(w.start for w in windows) - _WARM_UP, max(w.end for w in windows)
    kept = [(each.alerts.end >= since) & (each.alerts.start <= until) for each in rules]
    tables = [each.alerts.take(own) for each, own in zip(rules, kept, strict=True)]
    unheard = {each.alerts.rule for each in rules if each.false is None}
    run = Simulation(paging, tables, until, unheard)

    sizes = [len(table) for table in tables]
    false = [
        own[own] & False if r.false is None else r.false[own]
        for r, own in zip(rules, kept, strict=True)
    ]
    has_other = np.zeros(len(run.time), dtype=bool)
    has_other[run.message[~np.concatenate([np.empty(0, bool), *false])[run.row]]] = True
    at_night = (wall_clock(run.time, zone) - night[0]) % DAY < (night[1] - night[0]) % DAY

    # Each message once for each rule that it holds; the lowest bit says that it is resolved there.
    rule = np.repeat(np.arange(len(rules)), sizes)[run.row]
    codes = np.unique((rule * len(run.time) + run.message) * 2 + ~run.is_firing)
    codes = codes[np.diff(codes // 2, prepend=-1) > 0]
    owner, message = divmod(codes // 2, max(1, len(run.time)))
    edges = owner.searchsorted(np.arange(len(rules) + 1))
    heard = np.unique(message[np.array([r.false is not None for r in rules], dtype=bool)[owner]])

    def counted(messages: Ints, firing: Flags, window: Window, is_judged: bool) -> Notifications:
        inside = window.holds(run.time[messages])
        columns = [
            np.bincount(
                run.receiver[messages[inside & flags]], minlength=len(run.receivers)
            ).tolist()
            for flags in (firing, ~firing, at_night[messages], ~has_other[messages])
        ]
        tallies = {
            name: Tally(first, second, night, false if is_judged else None)
            for name, first, second, night, false in zip(run.receivers, *columns, strict=True)
            if first or second
        }
        return Notifications(tallies, is_judged)

    told, judged = _told(run, rules, kept), all(each.is_judged for each in rules)
    judged |= any(own.any() for own in false)
    return [
        Notified(
            paging.routing.origin,
            counted(heard, run.firing[heard] > 0, window, judged),
            {
                each.alerts.rule: counted(message[a:b], codes[a:b] % 2 == 0, window, each.is_judged)
                for each, a, b in zip(rules, edges, edges[1:], strict=False)
                if each.false is not None
            },
            {key: t for key, t in told.items() if window.start <= t.incident.start <= window.end},
        )
        for window in windows
    ]


def _told(run: Simulation, rules: Sequence[Firings], kept: Sequence[Flags]) -> dict[str, Told]:
    first, announcing = np.full(sum(own.sum() for own in kept), NONE), np.flatnonzero(run.is_firing)
    announcing = announcing[np.argsort(-run.time[run.message[announcing]], kind="stable")]
    first[run.row[announcing]] = run.message[announcing]  # the earliest is written last
    reaching = np.zeros((len(first), len(run.receivers)), dtype=bool)
    reaching[run.row[announcing], run.receiver[run.message[announcing]]] = True
    catching: dict[str, tuple[Incident, list[tuple[str, int]]]] = {}
    offset = 0
    for each, own in zip(rules, kept, strict=True):
        numbers = np.cumsum(own) - 1 + offset
        offset += int(own.sum())
        for row, incident in (pair for pair in each.catching if own[pair[0]]):
            listed = catching.setdefault(incident.id, (incident, []))[1]
            listed.append((each.alerts.rule, int(numbers[row])))
    told = []
    for incident, alerts in catching.values():
        if sent := [int(first[row]) for _, row in alerts if first[row] >= 0]:
            best = min(sent, key=lambda message: (run.time[message], message))
            heard = np.asarray(reaching[[row for _, row in alerts]].any(axis=0))
            reached = frozenset(name for name, own in zip(run.receivers, heard, strict=True) if own)
            at, receiver = int(run.time[best]), run.receivers[run.receiver[best]]
            told.append(Told(incident, at, receiver, reached=reached))
        else:
            reasons = {rule: run.why_unsent(row) for rule, row in sorted(alerts, reverse=True)}
            told.append(Told(incident, reasons=dict(sorted(reasons.items()))))
    return {each.incident.id: each for each in sorted(told, key=lambda each: each.incident.start)}

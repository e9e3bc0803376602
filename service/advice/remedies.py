"""The smallest change that cures one rule's fault, and keeps every incident that it catches."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from alertscore.core.advice import exceptions, options
from alertscore.core.advice.options import Option
from alertscore.core.arrays import ints
from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.spells import EDGE, is_rare, occasions
from alertscore.core.labels import Labels, without
from alertscore.core.promql.selector import Matcher, format_selector
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import Threshold, format_number, main_threshold
from alertscore.core.replay.firing import Stretches
from alertscore.core.replay.regressions import Margins, catches_of, first_catches
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.findings import FAULTS
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.windows import count
from alertscore.core.times import (
    DAY,
    LATEST,
    MINUTE,
    WEEK,
    Millis,
    describe_duration,
    format_duration,
)
from alertscore.core.tuning.shapes import smoothed
from alertscore.core.tuning.splits import Part
from alertscore.core.tuning.sweep import Candidate, Sweep
from alertscore.core.tuning.values import round_thresholds
from alertscore.core.wording import counted, some
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Proposal
from alertscore.service.errors import MissingProgramError
from alertscore.service.replay.cases import CaseReplayer
from alertscore.service.tuning.signals import Signals

_MOST_OF_IT = 0.8
_KEEPS = (5, 10, 15, 20, 30, 45, 60, 120)
_TRIES = 12  # on the snapshots
_CHANCE = 0.05


class Remedies:
    """For the one rule of a name that fired most. Any others of the name stay as they are."""

    def __init__(self, baseline: Baseline, name: str, kept: CaseReplayer | None) -> None:
        self._base, self._name, self._kept = baseline, name, kept
        self._finding, self._live = baseline.findings[name], baseline.judgements[name]
        engine, window, own = baseline.engine, baseline.window, baseline.rules[name]
        if own[1:]:
            own = sorted(
                own,
                key=lambda rule: (
                    -len(engine.fire(engine.prepare(rule, baseline.recordings, []), window).alerts)
                ),
            )
        self._rule, *self._siblings = own
        self._signals = Signals(engine, self._rule, baseline.recordings, window, [])
        self._signals.add(self._rule.expr)
        self._namesakes = [
            engine.fire(
                engine.prepare(rule, baseline.recordings, []),
                window,
                numbering=self._signals.series,
            )
            for rule in self._siblings
        ]
        threshold = main_threshold(self._rule.expr)
        is_usable = threshold and threshold.is_inequality and threshold.value_expr
        self._threshold = threshold if is_usable else None
        self._current = Candidate(
            self._rule.expr, None, self._rule.hold, self._rule.keep_firing_for
        )
        self._expected = baseline.scorer.expectations(name, own)
        self._stretches = lru_cache(8)(self._signals.stretches)
        self._sweeps: dict[int, tuple[Sweep, Part]] = {}

    def quieten(self) -> Proposal:
        earlier, before = self._base.earlier, self._noise(self._judge(self._current))
        if count(self._judge(self._current), earlier).events.fp < 2:
            return self._nothing("its noise is too recent to choose a change on and then test it")
        left: dict[Option, float] = {}
        for option in sorted(filter(self._is_on_grid, self._quieter()), key=lambda o: o.size):
            candidate = option.candidate
            stretches, step = self._stretches(candidate.expr), self._signals.grid.step
            if option.unwatched or options.can_fire(stretches, step, candidate.hold):
                judgement = self._judge(candidate)
                if self._keeps(judgement, timely=True) and self._has_margin(option):
                    left[option] = self._noise(judgement)
        ordered = options.in_order(left, before)
        if self._finding.kind == "routine":  # the hours, if they will do, keep it sharp otherwise
            ordered.sort(key=lambda o: not (o.unwatched and left[o] <= before / 4))
        if (best := self._first_safe(ordered)) is None:
            return self._nothing(
                "no `for`, threshold or smoothing removes much of its noise while it keeps its "
                "incidents, stays as quick, and can still fire; route it to a quieter receiver"
            )
        remarks = [f"Unwatched: {best.unwatched}."] if best.unwatched else []
        if "UTC" in best.unwatched and self._base.scorer.config.timezone != "UTC":
            remarks.append("PromQL knows no summer time; a mute interval in Alertmanager does.")
        return self._proposal(best.candidate, [*remarks, self._still(best.candidate)])

    def steady(self) -> Proposal:
        """The first `keep_firing_for` that bridges its gaps with a quarter to spare."""
        before = count(self._judge(self._current), self._base.window).events.fp
        for keep in (n * MINUTE for n in _KEEPS if n * MINUTE > self._rule.keep_firing_for):
            j = self._judge(replace(self._current, keep_firing_for=keep * 3 // 4))
            own = j.alert_outcome <= AlertOutcome.REPEAT
            turns = np.stack((j.alert_incident[own], j.alerts.series[own]))
            candidate = replace(self._current, keep_firing_for=keep)
            is_steady = np.unique(turns, axis=1).shape == turns.shape and self._keeps(
                j, timely=True
            )
            if is_steady and count(self._judge(candidate), self._base.window).events.fp <= before:
                was, now = (len(self._judge(each).alerts) for each in (self._current, candidate))
                remark = (
                    f"It raises {counted(now, 'alert')} instead of {was}, and resolves that much "
                    "later. This needs Prometheus 2.42."
                )
                return self._proposal(candidate, [remark])
        return self._nothing("its gaps are too long for `keep_firing_for` to bridge")

    def sharpen(self) -> Proposal:
        missed = self._live.incident_outcome[: self._live.recorded] == IncidentOutcome.MISSED
        numbers = self._numbers(self._threshold, stricter=False) if self._threshold else []
        allowed, gains = count(self._judge(self._current), self._base.window).events.fp, {}
        for option in filter(
            self._is_on_grid, options.keener(self._rule, self._threshold, numbers)
        ):
            judgement = self._judge(option.candidate)
            is_quiet = count(judgement, self._base.window).events.fp <= allowed
            if is_quiet and self._keeps(judgement, timely=True):
                firm = self._judge(self._hardened(option))
                caught = [(j.first_alert[: len(missed)] >= 0) & missed for j in (judgement, firm)]
                gains[option] = int(caught[0].sum()), int(caught[1].sum())
        ordered = sorted(
            (o for o in gains if gains[o][0]), key=lambda o: (-gains[o][1], -gains[o][0], o.size)
        )
        if (best := self._first_safe(ordered)) is None:
            return self._nothing(
                "no threshold or `for` catches its misses and stays quiet otherwise"
            )
        hit, j = gains[best][0], self._judge(best.candidate)
        length = self._base.window.end - self._base.window.start
        share = sum((i.end or i.start) - i.start + 2 * EDGE for i in self._base.uncaught) / length
        spells = occasions(j.alerts.start, j.alert_end) - len(self._base.catches[self._name])
        luck = options.by_chance(max(hit, min(spells, 100)), hit, min(share, 1)) * len(
            self._base.rules
        )
        remark = (
            f"Fitted to {counted(hit, 'incident')} that it missed, with no new false alarm in "
            f"{describe_duration(length)}."
        )
        caveat = "among so many rules, chance could explain that" if luck > _CHANCE else None
        return replace(self._proposal(best.candidate, [remark]), caveat=caveat)

    def revive(self) -> Proposal:
        evidence = self._base.scorer.inputs.rule_evidence[self._name]
        expr = evidence.instead and exceptions.with_selector(
            self._rule.expr, evidence.dead[0], evidence.instead
        )
        if not expr or evidence.dead[1:] or self._rule.grafana:
            return self.delete()
        self._signals.add(expr)
        j = self._judge(candidate := replace(self._current, expr=expr))
        times = occasions(j.alerts.start, j.alert_end)
        stands = bool((j.alerts.end - j.alerts.start > DAY).any())
        is_quiet = is_rare(times, j.at - self._base.window.start) and not stands
        remark = f"It could never fire. So mended, it would have on {counted(times, 'occasion')}."
        caveat = None if is_quiet else "that is too often or too long; see to its threshold first"
        return replace(self._proposal(candidate, [remark]), caveat=caveat)

    def delete(self) -> Proposal:
        found = self._finding
        return Proposal(
            rule=self._name,
            finding=self._finding.kind,
            summary="delete it",
            old=self._base.rules[self._name],
            remarks=[found.summary, *[found.next_step] * (found.kind != "duplicate")],
            caveat="that is yours to decide",
        )

    def _nothing(self, reason: str) -> Proposal:
        return Proposal(
            rule=self._name,
            finding=self._finding.kind,
            summary="no change found",
            remarks=[self._finding.summary],
            caveat=reason,
        )

    def _proposal(self, candidate: Candidate, remarks: list[str]) -> Proposal:
        new = candidate.applied_to(self._rule)
        return Proposal(
            rule=self._name,
            finding=self._finding.kind,
            summary=_difference(self._rule, new),
            old=[self._rule],
            new=[new],
            remarks=remarks,
        )

    def _quieter(self) -> Iterator[Option]:
        rule, threshold = self._rule, self._threshold
        yield from options.quieter(rule, threshold, self._numbers(threshold) if threshold else [])
        if rule.grafana:  # its expression is ours, and only its numbers stand in the file
            return
        with suppress(MissingProgramError):  # on a file, these two need a Prometheus
            for shape in smoothed(threshold, self._signals.grid.step) if threshold else ():
                numbers = self._numbers(shape.threshold)
                yield from options.quieter(rule, shape.threshold, numbers, shape=shape.name)
        for expr, unwatched in self._exceptions():
            with suppress(MissingProgramError):
                self._signals.add(expr)
                if self._spares_the_rest(expr):
                    yield Option(
                        replace(self._current, expr=expr), options.EXCEPTION, None, unwatched
                    )

    def _exceptions(self) -> Iterator[tuple[str, str]]:
        j, expr = self._live, self._rule.expr
        false = (j.alert_outcome == AlertOutcome.FALSE) & self._base.earlier.holds(j.alerts.start)
        period = j.attribution.period * false if isinstance(j.attribution, Inferred) else false * 0
        if rows := np.flatnonzero(period == (usual := DAY if DAY in period else WEEK)).tolist():
            hours = exceptions.Hours.around(
                j.alerts.start[rows] - self._rule.hold, j.alert_end[rows], usual
            )
            if hours:
                for series in dict.fromkeys([self._naming(rows), None]):
                    where = f" for {format_selector([series])}" if series else ""
                    yield exceptions.without_hours(expr, hours, series), f"{hours}{where}"
        loudest = np.bincount(j.alerts.series[false], minlength=1).argmax()
        rows = np.flatnonzero(false & (j.alerts.series == loudest)).tolist()
        alone = self._naming(rows) if len(rows) >= _MOST_OF_IT * false.sum() else None
        if alone and (narrowed := exceptions.without_series(expr, alone)):
            yield narrowed, f"{format_selector([alone])}, at all times"

    def _naming(self, rows: list[int]) -> Matcher | None:
        chosen = [without(self._live.alerts.labels(row), self._rule.labels) for row in rows]
        return exceptions.naming(chosen, self._watched)

    @cached_property
    def _watched(self) -> list[Labels]:
        """Every series that it looks at, whether or not that ever fired."""
        read, window = selectors(self._signals.prepared(self._rule.expr).expr), self._base.window
        return self._base.engine.history.series(read[0], window.start, window.end) if read else []

    def _spares_the_rest(self, expr: str) -> bool:
        """An exception may only take away, and one that matches nothing is no exception."""
        old, new = (self._stretches(each) for each in (self._rule.expr, expr))
        return (
            set(new.series) <= set(old.series)
            and (new.after - new.first).sum() < (old.after - old.first).sum()
        )

    def _numbers(self, threshold: Threshold, stricter: bool = True) -> list[float]:
        """Its own, and round ones on one side of it, from the earlier values where that matters."""
        values, earlier = self._signals.values(threshold), self._base.earlier
        everyone = np.arange(len(self._signals.compared(threshold).labels))
        seen = values.where(
            Stretches.throughout(everyone, self._signals.grid.between(earlier.start, earlier.end))
        )
        passing = threshold.passes(values.flat)
        found = round_thresholds(
            values.pieces(seen & passing if stricter else ~passing), threshold.rises
        )

        found = [n for n in found if n != threshold.value and bool(threshold.passes(n)) == stricter]
        numbers = [threshold.value, *found[:: len(found) // (8 if stricter else 24) + 1]]
        self._signals.add_thresholds(threshold, numbers)
        return numbers

    def _judge(self, candidate: Candidate) -> Judgement:
        labels, signals = self._signals.series.labels, self._signals
        if len(labels) not in self._sweeps:  # another expression may bring out more series
            namesakes = [(each.rule, each.grid, each.stretches) for each in self._namesakes]
            rule, label_sets = signals.prepared(self._rule.expr), LabelSets(labels[:], self._name)
            sweep = Sweep(rule, signals.grid, label_sets, self._stretches, namesakes)
            whole = Part(self._base.window, self._expected, np.ones(len(labels), bool), ints())
            self._sweeps[len(labels)] = sweep, whole
        sweep, whole = self._sweeps[len(labels)]
        return sweep.judge(candidate, whole)

    def _is_on_grid(self, option: Option) -> bool:
        """A `for` between two evaluations acts as the later one, and would only mislead."""
        hold = option.candidate.hold
        return hold == self._rule.hold or not hold % self._signals.grid.step

    def _noise(self, judgement: Judgement) -> float:
        return count(judgement, self._base.earlier).false_pages

    def _hardened(self, option: Option) -> Candidate:
        candidate = options.hardened(option, self._rule)
        if option.threshold and candidate.threshold is not None:
            self._signals.add_thresholds(option.threshold, [candidate.threshold])
        return candidate

    def _has_margin(self, option: Option) -> bool:
        return not self._deadlines or self._keeps(self._judge(self._hardened(option)), timely=False)

    @cached_property
    def _deadlines(self) -> dict[str, Millis]:
        """For each incident that it catches. None binds it if a sound rule is in time anyway."""
        base, found = self._base, {}
        first = first_catches(catch for own in base.catches.values() for catch in own)
        sound = [name for name, finding in base.findings.items() if finding.kind not in FAULTS]
        safe = first_catches(catch for name in sound for catch in base.catches[name])
        for catch in base.catches[self._name]:
            due = first[key := catch.incident.id].at + Margins().delay
            found[key] = LATEST if catch.at > due or (key in safe and safe[key].at <= due) else due
        return found

    def _keeps(self, judgement: Judgement, timely: bool) -> bool:
        at = {catch.incident.id: catch.at for catch in catches_of(judgement, self._base.window)}
        return all(
            key in at and (not timely or at[key] <= due) for key, due in self._deadlines.items()
        )

    def _first_safe(self, ordered: Sequence[Option]) -> Option | None:
        """The first that also keeps what it catches in snapshots."""
        if not (ordered and self._kept and (held := self._on_snapshots(self._current))):
            return ordered[0] if ordered else None
        for option in _spread(ordered):
            at = self._on_snapshots(option.candidate)
            in_time = all(
                at.get(key, LATEST) <= first + Margins().delay for key, first in held.items()
            )
            if in_time and held.keys() <= self._on_snapshots(self._hardened(option)).keys():
                return option
        return None

    def _on_snapshots(self, candidate: Candidate) -> dict[str, Millis]:
        assert self._kept is not None
        rules, alerts = (
            [candidate.applied_to(self._rule), *self._siblings],
            self._judge(candidate).alerts,
        )
        found = self._kept.replay(self._name, rules, self._base.recordings, self._expected, alerts)
        return {c.incident.id: c.first_alert for c in found.cases if c.first_alert is not None}

    def _still(self, candidate: Candidate) -> str:
        j, stretches = self._judge(candidate), self._stretches(candidate.expr)
        names = [f'"{catch.incident.name}"' for catch in catches_of(j, self._base.window)]
        lasting = f"holds for {describe_duration(candidate.hold)}" if candidate.hold else "holds"
        if len(j.alerts):
            seen = f"{counted(len(j.alerts), 'time')} in this history"
            return (
                f"It still fires when its condition {lasting}: {seen}"
                + f", catching {some(names, 3)}" * bool(names)
                + "."
            )
        longest = (
            int((stretches.after - stretches.first - 1).max(initial=0)) * self._signals.grid.step
        )
        return f"It still fires when its condition {lasting}. In this history that " + (
            f"held for {describe_duration(longest)} at most."
            if len(stretches.first)
            else "never happened."
        )


def _spread(ordered: Sequence[Option]) -> list[Option]:
    """The best few, and then ever milder ones, since neighbours tend to fail alike."""
    milder, delay = list[Option](), LATEST
    for option in ordered:
        if option.candidate.hold < delay or not milder or option.size < milder[-1].size:
            milder.append(option)
            delay = min(delay, option.candidate.hold)
    return milder[:_TRIES]


def _difference(old: Rule, new: Rule) -> str:
    parts = [
        f"`{key}` {format_duration(was)} → {format_duration(now)}"
        for key, was, now in (
            ("for", old.hold, new.hold),
            ("keep_firing_for", old.keep_firing_for, new.keep_firing_for),
        )
        if was != now
    ]
    if old.expr != new.expr:
        before, after = main_threshold(old.expr), main_threshold(new.expr)
        if before and after and before.with_value(after.value) == new.expr:
            parts.insert(
                0, f"threshold {format_number(before.value)} → {format_number(after.value)}"
            )
        elif new.expr.startswith(old.expr.strip()):
            parts.insert(0, "leave out some hours")
        else:
            parts.insert(0, f"`{' '.join(new.expr.split())}`")
    return ", ".join(parts)

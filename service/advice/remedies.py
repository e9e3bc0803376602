"""The smallest change that cures one rule's fault, and keeps every incident that it catches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from alertscore.core.advice import exclusions, options
from alertscore.core.advice.options import Option
from alertscore.core.arrays import Flags
from alertscore.core.attribution.inference import Inferred
from alertscore.core.attribution.spells import TIME_TOLERANCE, is_rare, occasions
from alertscore.core.labels import Labels, without
from alertscore.core.promql.selector import Matcher, format_selector
from alertscore.core.promql.syntax import selectors
from alertscore.core.promql.threshold import format_number, main_threshold
from alertscore.core.replay.outcome import catches_of, first_catches
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.matching import AlertOutcome, IncidentOutcome, Judgement
from alertscore.core.scoring.windows import count
from alertscore.core.times import (
    DAY,
    MINUTE,
    WEEK,
    describe_duration,
    format_duration,
)
from alertscore.core.tuning.shapes import smoothed
from alertscore.core.tuning.sweep import Candidate
from alertscore.core.wording import counted, some
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.results import Proposal
from alertscore.service.advice.trials import Trials
from alertscore.service.errors import MissingProgramError
from alertscore.service.replay import coverage
from alertscore.service.replay.snapshots import SnapshotReplayer

_MOST_OF_IT = 0.8
_KEEPS = (5, 10, 15, 20, 30, 45, 60, 120)
_CHANCE = 0.05


class Remedies:
    def __init__(self, baseline: Baseline, name: str, kept: SnapshotReplayer | None) -> None:
        self._baseline, self._name, self._trials = (
            baseline,
            name,
            (trials := Trials(baseline, name, kept)),
        )
        self._finding = baseline.findings[name]
        self._rule, self._threshold, self._current = trials.rule, trials.threshold, trials.current

    @property
    def _live(self) -> Judgement:
        return self._baseline.in_range[self._name].judgement

    def fix_noisy(self) -> Proposal:
        earlier, before = (
            self._baseline.earlier,
            self._trials.noise(self._trials.judge(self._current)),
        )
        if count(self._trials.judge(self._current), earlier).events.fp < 2:
            return self._nothing("its noise is too recent to choose a change on and then test it")
        left: dict[Option, float] = {}
        for option in sorted(
            filter(self._trials.is_on_grid, self._quieter()), key=lambda o: o.size
        ):
            candidate = option.candidate
            stretches, step = self._trials.stretches(candidate.expr), self._trials.signals.grid.step
            if option.unwatched or options.can_fire(stretches, step, candidate.hold):
                judgement = self._trials.judge(candidate)
                if self._trials.keeps(judgement, timely=True) and self._trials.has_margin(option):
                    left[option] = self._trials.noise(judgement)
        ordered = options.in_order(left, before)
        if self._finding.kind == "routine":  # the hours, if they will do, keep it sharp otherwise
            ordered.sort(key=lambda o: not (o.unwatched and left[o] <= before / 4))
        if (best := self._trials.first_safe(ordered)) is None:
            return self._nothing(
                "no `for`, threshold or smoothing removes much of its noise while it keeps its "
                "incidents, stays as quick, and can still fire; route it to a quieter receiver"
            )
        remarks = [f"Unwatched: {best.unwatched}."] if best.unwatched else []
        if "UTC" in best.unwatched and self._baseline.run.scorer.config.timezone != "UTC":
            remarks.append("PromQL knows no summer time; a mute interval in Alertmanager does.")
        proposal = self._proposal(best.candidate, [*remarks, self._still(best.candidate)])
        if self._finding.kind == "routine" and self._rule.grafana and (hours := self._routine()[0]):
            return replace(proposal, caveat=f"a mute timing {hours} would leave it sharper")
        return proposal

    def fix_flapping(self) -> Proposal:
        """The first `keep_firing_for` that bridges its gaps with a quarter to spare."""
        before = count(self._trials.judge(self._current), self._baseline.window).events.fp
        for keep in (n * MINUTE for n in _KEEPS if n * MINUTE > self._rule.keep_firing_for):
            j = self._trials.judge(replace(self._current, keep_firing_for=keep * 3 // 4))
            own = j.alert_outcome <= AlertOutcome.REPEAT
            turns = np.stack((j.alert_incident[own], j.alerts.series[own]))
            candidate = replace(self._current, keep_firing_for=keep)
            is_steady = np.unique(turns, axis=1).shape == turns.shape and self._trials.keeps(
                j, timely=True
            )
            if (
                is_steady
                and count(self._trials.judge(candidate), self._baseline.window).events.fp <= before
            ):
                was, now = (
                    len(self._trials.judge(each).alerts) for each in (self._current, candidate)
                )
                remark = (
                    f"It raises {counted(now, 'alert')} instead of {was}, and resolves that much "
                    "later. This needs Prometheus 2.42."
                )
                return self._proposal(candidate, [remark])
        return self._nothing("its gaps are too long for `keep_firing_for` to bridge")

    def fix_blind(self) -> Proposal:
        missed = self._live.incident_outcome[: self._live.recorded] == IncidentOutcome.MISSED
        numbers = self._trials.numbers(self._threshold, stricter=False) if self._threshold else []
        allowed, gains = (
            count(self._trials.judge(self._current), self._baseline.window).events.fp,
            {},
        )
        for option in filter(
            self._trials.is_on_grid, options.keener(self._rule, self._threshold, numbers)
        ):
            judgement = self._trials.judge(option.candidate)
            is_quiet = count(judgement, self._baseline.window).events.fp <= allowed
            if is_quiet and self._trials.keeps(judgement, timely=True):
                firm = self._trials.judge(self._trials.hardened(option))
                caught = [(j.first_alert[: len(missed)] >= 0) & missed for j in (judgement, firm)]
                gains[option] = int(caught[0].sum()), int(caught[1].sum())
        ordered = sorted(
            (o for o in gains if gains[o][0]), key=lambda o: (-gains[o][1], -gains[o][0], o.size)
        )
        if (best := self._trials.first_safe(ordered)) is None:
            return self._nothing(
                "no threshold or `for` catches its misses and stays quiet otherwise"
            )
        hit, j = gains[best][0], self._trials.judge(best.candidate)
        length = self._baseline.window.end - self._baseline.window.start
        share = (
            sum(
                (i.end or i.start) - i.start + 2 * TIME_TOLERANCE
                for i in self._baseline.replay.uncaught
            )
            / length
        )
        spells = occasions(j.alerts.start, j.alert_end) - len(
            first_catches(self._baseline.catches[self._name])
        )
        luck = options.by_chance(max(hit, min(spells, 100)), hit, min(share, 1)) * len(
            self._baseline.rules
        )
        sent = self._trials.signals.prepared(best.candidate.expr).expr
        observed = coverage.observed(self._baseline.engine, sent, self._baseline.window)
        remark = (
            f"Fitted to {counted(hit, 'incident')} that it missed, with no new false alarm in "
            f"{describe_duration(observed)}."
        )
        caveat = "among so many rules, chance could explain that" if luck > _CHANCE else None
        if self._finding.kind != "blind":
            caveat = "one incident is too little to call the rule blind"
        return replace(self._proposal(best.candidate, [remark]), caveat=caveat)

    def fix_dead(self) -> Proposal:
        evidence = self._baseline.rules[self._name].evidence
        assert evidence
        expr = evidence.instead and exclusions.with_selector(
            self._rule.expr, evidence.dead[0], evidence.instead
        )
        if expr and self._rule.grafana:
            return self._nothing(f"mend its query in Grafana. {evidence.nearest}".rstrip("?."))
        if not expr or evidence.dead[1:]:
            return self.delete()
        self._trials.signals.add(expr)
        j = self._trials.judge(candidate := replace(self._current, expr=expr))
        times = occasions(j.alerts.start, j.alert_end)
        stands = bool((j.alerts.end - j.alerts.start > DAY).any())
        is_quiet = is_rare(times, j.at - self._baseline.window.start) and not stands
        remark = f"It could never fire. Mended, it fires {counted(times, 'time')} in this history."
        caveat = None if is_quiet else "that is too often or too long; see to its threshold first"
        return replace(self._proposal(candidate, [remark]), caveat=caveat)

    def delete(self) -> Proposal:
        found = self._finding
        return Proposal(
            rule=self._name,
            finding=self._finding.kind,
            summary="delete it",
            old=self._baseline.rules[self._name].candidate.rules,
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
        yield from options.quieter(
            rule, threshold, self._trials.numbers(threshold) if threshold else []
        )
        if rule.grafana:  # its expression is ours, and only its numbers stand in the file
            return
        with suppress(MissingProgramError):  # on a file, these two need a Prometheus
            for shape in smoothed(threshold, self._trials.signals.grid.step) if threshold else ():
                numbers = self._trials.numbers(shape.threshold)
                # Averaging before a comparison such as `> 0` only draws each breach out.
                if self._time(shape.threshold.expr) < self._time(rule.expr):
                    yield from options.quieter(rule, shape.threshold, numbers, shape=shape.name)
        for expr, unwatched in self._exceptions():
            with suppress(MissingProgramError):
                self._trials.signals.add(expr)
                if self._spares_the_rest(expr):
                    yield Option(
                        replace(self._current, expr=expr), options.EXCEPTION, None, unwatched
                    )

    def _exceptions(self) -> Iterator[tuple[str, str]]:
        j, expr, (hours, rows) = self._live, self._rule.expr, self._routine()
        if hours:
            for series in dict.fromkeys([self._naming(rows), None]):
                where = f" for {format_selector([series])}" if series else ""
                yield exclusions.without_hours(expr, hours, series), f"{hours}{where}"
        false = self._false()
        loudest = np.bincount(j.alerts.series[false], minlength=1).argmax()
        rows = np.flatnonzero(false & (j.alerts.series == loudest)).tolist()
        alone = self._naming(rows) if len(rows) >= _MOST_OF_IT * false.sum() else None
        if alone and (narrowed := exclusions.without_series(expr, alone)):
            yield narrowed, f"{format_selector([alone])}, at all times"

    def _false(self) -> Flags:
        j = self._live
        return np.asarray(
            (j.alert_outcome == AlertOutcome.FALSE) & self._baseline.earlier.holds(j.alerts.start)
        )

    def _routine(self) -> tuple[exclusions.Hours | None, list[int]]:
        """The hours that its earlier false alarms keep, and the rows of those alerts."""
        j, false = self._live, self._false()
        period = j.attribution.period * false if isinstance(j.attribution, Inferred) else false * 0
        rows = np.flatnonzero(period == (usual := DAY if DAY in period else WEEK)).tolist()
        onsets = j.alerts.start[rows] - self._rule.hold
        return exclusions.Hours.around(onsets, j.alert_end[rows], usual), rows

    def _naming(self, rows: list[int]) -> Matcher | None:
        chosen = [without(self._live.alerts.labels(row), self._rule.labels) for row in rows]
        return exclusions.naming(chosen, self._watched)

    @cached_property
    def _watched(self) -> list[Labels]:
        """Every series that it looks at, whether or not that ever fired."""
        read, window = (
            selectors(self._trials.signals.prepared(self._rule.expr).expr),
            self._baseline.window,
        )
        return (
            self._baseline.engine.history.series(read[0], window.start, window.end) if read else []
        )

    def _spares_the_rest(self, expr: str) -> bool:
        """An exception may only take away, and one that matches nothing is no exception."""
        old, new = (self._trials.stretches(each) for each in (self._rule.expr, expr))
        return set(new.series) <= set(old.series) and self._time(expr) < self._time(self._rule.expr)

    def _time(self, expr: str) -> int:
        stretches = self._trials.stretches(expr)
        return int((stretches.after - stretches.first).sum())

    def _still(self, candidate: Candidate) -> str:
        j, stretches = self._trials.judge(candidate), self._trials.stretches(candidate.expr)
        names = [
            f'"{catch.incident.name}"'
            for catch in first_catches(catches_of(j, self._baseline.window)).values()
        ]
        lasting = f"holds for {describe_duration(candidate.hold)}" if candidate.hold else "holds"
        if len(j.alerts):
            seen = f"{counted(len(j.alerts), 'time')} in this history"
            return (
                f"It still fires when its condition {lasting}: {seen}"
                + f", catching {some(names, 3)}" * bool(names)
                + "."
            )
        longest = (
            int((stretches.after - stretches.first - 1).max(initial=0))
            * self._trials.signals.grid.step
        )
        return f"It still fires when its condition {lasting}. In this history that " + (
            f"held for {describe_duration(longest)} at most."
            if len(stretches.first)
            else "never happened."
        )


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

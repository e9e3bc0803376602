"""Remedies that leave a rule's firings alone, and change who hears of them and when."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import are_muted, muted_spans
from alertscore.core.arrays import Ints
from alertscore.core.drills.heuristics import UNWATCHED
from alertscore.core.errors import InputError
from alertscore.core.firing.states import combine
from alertscore.core.labels import SUBJECT_LABELS, Labels
from alertscore.core.promql.selector import Matcher, any_of, satisfies
from alertscore.core.rules.routing import Route, Routing, TimeInterval
from alertscore.core.rules.severity import severity_of, severity_rank
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.scoring.wall_clock import wall_clock
from alertscore.core.times import DAY, MINUTE
from alertscore.service.advice.baseline import Baseline
from alertscore.service.advice.result import LowerSeverity, Proposal
from alertscore.service.formats.routing.routing_edits import Mute, with_mute
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.text import Document
from alertscore.service.replay.replay import run_replay
from alertscore.service.replay.request import ReplayRequest

_ROUND = 5  # minutes
_MINUTES_A_DAY = DAY // MINUTE
_THURSDAY = 4  # the weekday of 1 January 1970, where Sunday is 0


class RouteEdits(Struct, frozen=True):
    """Proposes changes to Alertmanager's routes, where they suit better than editing a rule."""

    baseline: Baseline
    document: Document | None  # Alertmanager's file, if it is at hand and may be edited

    def preferred(self, proposals: Sequence[Proposal]) -> list[Proposal]:
        """Replace a proposal with a mute interval or a lower severity where that is better."""
        routing = self.baseline.run.paging.routing
        if routing is None:
            return list(proposals)
        chosen = []
        for proposal in proposals:
            if proposal.finding == "routine" and self._is_muted_already(proposal.rule):
                continue
            if proposal.finding == "routine" and proposal.is_change and not proposal.caveat:
                proposal = self._muting(proposal, routing) or proposal
            elif not proposal.is_change and proposal.finding in ("noisy", "routine"):
                proposal = self._lowering(proposal) or proposal
            chosen.append(proposal)
        return chosen

    def edits(self, patch: Sequence[Proposal]) -> list[tuple[Document, str]]:
        mutes = [basis for proposal in patch for basis in proposal.basis if isinstance(basis, Mute)]
        if not (mutes and self.document):
            return []
        edited = self.document
        for mute in mutes:
            edited = with_mute(edited, mute, self.baseline.run.scorer.config.local_timezone)
        return [(self.document, edited.text)]

    def routing_with(self, patch: Sequence[Proposal]) -> Routing | None:
        """The routes after the patch, read back from the file. None if it leaves them alone."""
        for document, text in self.edits(patch):
            return read_routing(
                replace(document, text=text), self.baseline.run.scorer.config.local_timezone
            )
        return None

    def _sent_labels(self, alerts: AlertTable) -> list[Labels]:
        """The labels that each alert is sent with. One that Prometheus drops has none."""
        paging = self.baseline.run.paging
        return [paging.as_sent(alerts.rule, alerts.labels(row)) or {} for row in range(len(alerts))]

    def _is_muted_already(self, name: str) -> bool:
        baseline = self.baseline
        habitual = [each.alerts.take(~each.is_protected) for each in baseline.protections[name]]
        return are_muted(combine(name, habitual), baseline.run.paging, baseline.window.end)

    def _muting(self, proposal: Proposal, routing: Routing) -> Proposal | None:
        """Propose a mute interval for a routine, or return None if none is safe.

        Unlike hours in an expression, an interval follows summer time. An outage that outlasts it
        is still reported.
        """
        protection, *namesakes = self.baseline.protections[proposal.rule]
        habitual = protection.alerts.take(~protection.is_protected)
        if namesakes or self.document is None or not len(habitual) or protection.reports_failure:
            return None
        config = self.baseline.run.scorer.config
        ends = np.minimum(habitual.end, self.baseline.window.end)
        interval = _covering_interval(habitual.start, ends, config.zone)
        sent = list(filter(None, self._sent_labels(habitual)))
        if interval is None or {labels.get("alertname") for labels in sent} != {proposal.rule}:
            return None
        if len({tuple(map(id, routing.root.match(each))) for each in sent}) > 1:
            return None
        matchers = [Matcher("alertname", proposal.rule)]
        for label in (name for name in SUBJECT_LABELS if all(name in labels for labels in sent)):
            first, *more = sorted({labels[label] for labels in sent})
            matchers.append(any_of(label, [first, *more]) if more else Matcher(label, first))
        mute = Mute(f"{proposal.rule}-routine", tuple(matchers), interval, sent[0])
        if self._would_mute(mute, protection.protected, routing):
            return None
        with suppress(InputError):
            with_mute(self.document, mute, config.local_timezone)
            return Proposal(rule=proposal.rule, finding="routine", basis=[mute], fallback=proposal)
        return None

    def _would_mute(self, mute: Mute, protected: AlertTable, routing: Routing) -> bool:
        """Whether a firing that must be kept begins while it is muted."""
        muted = replace(routing, intervals={mute.name: (mute.interval,)})
        route = Route(muted_in=(mute.name,))
        return any(
            satisfies(labels, mute.matchers)
            and len(muted_spans(route, muted, start, start + 1).start)
            for labels, start in zip(
                self._sent_labels(protected), protected.start.tolist(), strict=True
            )
        )

    def _lowering(self, proposal: Proposal) -> Proposal | None:
        """Offer the highest lower severity in use that takes messages from some receiver."""
        rules = self.baseline.rules
        old, *namesakes = (each.rule for each in self.baseline.protections[proposal.rule])
        lower = {
            severity_of(rule.labels): severity_rank(rule.labels)
            for rule in rules
            if 0 < severity_rank(rule.labels) < severity_rank(old.labels)
        }
        for severity in () if namesakes else sorted(lower, key=lambda word: -lower[word]):
            new = replace(old, labels={**old.labels, "severity": severity})
            changed = [new if rule is old else rule for rule in rules]
            request = ReplayRequest(rules=changed, baseline=rules, only=[old.name], explain=False)
            replay = run_replay(request, self.baseline.run)
            if not (replay.notified and replay.notified_before):
                return None
            before, after = (
                {name: tally.messages for name, tally in sent.overall.receivers.items()}
                for sent in (replay.notified_before, replay.notified)
            )
            moved = {name: after.get(name, 0) - before.get(name, 0) for name in {**before, **after}}
            if min(moved.values(), default=0) < 0:
                return Proposal.of(
                    proposal.finding, old, new, LowerSeverity(severity, moved), proposal.caveat
                )
        return None


def _covering_interval(starts: Ints, ends: Ints, zone: tzinfo) -> TimeInterval | None:
    """A mute time interval that covers all of these firings, with some minutes to spare.

    None if it passes midnight, or is so long that an outage in it would go untold for too long.
    """
    local = wall_clock(starts, zone)
    first = (int((local % DAY).min()) // MINUTE // _ROUND - 1) * _ROUND
    last = (-(-int((local % DAY + ends - starts).max()) // MINUTE // _ROUND) + 1) * _ROUND
    if first < 0 or last > _MINUTES_A_DAY or (last - first) * MINUTE > UNWATCHED:
        return None
    weekdays = np.unique((local // DAY + _THURSDAY) % 7).tolist()
    weekly = ((weekdays[0], weekdays[0]),) if len(weekdays) == 1 else ()
    return TimeInterval(times=((first, last),), weekdays=weekly, location=str(zone))

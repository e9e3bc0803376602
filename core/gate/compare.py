"""The one comparison: what differs between two rule sets replayed on the same history.

It states facts. Which of them are acceptable is for `check` to say.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.errors import quoted
from alertscore.core.firing.overlap import is_kept, meets
from alertscore.core.gate.catches import Catch, MovedCatch, WeakerCatch, by_incident, stand_ins
from alertscore.core.gate.lost_drills import LostDrill, lost_drills
from alertscore.core.gate.outcome import Outcome, RuleOutcome
from alertscore.core.gate.score_change import ScoreChange, score_change
from alertscore.core.record.events import Incident
from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.core.rules.rule import Rule, distinguishing_labels, label_names
from alertscore.core.rules.severity import severity_rank
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.matching import Role
from alertscore.core.scoring.unjudged import Unjudged
from alertscore.core.times import Millis


class RuleChange(Struct, frozen=True, dict=True):
    """The rules of one name, beside those that they take the place of."""

    before: RuleOutcome | None  # None if there is no baseline
    after: RuleOutcome
    is_edited: bool  # the change affects when it fires, or where it is routed

    @cached_property
    def lost(self) -> list[Incident]:
        """The incidents that one of these rules answered for and no longer catches."""
        if self.before is None:
            return []
        return _caught_only_by(self.before, self.after, self.before.rules)

    @cached_property
    def gained(self) -> list[Incident]:
        return _caught_only_by(self.after, self.before, ()) if self.before else []

    @cached_property
    def weakened(self) -> list[Rule]:
        """The old rules that may fire where the new ones do not, going by their text."""
        return list(self.before.weakened) if self.before and self.is_edited else []

    @property
    def now_stands(self) -> bool:
        """Whether the new version fires permanently for a series for which the old did not.

        A heartbeat is meant to, and does not count.
        """
        stood = self.before.standing if self.before else frozenset()
        return bool(self.after.standing - stood) and not all(map(is_heartbeat, self.after.rules))

    @property
    def firings(self) -> tuple[int, int] | None:
        """How often it fired before and after, if both were run. A new rule did not fire before."""
        if self.after.listing is None or (self.before and self.before.listing is None):
            return None
        old = self.before.listing.judgement.alerts if self.before and self.before.listing else ()
        return len(old), len(self.after.listing.judgement.alerts)

    @property
    def possible_outages_lost(self) -> int:
        """How many alerts are gone that may be real outages, and that the user was asked about."""
        if not (self.before and self.before.in_range and self.after.in_range):
            return 0
        old, new = self.before.in_range.judgement, self.after.in_range.judgement
        if old.attribution is None:
            return 0
        asked = (old.attribution.role == Role.QUESTION) & old.is_unjudged
        rule_labels = label_names([*self.before.rules, *self.after.rules])
        return int((~meets(old.alerts.take(asked), new.alerts, ignoring=rule_labels)).sum())

    def count_silenced(self, delay: Millis) -> int:
        """How many protected firings are gone, or come more than `delay` later."""
        protected = self.before.protected if self.before else None
        if protected is None:
            return 0
        if self.after.in_range is None:
            return len(protected)
        return int((~is_kept(protected, self.after.in_range.judgement.alerts, delay)).sum())

    @cached_property
    def scores(self) -> ScoreChange | None:
        """The difference in false alarms and F1, if both were scored on unbroken history."""
        if not (self.before and self.before.in_range and self.after.in_range):
            return None
        old, new = self.before.in_range, self.after.in_range
        same_catches = not self.lost and not self.gained
        return score_change(old.judgement, new.judgement, new.window, same_catches)


class NotificationChange(Struct, frozen=True):
    """An incident that is still caught, but now reaches nobody, fewer receivers, or later."""

    incident: Incident
    is_untold: bool = False
    delay: Millis = 0  # of the first message
    own_delay: Millis = 0  # the part of that which a later alert does not explain
    receivers_lost: Sequence[str] = ()
    is_more_urgent: bool = False  # its severity rose, which explains other receivers


class Noise(Struct, frozen=True):
    before: float | None  # None if no alert is known to be false, and some are not judged
    after: float | None
    in_messages: bool  # it counts messages with only false alarms, and not estimated false pages
    in_snapshots: bool  # it was counted in snapshots, which are no fair sample of time


class Change(Struct, frozen=True, kw_only=True):
    rules: Mapping[str, RuleChange]
    incidents: int  # how many there were to judge by
    caught: tuple[int, int]  # before and after
    lost: Sequence[Catch]
    unproven: Sequence[Catch]  # caught before, and now only by rules that lack the data
    gained: Sequence[Catch]
    weakened: Sequence[WeakerCatch]
    moved: Sequence[MovedCatch]
    notification_changes: Sequence[NotificationChange]
    was_drilled: bool
    drills: int  # how many the baseline notices
    lost_drills: Sequence[LostDrill]
    unexercised: Sequence[str]  # rules that were edited or removed, and that nothing made fire
    noise: Noise
    dead: Mapping[str, Unjudged]  # edited rules that cannot fire
    waiting: Mapping[str, Unjudged]  # new rules for series that do not exist yet
    refused: Mapping[str, Unjudged]  # rules for which Prometheus would now refuse their file
    stopped_heartbeats: Sequence[str]
    unjudged: Mapping[str, Unjudged]  # the edited rules and the files that could not be judged

    def worse_drills(self, max_delay: Millis) -> list[LostDrill]:
        """The drills that are lost or weaker, then those delayed by more than `max_delay`."""
        worse = [d for d in self.lost_drills if d.delay is None or d.delay > max_delay]
        return sorted(worse, key=lambda drill: drill.delay is not None)

    def answering_for(self, incident: Incident) -> frozenset[str]:
        """The rules that used to catch an incident. If any was edited, only the edited ones."""
        catchers = {
            name: rule
            for name, rule in self.rules.items()
            if rule.before and any(c.incident.id == incident.id for c in rule.before.catches)
        }
        return frozenset([name for name, rule in catchers.items() if rule.is_edited] or catchers)


def compare(before: Outcome | None, after: Outcome, edited: Collection[str] = ()) -> Change:
    """Set two outcomes side by side. `edited` names the rules that differ in their text."""
    before = before or Outcome(rules={}, unread=after.unread)
    credited = {
        name: _without_apparent_gains(before.rules.get(name), outcome)
        for name, outcome in after.rules.items()
    }
    after = replace(after, rules=credited)
    rules = {
        name: RuleChange(before.rules.get(name), outcome, name in edited)
        for name, outcome in after.rules.items()
    }
    old, new = by_incident(before.catches), by_incident(after.catches)
    gone = [catches[0] for key, catches in old.items() if key not in new]
    matched = [stand_ins(catches, new[key]) for key, catches in old.items() if key in new]
    lacking = _lacking_data(rules)
    judged = frozenset[str]().union(*(_judged(rule) for rule in rules.values()))
    unjudged = {name: why for name, rule in rules.items() if (why := _why_unjudged(rule, new))}
    unjudged = _undrilled(rules) | unjudged
    newly_unread = {name: why for name, why in after.unread.items() if name not in before.unread}
    dead = {name: r.after.dead for name, r in rules.items() if r.is_edited and r.after.dead}
    drilled = (before.drilled, after.drilled) if before.drilled and after.drilled else None
    return Change(
        rules=rules,
        incidents=len(judged),
        caught=(len(old), len(new)),
        lost=[catch for catch in gone if catch.incident.id not in lacking],
        unproven=[catch for catch in gone if catch.incident.id in lacking],
        gained=[catches[0] for key, catches in new.items() if key not in old],
        weakened=[weakened for weakened, _ in matched if weakened],
        moved=[moved for _, moved in matched if moved],
        notification_changes=_notification_changes(before, after, old, new),
        was_drilled=drilled is not None,
        drills=len(before.drilled.all_noticed) if before.drilled else 0,
        lost_drills=lost_drills(*drilled) if drilled else [],
        unexercised=[
            name
            for name, rule in rules.items()
            if name not in unjudged and not _is_exercised(rule, drilled is not None)
        ],
        noise=_noise(before, after),
        dead={name: why for name, why in dead.items() if rules[name].before},
        waiting={name: why for name, why in dead.items() if not rules[name].before},
        refused={
            name: why for name, why in after.refused.items() if before.refused.get(name) != why
        },
        stopped_heartbeats=after.stopped_heartbeats,
        unjudged=unjudged | newly_unread,
    )


def _without_apparent_gains(before: RuleOutcome | None, after: RuleOutcome) -> RuleOutcome:
    """Drop the new catches for which the old rule raised the same alert, and no later.

    Inference credits an alert more readily the rarer its rule fires. So a rule that was only
    made quieter could seem to catch more.
    """
    if before is None or before.in_range is None:
        return after
    alerts = before.in_range.judgement.alerts
    caught = {catch.incident.id for catch in before.catches}

    def is_apparent_gain(catch: Catch) -> bool:
        rows = Window(catch.incident.start, catch.at, closed=True).rows(alerts.start)
        raised = map(alerts.labels, range(rows.start, rows.stop))
        return catch.incident.id not in caught and catch.labels in raised

    return replace(after, catches=[catch for catch in after.catches if not is_apparent_gain(catch)])


def _caught_only_by(
    one: RuleOutcome, other: RuleOutcome, namesakes: Sequence[Rule]
) -> list[Incident]:
    """The incidents that one version catches and the other does not.

    Rules that share a name are told apart by their labels, so a warning's catch does not stand
    for its critical's.
    """
    distinguishing = distinguishing_labels(namesakes)

    def key(catch: Catch) -> tuple[str | None, ...]:
        return catch.incident.id, *(catch.labels.get(name) for name in distinguishing)

    in_other = {key(catch) for catch in other.catches if catch.is_own}
    only = [catch for catch in one.catches if catch.is_own and key(catch) not in in_other]
    return list({catch.incident.id: catch.incident for catch in only}.values())


def _judged(rule: RuleChange) -> frozenset[str]:
    return rule.after.judged | (rule.before.judged if rule.before else frozenset())


def _lacking_data(rules: Mapping[str, RuleChange]) -> set[str]:
    """The ids of the incidents that a rule caught, and on which its new version is unjudged."""
    return {
        catch.incident.id
        for rule in rules.values()
        if rule.before
        for catch in rule.before.catches
        if catch.incident.id in rule.after.unjudged
    }


def _why_unjudged(rule: RuleChange, still_caught: Collection[str]) -> Unjudged | None:
    """Why an edit cannot be shown to be safe, on either side, and what to do about it."""
    before, after = rule.before, rule.after
    if not rule.is_edited:
        return None
    if problem := after.problem or (before.problem or before.untested if before else None):
        return problem
    if before is None:
        return None
    if after.unrun and after.unrun.remedy and before.listing and not before.catches:
        return replace(
            after.unrun,
            reason=f"its noise cannot be counted, since {after.unrun.reason}",
            remedy='save a week with `snapshot take --start "7d ago"` and export again, or pass '
            "--prometheus URL",
        )
    for lack in before.unjudged.values():
        if lack.remedy and lack.incident:
            title = quoted(lack.incident.name)
            return lack.introduced(f"its old version may have caught {title}, but")
    for catch in before.catches:  # those that nothing else catches are listed as unproven
        gap = after.unjudged.get(catch.incident.id)
        if gap and gap.remedy and catch.incident.id in still_caught:
            title = quoted(catch.incident.name)
            return gap.introduced(f"it caught {title}, and for its new version")
    return None


def _undrilled(rules: Mapping[str, RuleChange]) -> dict[str, Unjudged]:
    """The edited rules that caught nothing and could not be drilled on some side, and why."""
    return {
        name: why.introduced("it could not be drilled, since")
        for name, rule in rules.items()
        if rule.before and rule.weakened and not rule.before.catches
        if (why := rule.after.undrilled or rule.before.undrilled)
    }


def _is_exercised(rule: RuleChange, was_drilled: bool) -> bool:
    """Whether each old rule that the change may weaken fired in some incident or drill."""
    before = rule.before
    # A rule that never stopped firing signalled nothing, so it has nothing to lose. Only the
    # drills can show that it watches no quiet series besides.
    if before is None or before.problem or (was_drilled and before.only_stands):
        return True
    return all(map(before.exercises, rule.weakened))


def _notification_changes(
    before: Outcome, after: Outcome, old: Mapping[str, list[Catch]], new: Mapping[str, list[Catch]]
) -> list[NotificationChange]:
    """The incidents that someone was told of, and that now reach nobody, fewer, or later."""
    if not (before.notified and after.notified):
        return []
    changes = []
    for key, told in after.notified.told.items():
        was = before.notified.told.get(key)
        if was is None or was.at is None:
            continue
        if told.is_untold:
            changes.append(NotificationChange(told.incident, is_untold=True))
        elif told.at is not None and key in old and key in new:
            delay = told.at - was.at
            own_delay = delay - max(0, new[key][0].at - old[key][0].at)
            receivers_lost = sorted(was.reached - told.reached)
            if own_delay > 0 or receivers_lost:
                rose = _top_severity(new[key]) > _top_severity(old[key])
                changes.append(
                    NotificationChange(told.incident, False, delay, own_delay, receivers_lost, rose)
                )
    return sorted(changes, key=lambda change: change.incident.start)


def _top_severity(catches: Sequence[Catch]) -> int:
    return max(severity_rank(catch.labels) for catch in catches)


def _noise(before: Outcome, after: Outcome) -> Noise:
    """The noise before and after: in messages if the routes are known, else in estimated pages."""
    in_snapshots = not any(rule.in_range for rule in after.rules.values())
    if before.notified and after.notified:
        old, new = before.notified.overall.total, after.notified.overall.total
        return Noise(old.only_false, new.only_false, True, in_snapshots)
    return Noise(before.false_pages, after.false_pages, False, in_snapshots)

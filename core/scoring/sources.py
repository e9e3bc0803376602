"""Which program each rule's alerts came from, and so which of its times are unread."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from alertscore.core.rules.versions import KnownRule
from alertscore.core.scoring.reception import Reception, program_of
from alertscore.core.scoring.tables import OPEN, AlertTable
from alertscore.core.scoring.unread import (
    LONGEST_READING_LAG,
    Program,
    Stretches,
    TimesRead,
    Unread,
    shared,
    united,
)
from alertscore.core.times import Millis


class Origin(Struct, frozen=True):
    """Where a rule's alerts came from, judging by its first and its last one."""

    sender: str | None = None  # the program that sent either of them
    exprs: tuple[str, ...] = ()  # those that they link to, in order
    is_supplied: bool = False  # the user posted or imported both


class Sources(Struct, frozen=True, dict=True):
    """The rules and their alerts, with what was read from servers and received from senders."""

    alerts: Mapping[str, AlertTable]
    rules: Mapping[str, KnownRule]
    origins: Mapping[str, Origin]
    read: TimesRead
    reception: Reception

    @cached_property
    def supplied_rules(self) -> set[str]:
        """The rules whose alerts the user posted or imported."""
        return {rule for rule, origin in self.origins.items() if origin.is_supplied}

    def unread(self, at: Millis) -> Unread:
        """The times for which alerts are not known at `at`, as nothing read or received them."""
        listened_until = self.reception.listened_until
        has_stopped = at > listened_until + LONGEST_READING_LAG
        until = OPEN if has_stopped else listened_until
        if until not in self._unread_by_end:
            self._unread_by_end[until] = self._unread_until(until)
        return self._unread_by_end[until]

    def unread_of(self, rule: str, at: Millis) -> Stretches:
        """The unread times of a rule. One that never fired and is not loaded may be anyone's."""
        unread = self.unread(at)
        return unread.of_rule(rule) if rule in self._programs else unread.of_any

    @cached_property
    def _unread_by_end(self) -> dict[Millis, Unread]:
        return {}

    def _unread_until(self, until: Millis) -> Unread:
        """Add the times before `until` in which sent alerts were lost to those never read."""
        programs = self._programs
        # The alerts of a rule that the server does not list may come from any Prometheus.
        polled = {
            rule: program
            for rule, program in programs.items()
            if (self.rules[rule].loaded if rule in self.rules else program == "grafana")
        }
        unread = Unread.of(self.read, polled, self.alerts)
        rules_of: dict[Program, list[str]] = {}
        for rule in programs.keys() - self.supplied_rules:
            rules_of.setdefault(programs[rule], []).append(rule)
        gaps_of = {
            program: self._unreceived(program, rules, until) for program, rules in rules_of.items()
        }
        # Supplied alerts do not need the service, so their rules have no part in its gaps.
        of_all = () if self.supplied_rules else shared(gaps_of.values())
        unread = unread.with_gaps(of_all)
        for program, gaps in gaps_of.items():
            if gaps != of_all:
                unread = unread.with_gaps_of(rules_of[program], gaps)
        return self._with_unwritten(unread, rules_of.get("prometheus", []))

    def _with_unwritten(self, unread: Unread, rules: list[str]) -> Unread:
        """Add the times in which the server did not write these rules' alerts to `ALERTS`."""
        tables = self._tables_of(rules)
        for rule, gaps in self.unwritten.items():
            # While no other rule has an alert on record either, it may be that none is written.
            if of_server := self.read.unwritten_between(rule, tables):
                unread = unread.with_gaps_of(rules, of_server)
            unread = unread.with_gaps_of([rule], gaps)
        return unread

    @cached_property
    def unwritten(self) -> dict[str, Stretches]:
        """By rule, the times in which it fired with no sample, and no sender made up for that."""
        polled = (rule for rule in self.read.unwritten if not self._sender_of(rule))
        gaps = {rule: self.read.unwritten_between(rule, self._tables_of([rule])) for rule in polled}
        return {rule: own for rule, own in gaps.items() if own}

    @cached_property
    def _programs(self) -> dict[str, Program]:
        """The program that runs each rule which is loaded or has fired."""
        fired = (rule for rule, table in self.alerts.items() if len(table))
        programs = {rule: program_of(self._sender_of(rule)) for rule in fired}
        for name, rule in self.rules.items():
            if rule.loaded or name in programs:
                programs[name] = "grafana" if rule.is_grafanas else "prometheus"
        return programs

    def _unreceived(self, program: Program, rules: list[str], until: Millis) -> Stretches:
        """The times before `until` in which a program's alerts could not reach the service."""
        sent = self._tables_of([rule for rule in rules if self._sender_of(rule)])
        stops = self.reception.stops(self.read.of(program), until, sent)
        unconnected = self.reception.before_connected(program, self.read, sent)
        return united(unconnected, stops, self.losses(program))

    def losses(self, program: Program) -> Stretches:
        """The times in which a program's heartbeat was missing and nothing read its alerts."""
        return self.reception.losses(program, self.read.of(program))

    def _sender_of(self, rule: str) -> str | None:
        return self.origins[rule].sender if rule in self.origins else None

    def _tables_of(self, rules: list[str]) -> list[AlertTable]:
        return [self.alerts[rule] for rule in rules if rule in self.alerts]

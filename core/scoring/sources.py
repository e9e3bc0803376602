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
        for name, gap in self.unsampled:
            rules = rules_of.get("prometheus", []) if name is None else [name]
            unread = unread.with_gaps_of(rules, (gap,))
        return unread

    @cached_property
    def unsampled(self) -> list[tuple[str | None, tuple[Millis, Millis]]]:
        """Each time in which `ALERTS` lacked the samples of one rule, or with None of all.

        It begins after the last alert before that was found, and a sender's first alert ends it.
        """
        first_read = min((start for start, _ in self.read.prometheus), default=0)
        contact = self.reception.contacts.get("prometheus")
        polled = [rule for rule, program in self._programs.items() if program == "prometheus"]
        gaps = []
        for missing in self.read.missing:
            end = min(missing.ended or OPEN, contact.first_delivery if contact else OPEN)
            tables = self._tables_of(polled if missing.rule is None else [missing.rule])
            ends = (int(table.end[table.end <= missing.found].max(initial=0)) for table in tables)
            if missing.found < end:
                gaps.append((missing.rule, (max([first_read, *ends]), end)))
        return gaps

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

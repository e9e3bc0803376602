"""What is known of a live rule, as `export` writes it and `import` reads it."""

import re
from dataclasses import replace
from itertools import cycle
from typing import Literal, Self

from pydantic import model_validator

from alertscore.core.errors import InputError
from alertscore.core.rules.known import KnownRule, Version
from alertscore.core.times import MINUTE, Millis, format_duration, format_time, parse_duration
from alertscore.service.formats.fields import Covers, Duration, Name, Strict, Time
from alertscore.service.formats.rule_files import rules_in
from alertscore.service.formats.rule_text import rule_file
from alertscore.service.formats.text import Json

# How a `definition` gave its group's settings, unless they were an interval of 1m and no limit.
_REMARK = re.compile(r"^# In a group with interval (\w+)(?:, limit (\d{1,9}))?$", re.MULTILINE)


class _VersionReport(Strict):
    at: Time
    rule_file: str | None = None
    text: str = ""  # what an import once gave in place of a rule
    # Release 0.1.0 wrote this, and `rule_file` only where this did not say it all.
    definition: str | None = None

    @model_validator(mode="after")
    def _has_rules(self) -> Self:
        if self.rule_file is None and self.definition is None:
            raise InputError("needs a rule_file")
        return self

    def version(self) -> Version:
        if self.rule_file is None:
            return _from_definition(self.at, self.definition or "")
        rules = [
            replace(rule, inherits=frozenset()) for rule in rules_in("rule_file", self.rule_file)
        ]
        alerting = tuple(rule for rule in rules if not rule.records)
        recordings = tuple(rule for rule in rules if rule.records)
        # A file cannot tell "reads none" from "never seen". As the latter, the next poll fills them
        # in without taking that for an edit of the rule.
        return Version(self.at, alerting, recordings or None, self.text)


class RuleReport(Strict):
    type: Literal["rule"] = "rule"
    rule: Name
    loaded: bool = False
    since: Time | None = None
    covers: Covers | None = None
    lead: Duration | None = None
    interval: Duration | None = None
    versions: list[_VersionReport] = []
    absences: tuple[tuple[Time, Time | None], ...] = ()

    def known(self) -> KnownRule:
        """The entry as the store keeps it."""
        fields = {name: value for name, value in self if name not in ("type", "versions")}
        return KnownRule(**fields, versions=tuple(report.version() for report in self.versions))


def known_json(known: KnownRule) -> Json:
    """A rule's entry in an export."""
    data = {
        "type": "rule",
        "rule": known.rule,
        "loaded": known.loaded,
        "since": format_time(known.since),
        "covers": known.covers.text if known.covers else None,
        "lead": None if known.lead is None else format_duration(known.lead),
        "interval": None if known.interval is None else format_duration(known.interval),
        "versions": [_version_json(version) for version in known.versions],
        "absences": [[format_time(start), format_time(end)] for start, end in known.absences]
        or None,
    }
    return {name: value for name, value in data.items() if value is not None}


def _version_json(version: Version) -> Json:
    rules = [*version.rules, *(version.recordings or ())]
    data = {"at": format_time(version.at), "rule_file": rule_file(rules)}
    if version.text:
        data["text"] = version.text
    return data


def _from_definition(at: Millis, text: str) -> Version:
    """Read a list of rules with their groups' settings in comments, or keep the text as it is."""
    try:
        rules = rules_in("definition", text)
        groups = [(parse_duration(every), int(most or 0)) for every, most in _REMARK.findall(text)]
    except InputError:
        return Version(at, (), text=text)
    grouped = tuple(
        replace(rule, interval=interval or MINUTE, limit=limit, inherits=frozenset())
        for rule, (interval, limit) in zip(rules, cycle(groups or [(MINUTE, 0)]))
    )
    return Version(at, grouped, text="" if grouped else text)

"""What is known of a live rule, as `export` writes it and `import` reads it."""

import re
from dataclasses import replace
from itertools import cycle
from typing import Literal

from alertscore.core.errors import InputError
from alertscore.core.rules.known import KnownRule, Version
from alertscore.core.times import MINUTE, Millis, format_duration, format_time, parse_duration
from alertscore.service.formats.fields import Covers, Duration, Name, Strict, Time
from alertscore.service.formats.rule_files import rules_in
from alertscore.service.formats.rule_text import definition, rule_file
from alertscore.service.formats.text import Json

_REMARK = re.compile(r"^# In a group with interval (\w+)(?:, limit (\d{1,9}))?$", re.MULTILINE)


class _VersionReport(Strict):
    at: Time
    definition: str
    rule_file: str | None = None  # only where `definition` does not say it all

    def version(self) -> Version:
        if self.rule_file is None:
            return _from_definition(self.at, self.definition)
        rules = [replace(r, inherits=frozenset()) for r in rules_in("rule_file", self.rule_file)]
        alerting = tuple(rule for rule in rules if not rule.records)
        return Version(self.at, alerting, tuple(rule for rule in rules if rule.records))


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
        fields = {name: value for name, value in self if name not in ("type", "versions")}
        return KnownRule(**fields, versions=tuple(report.version() for report in self.versions))


def known_json(known: KnownRule) -> Json:
    data = {
        "type": "rule",
        "rule": known.rule,
        "loaded": known.loaded,
        "since": format_time(known.since),
        "covers": known.covers.text if known.covers else None,
        "lead": None if known.lead is None else format_duration(known.lead),
        "interval": None if known.interval is None else format_duration(known.interval),
        "versions": [_version_json(version) for version in known.versions],
        "absences": [[format_time(a), format_time(b)] for a, b in known.absences] or None,
    }
    return {name: value for name, value in data.items() if value is not None}


def _version_json(version: Version) -> Json:
    text = definition(version.rules) if version.rules else version.text
    data = {"at": format_time(version.at), "definition": text}
    if version.recordings or _from_definition(version.at, text).rules != version.rules:
        data["rule_file"] = rule_file([*version.rules, *(version.recordings or ())])
    return data


def _from_definition(at: Millis, text: str) -> Version:
    """A definition has its groups' settings in comments."""
    try:
        rules = rules_in("definition", text)
        groups = [(parse_duration(every), int(most or 0)) for every, most in _REMARK.findall(text)]
    except InputError:
        rules = []
        groups = []
    grouped = (
        replace(rule, interval=interval or MINUTE, limit=limit, inherits=frozenset())
        for rule, (interval, limit) in zip(rules, cycle(groups or [(MINUTE, 0)]))
    )
    return Version(at, tuple(grouped), text="" if rules else text)

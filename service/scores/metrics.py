"""Renders `/metrics`. Labels hold rules, receivers or fixed words. Unknowns are omitted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from alertscore.core.alertmanager.notifications import NotificationReport
from alertscore.core.scoring.counts import Counts, Delay, Score
from alertscore.core.scoring.figures import Interval
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.overall import FIGURES, Overall
from alertscore.core.times import seconds
from alertscore.service.formats.text import Json
from alertscore.service.scores.scorecards import Scorecard

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Row = tuple[dict[str, str], Any]  # a sample's labels, and what a family reads its value from


class Family(Struct, frozen=True):
    """A gauge. `read` gives its value, or with `label` a value for each word."""

    name: str
    help: str
    read: Callable[[Any], Any]
    label: str | None = None


def _bounds(interval: Interval | None) -> dict[str, float]:
    return dict(zip(("lower", "upper"), interval or (), strict=False))


def _delay(delay: Delay | None) -> dict[str, float]:
    return {"median": seconds(delay.median), "worst": seconds(delay.worst)} if delay else {}


def _known_seconds(score: Score) -> dict[str, float]:
    return {cell: seconds(time) for cell, time in score.known_time.items() if time is not None}


def _cells(counts: Counts) -> dict[str, float | None]:
    figures = counts.figures
    return {"tp": figures.tp.value, "fp": figures.fp.value, "fn": figures.fn.value}


def _average(name: str) -> Callable[[Overall], dict[str, float | None]]:
    return lambda overall: {
        "macro": overall.macro[name],
        "micro": getattr(overall.figures, name).value,
    }


def _figure(name: str) -> Callable[[Counts], float | None]:
    return lambda counts: getattr(counts.figures, name).value


def _has_unjudged(scored: Score | Overall) -> int:
    counts = scored.figures.fp, scored.figures.false_pages
    return int(any(count.value is None or count.is_partial for count in counts))


def _is_partial(overall: Overall) -> int:
    has_unseen = overall.micro.may_hide_misses or overall.may_have_caught_more
    return int(has_unseen or _has_unjudged(overall))


def _open_holes(drills: Json) -> dict[str, int]:
    """Count the drills in open holes by their own failure, since a muted hole spans several."""
    open_ids = {hole["id"] for hole in drills["holes"]}
    counts = {drill["failure"]: 0 for drill in drills["drills"]}
    for drill in drills["drills"]:
        counts[drill["failure"]] += drill["hole"] in open_ids
    return counts


RULE_FAMILIES = (
    Family(
        "precision_ratio",
        "Caught incidents, divided by caught incidents plus false alarms.",
        _figure("precision"),
    ),
    Family(
        "recall_ratio",
        "Caught incidents, divided by caught plus missed incidents.",
        _figure("recall"),
    ),
    Family("f1_ratio", "The harmonic mean of precision and recall.", _figure("f1")),
    Family(
        "precision_bound_ratio",
        "The 95% interval of precision.",
        lambda score: _bounds(score.figures.precision.interval),
        "bound",
    ),
    Family(
        "recall_bound_ratio",
        "The 95% interval of recall.",
        lambda score: _bounds(score.figures.recall.interval),
        "bound",
    ),
    Family(
        "confusion_events", "Caught incidents (tp), false alarms (fp), misses (fn).", _cells, "cell"
    ),
    Family(
        "confusion_seconds",
        "Time in the window, by whether the rule fired and whether there was an incident.",
        _known_seconds,
        "cell",
    ),
    Family(
        "alerts",
        "Alerts that started in the window.",
        lambda score: {outcome.name.lower(): score.outcomes[outcome] for outcome in AlertOutcome},
        "outcome",
    ),
    Family(
        "false_pages",
        "False alarms plus the reminders that they sent.",
        _figure("false_pages"),
    ),
    Family(
        "partial",
        "1 if precision, F1 and false pages leave out alerts that nobody has judged.",
        _has_unjudged,
    ),
    Family(
        "recall_partial",
        "1 if recall and F1 leave out incidents whose metrics were not searched for misses.",
        lambda score: None if score.assumed_fn is None else int(score.events.may_hide_misses),
    ),
    Family(
        "assumed_misses",
        "Misses that are only inferred from the rule's values.",
        lambda score: score.assumed_fn if score.events.sees_misses else None,
    ),
    Family(
        "detection_seconds",
        "Time from an incident's start to its first alert.",
        lambda score: _delay(score.detection),
        "statistic",
    ),
    Family(
        "reset_seconds",
        "Time from an incident's end to its last alert's end.",
        lambda score: _delay(score.reset),
        "statistic",
    ),
)
FINDING = Family("finding", "1 for the rule's finding.", lambda kind: {kind: 1}, "kind")

OVERALL_FAMILIES = (
    *(
        Family(f"average_{name}_ratio", f"The {name} across rules.", _average(name), "average")
        for name in FIGURES
    ),
    Family(
        "average_partial",
        "1 if the averages or the coverage leave out unjudged or unread events.",
        _is_partial,
    ),
    Family(
        "coverage_ratio",
        "The share of incidents that any alert matched.",
        lambda overall: overall.coverage,
    ),
    Family(
        "incidents",
        "Recorded, settled incidents, by whether any alert matched.",
        lambda overall: {"matched": overall.matched, "uncaught": len(overall.uncaught)},
        "outcome",
    ),
)
RECORD_FAMILIES = (
    Family(
        "suggested_incidents",
        "Likely outages that wait for an answer.",
        lambda record: record["suggested"],
    ),
    Family("open_incidents", "Incidents under way now.", lambda record: record["open"]),
    Family(
        "last_incident_timestamp_seconds",
        "When the latest incident began.",
        lambda record: record["last"],
    ),
)
NOTIFICATION_FAMILIES = (
    Family("notifications", "Messages that included a rule's alerts.", asdict, "kind"),
    Family("receiver_notifications", "Messages, each counted once.", asdict, "kind"),
    Family(
        "untold_incidents",
        "Caught incidents that no message reported.",
        lambda sent: len(sent.untold) if sent.told else None,
    ),
)
DRILL_FAMILIES = (
    Family(
        "drills",
        "Simulated failures, by outcome.",
        lambda drills: Counter(run["outcome"] for run in drills["drills"] if not run["hours"]),
        "outcome",
    ),
    Family(
        "holes",
        "Simulated failures that nobody would be notified of, except those marked as intended.",
        _open_holes,
        "failure",
    ),
)
CHANGE_FAMILIES = (
    Family(
        "change_lost_incidents",
        "Incidents since a rule's change that only its previous version catches.",
        lambda change: len(change["lost"]),
    ),
    Family(
        "change_questions",
        "Open questions: unusual firings that only a rule's previous version has.",
        lambda change: len(change["questions"]),
    ),
)
SHADOW_FAMILIES = (
    *(
        Family(f"shadow_{name}_ratio", f"A shadow rule's {name}.", _figure(name))
        for name in FIGURES
    ),
    Family(
        "shadow_confusion_events",
        "A shadow rule's tp, fp and fn.",
        _cells,
        "cell",
    ),
    Family(
        "shadow_observed_seconds",
        "How much of the window there was history for.",
        lambda counts: seconds(counts.time.total),
    ),
    Family("shadow_false_pages", "A shadow rule's false pages.", _figure("false_pages")),
)


class Exposition:
    """Scores as text, made ahead of the scrape and again only for rules whose scores changed."""

    def __init__(self) -> None:
        self._rules: dict[str, tuple[object, list[tuple[bytes, bytes]]]] = {}
        # What the text was last made from.
        self._card: object = None
        self._shadow: object = None
        self._sent: object = None
        self._quiet: set[str] = set()
        self._notifications = b""
        self._scores = b""
        self._drills = b""
        self._changes = b""

    @property
    def text(self) -> bytes:
        return self._scores + self._drills + self._changes

    def update_changes(self, changes: list[Json]) -> None:
        rows = [({"rule": change["rule"]}, change) for change in changes if not change["problem"]]
        self._changes = _families(CHANGE_FAMILIES, rows)

    def update_drills(self, drills: Json | None) -> None:
        self._drills = _families(DRILL_FAMILIES, [({}, drills)] if drills else [])

    def update(
        self,
        card: Scorecard,
        shadow: Mapping[str, Mapping[str, Counts]],
        sent: Mapping[str, NotificationReport],
        open_limit: int,
    ) -> None:
        """Bring `text` up to date, unless nothing that it shows has changed."""
        if sent is self._sent and card is self._card and shadow == self._shadow:
            return
        quiet = {rule for rule, rule_card in card.rules.items() if rule_card.is_quiet}
        if sent is not self._sent or quiet != self._quiet:
            self._notifications = _notifications(sent, quiet)
        parts = self._rule_families(card)
        overall_rows = [({"window": window}, overall) for window, overall in card.overall.items()]
        shadow_rows = [
            ({"rule": rule, "window": window}, counts)
            for rule, by_window in shadow.items()
            for window, counts in by_window.items()
        ]
        if card.rules or card.inputs.has_alerts:  # before that, no incident is known to be uncaught
            parts.append(_families(OVERALL_FAMILIES, overall_rows))
        parts.append(_families(RECORD_FAMILIES, [({}, _record(card, open_limit))]))
        parts.append(_families(SHADOW_FAMILIES, shadow_rows))
        self._card = card
        self._shadow = shadow
        self._sent = sent
        self._quiet = quiet
        self._scores = b"".join(parts) + self._notifications

    def _rule_families(self, card: Scorecard) -> list[bytes]:
        """The text about single rules. A rule whose scores are as before is not rendered again."""
        rules = {}
        for rule, rule_card in card.rules.items():
            kinds = {window: finding.kind for window, finding in rule_card.findings.items()}
            shown = (rule_card.scores, kinds)
            if rule in self._rules and self._rules[rule][0] == shown:
                rules[rule] = self._rules[rule]
                continue
            rows = [
                ({"rule": rule, "window": window}, score)
                for window, score in rule_card.scores.items()
            ]
            rendered = [
                _render(family, [] if rule_card.is_quiet else rows) for family in RULE_FAMILIES
            ]
            rendered.append(
                _render(FINDING, [(labels, kinds[labels["window"]]) for labels, _ in rows])
            )
            rules[rule] = (shown, rendered)
        self._rules = rules

        # The format wants each family in one piece, under one header.
        parts = []
        for family in zip(*(rendered for _, rendered in rules.values()), strict=True):
            header, _ = family[0]
            parts.append(header)
            parts.extend(samples for _, samples in family)
        return parts


def _record(card: Scorecard, open_limit: int) -> dict[str, float | None]:
    """The values that `RECORD_FAMILIES` read."""
    incidents = card.inputs.record.incidents
    begun = incidents.start <= card.at
    end = incidents.ends(open_limit)
    return {
        "suggested": len(card.questions.suggestions) if card.questions else None,
        "open": int((begun & (end > card.at)).sum()),
        "last": seconds(int(incidents.start[begun][-1])) if begun.any() else None,
    }


def _notifications(sent: Mapping[str, NotificationReport], quiet: Collection[str]) -> bytes:
    by_rule: list[_Row] = []
    by_receiver: list[_Row] = []
    by_window: list[_Row] = []
    for window, notified in sent.items():
        for rule, notifications in notified.rules.items():
            if rule not in quiet:
                by_rule.append(({"rule": rule, "window": window}, notifications.total))
        for receiver, tally in notified.overall.receivers.items():
            by_receiver.append(({"receiver": receiver, "window": window}, tally))
        by_window.append(({"window": window}, notified))
    pairs = zip(NOTIFICATION_FAMILIES, (by_rule, by_receiver, by_window), strict=True)
    return b"".join(_families([family], rows) for family, rows in pairs)


def _families(families: Iterable[Family], rows: Sequence[_Row]) -> bytes:
    """The text of some families that read the same rows. Without rows, not even their headers."""
    if not rows:
        return b""
    return b"".join(part for family in families for part in _render(family, rows))


class _Single(Struct, frozen=True):
    """A collector of one gauge, which is what `generate_latest` takes."""

    gauge: GaugeMetricFamily

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield self.gauge


def _render(family: Family, rows: Iterable[_Row]) -> tuple[bytes, bytes]:
    """The family's header, and its samples."""
    gauge = GaugeMetricFamily(f"alertscore_{family.name}", family.help)
    for labels, subject in rows:
        read = family.read(subject)
        if family.label:
            samples = [(labels | {family.label: word}, value) for word, value in read.items()]
        else:
            samples = [(labels, read)]
        for sample_labels, value in samples:
            if value is not None:
                gauge.add_sample(gauge.name, sample_labels, value)
    help_line, type_line, body = generate_latest(_Single(gauge)).split(b"\n", 2)
    return b"\n".join((help_line, type_line, b"")), body

"""What `/metrics` shows. Label values are rules, receivers or fixed words; undefined is absent."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from prometheus_client import (
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from alertscore.core.notify.notifications import Notified
from alertscore.core.scoring.figures import Interval
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.overall import FIGURES, Overall
from alertscore.core.scoring.windows import Counts, Delay, Score
from alertscore.core.times import seconds
from alertscore.service.scores.scoreboard import Scorecard

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True, slots=True)
class Family:
    """A gauge. `read` gives its value, or with `label` a value for each word."""

    name: str
    help: str
    read: Callable[[Any], Any]
    label: str | None = None


def _bounds(interval: Interval | None) -> dict[str, float]:
    return dict(zip(("lower", "upper"), interval or (), strict=False))


def _delay(delay: Delay | None) -> dict[str, float]:
    return {"median": seconds(delay.median), "worst": seconds(delay.worst)} if delay else {}


def _cells(score: Score) -> dict[str, int]:
    cells = {"tp": score.events.tp, "fp": score.events.fp}
    return cells | ({"fn": score.events.fn} if score.events.sees_misses else {})


def _average(figure: str) -> Callable[[Overall], dict[str, float | None]]:
    return lambda o: {"macro": o.macro[figure], "micro": getattr(o.micro, figure)}


def _figure(name: str) -> Callable[[Counts], Any]:
    return lambda counts: getattr(counts.events, name)


RULE_FAMILIES = (
    Family(
        "precision_ratio",
        "Caught incidents over those plus false alarms.",
        lambda s: s.events.precision,
    ),
    Family("recall_ratio", "Caught incidents over those plus misses.", lambda s: s.events.recall),
    Family("f1_ratio", "The harmonic mean of precision and recall.", lambda s: s.events.f1),
    Family(
        "precision_bound_ratio",
        "The 95% interval of precision.",
        lambda s: _bounds(s.events.precision_interval),
        "bound",
    ),
    Family(
        "recall_bound_ratio",
        "The 95% interval of recall.",
        lambda s: _bounds(s.events.recall_interval),
        "bound",
    ),
    Family(
        "confusion_events", "Caught incidents (tp), false alarms (fp), misses (fn).", _cells, "cell"
    ),
    Family(
        "confusion_seconds",
        "The window's time, by what was true of it.",
        lambda s: {cell: seconds(n) for cell, n in asdict(s.time).items()},
        "cell",
    ),
    Family(
        "alerts",
        "Alerts that started in the window.",
        lambda s: {o.name.lower(): s.outcomes[o] for o in AlertOutcome},
        "outcome",
    ),
    Family(
        "false_pages", "False alarms plus the reminders that they sent.", lambda s: s.false_pages
    ),
    Family(
        "assumed_misses",
        "Of its misses, those that only its values suggest.",
        lambda s: s.assumed_fn if s.events.sees_misses else None,
    ),
    Family(
        "detection_seconds",
        "From an incident's start to its first alert.",
        lambda s: _delay(s.detection),
        "statistic",
    ),
    Family(
        "reset_seconds",
        "From an incident's end to its last alert's end.",
        lambda s: _delay(s.reset),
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
        "coverage_ratio", "The share of incidents that any alert matched.", lambda o: o.coverage
    ),
    Family(
        "incidents",
        "Recorded, settled incidents, by whether any alert matched.",
        lambda o: {"matched": o.matched, "uncaught": len(o.uncaught)},
        "outcome",
    ),
)
RECORD_FAMILIES = (
    Family(
        "suggested_incidents", "Likely outages that wait for an answer.", lambda r: r["suggested"]
    ),
    Family("open_incidents", "Incidents under way now.", lambda r: r["open"]),
    Family(
        "last_incident_timestamp_seconds", "When the latest incident began.", lambda r: r["last"]
    ),
)
NOTIFICATION_FAMILIES = (
    Family("notifications", "Messages that held a rule's alerts.", asdict, "kind"),
    Family("receiver_notifications", "Messages, each counted once.", asdict, "kind"),
    Family(
        "untold_incidents", "Caught incidents that no message told of.", lambda n: len(n.untold)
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
        lambda c: {cell: getattr(c.events, cell) for cell in ("tp", "fp", "fn")},
        "cell",
    ),
    Family(
        "shadow_observed_seconds",
        "How much of the window there was history for.",
        lambda c: seconds(c.time.total),
    ),
    Family("shadow_false_pages", "A shadow rule's false pages.", lambda c: c.false_pages),
)


class Exposition:
    """Scores as text, made ahead of the scrape and again only for rules whose scores changed."""

    def __init__(self) -> None:
        self._rules: dict[str, tuple[object, list[tuple[bytes, bytes]]]] = {}
        self._shown: tuple[object, object, object] = (None, None, None)
        self._notifications = b""
        self.text = b""

    def update(
        self,
        card: Scorecard,
        shadow: Mapping[str, Mapping[str, Counts]],
        sent: Mapping[str, Notified],
        open_limit: int,
    ) -> None:
        if sent is not self._shown[2]:
            self._notifications = _notifications(sent)
        elif card is self._shown[0] and shadow == self._shown[1]:
            return
        rules = {}
        for rule, rule_card in card.rules.items():
            scores, kinds = rule_card.scores, {w: f.kind for w, f in rule_card.findings.items()}
            if rule in self._rules and self._rules[rule][0] == (scores, kinds):
                rules[rule] = self._rules[rule]
            else:
                rows = [({"rule": rule, "window": window}, s) for window, s in scores.items()]
                rendered = [_render(family, rows) for family in RULE_FAMILIES]
                rendered.append(_render(FINDING, ((of, kinds[of["window"]]) for of, _ in rows)))
                rules[rule] = (scores, kinds), rendered
        # The format wants each family in one piece, under one header.
        by_family = zip(*(rendered for _, rendered in rules.values()), strict=True)
        parts = [
            part for pieces in by_family for part in (pieces[0][0], *(body for _, body in pieces))
        ]

        incidents = card.inputs.record.incidents
        begun = incidents.start <= card.at
        end = incidents.ends(open_limit)
        record = {
            "suggested": len(card.questions.suggestions) if card.context else None,
            "open": int((begun & (end > card.at)).sum()),
            "last": seconds(int(incidents.start[begun][-1])) if begun.any() else None,
        }
        others: tuple[tuple[tuple[Family, ...], list[tuple[dict[str, str], Any]]], ...] = (
            (OVERALL_FAMILIES, [({"window": window}, o) for window, o in card.overall.items()]),
            (RECORD_FAMILIES, [({}, record)]),
            (
                SHADOW_FAMILIES,
                [({"rule": r, "window": w}, c) for r in shadow for w, c in shadow[r].items()],
            ),
        )
        parts += [
            b"".join(_render(family, rows))
            for families, rows in others
            if rows
            for family in families
        ]
        self._rules, self._shown = rules, (card, shadow, sent)
        self.text = b"".join(parts) + self._notifications


def _notifications(sent: Mapping[str, Notified]) -> bytes:
    rows: tuple[list[tuple[dict[str, str], Any]], ...] = (
        [({"rule": r, "window": w}, n.total) for w in sent for r, n in sent[w].rules.items()],
        [
            ({"receiver": r, "window": w}, t)
            for w in sent
            for r, t in sent[w].overall.receivers.items()
        ],
        [({"window": window}, each) for window, each in sent.items()],
    )
    pairs = zip(NOTIFICATION_FAMILIES, rows, strict=True)
    return b"".join(part for family, own in pairs if own for part in _render(family, own))


@dataclass(frozen=True, slots=True)
class _Single:
    gauge: GaugeMetricFamily

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield self.gauge


def _render(family: Family, rows: Iterable[tuple[dict[str, str], Any]]) -> tuple[bytes, bytes]:
    """The family's header, and its samples."""
    gauge = GaugeMetricFamily(f"alertscore_{family.name}", family.help)
    for labels, subject in rows:
        read = family.read(subject)
        for word, value in read.items() if family.label else [("", read)]:
            if value is not None:
                gauge.add_sample(
                    gauge.name, labels | {family.label: word} if family.label else labels, value
                )
    help_line, type_line, body = generate_latest(_Single(gauge)).split(b"\n", 2)
    return b"\n".join((help_line, type_line, b"")), body

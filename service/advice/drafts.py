"""Drafts a rule for an incident that nothing caught, and tests it on the rest of the history."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from alertscore.core.errors import InputError
from alertscore.core.inference.flap_groups import occasions
from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.labels import (
    SUBJECT_LABELS,
    Labels,
    carries,
    label_key,
    subject_label,
    without,
)
from alertscore.core.promql.selector import Matcher, format_selector
from alertscore.core.promql.threshold import format_number
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import Record
from alertscore.core.search.anomalies import Anomaly
from alertscore.core.search.heuristics import QUIET_FOR
from alertscore.core.times import MINUTE, Millis
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.history import History
from alertscore.service.replay import coverage
from alertscore.service.replay.engine import Engine, Range, prepare, usual_range
from alertscore.service.scores.scorer import Scorer

_RATE_RANGES = ("5m", "15m", "1h")  # a rate needs two samples, and some counters have few
_UNITS = ("total", "bytes", "seconds", "celsius", "ratio", "count", "sum")


class Draft(Struct, frozen=True):
    """A new rule fitted to one incident, and how it did on the history."""

    rule: Rule
    delay: Millis  # of its first alert
    fits: bool  # it begins and ends with the incident
    false_alarms: int
    false_occasions: int  # series that fire at once count once
    observed: Millis
    held_out: Millis  # of that time, how much had no part in fitting or choosing it
    held_out_false_alarms: int

    @property
    def fitted_false_alarms(self) -> int:
        return self.false_alarms - self.held_out_false_alarms

    @property
    def is_convincing(self) -> bool:
        """Whether the rule fires for the span of the incident, and at no other time.

        Among thousands of series some always move, but rarely at both ends of an incident and never
        otherwise.
        """
        is_quiet = not self.false_alarms and self.observed >= QUIET_FOR
        return self.fits and is_quiet


def draft_rules(
    incident: Incident,
    anomalies: Sequence[Anomaly],
    history: History,
    windows: Sequence[Window],
    held_out: Window,
    scorer: Scorer,
) -> Iterator[Draft]:
    """Yield for each anomaly the broadest rule with no false alarm, or else the quietest."""
    record = scorer.inputs.record
    engine = Engine(history, scorer.config.limits, Range(), usual_range(Range(), scorer.at, record))
    for anomaly in anomalies:
        labels = anomaly.labels
        scopes: list[Labels] = [
            {},
            without(labels, [*SUBJECT_LABELS, "job"]),
            without(labels, ["job"]),
        ]
        drafts: list[Draft] = []
        for scope in dict.fromkeys(map(label_key, scopes)):
            rules = _rules_for(anomaly, dict(scope), incident)
            tried = (
                _try_rule(r, incident, labels, engine, windows, held_out, record) for r in rules
            )
            if draft := next(filter(None, tried), None):
                drafts.append(draft)
                if not draft.fitted_false_alarms:
                    break
        if drafts:
            yield min(drafts, key=lambda draft: draft.fitted_false_alarms)


def _rules_for(anomaly: Anomaly, scope: Labels, incident: Incident) -> Iterator[Rule]:
    """Yield rules on the series with these labels. A counter gets one for each rate range."""
    metric, departure = anomaly.metric, anomaly.departure
    words = [word for word in re.split(r"[\W_]+", metric) if word not in _UNITS] or [metric]
    side = "high" if departure.rises else "low"
    selector = format_selector([Matcher(*pair) for pair in scope.items()], metric)
    subject = subject_label(anomaly.labels)
    where = f" on {{{{ $labels.{subject} }}}}" if subject else ""
    length = (incident.end or 0) - incident.start
    for value in (
        [f"rate({selector}[{n}])" for n in _RATE_RANGES] if anomaly.is_rate else [selector]
    ):
        yield Rule(
            name="".join(word.capitalize() for word in (*words, side)),
            expr=f"{value} {'>' if departure.rises else '<'} {_short_number(departure.threshold)}",
            hold=min(5, int(length * departure.share / 4 / MINUTE)) * MINUTE,
            labels={"severity": "warning"},
            annotations={"summary": f"{metric} is unusually {side}{where}"},
            inherits=frozenset({"interval", "query_offset"}),
        )


def _short_number(number: float) -> str:
    """Format a number, writing a large one as 70e6 instead of 70000000."""
    power = next((n for n in (12, 9, 6) if abs(number) >= 10**n), 0)
    return f"{number / 10**power:.12g}e{power}" if power else format_number(number)


def _try_rule(
    rule: Rule,
    incident: Incident,
    series: Labels,
    engine: Engine,
    windows: Sequence[Window],
    held_out: Window,
    record: Record,
) -> Draft | None:
    """Replay a drafted rule. None if it fails, or its series does not fire in the incident."""
    try:
        fired = [engine.fire(prepare(engine, rule), window) for window in windows]
    except UnreachableError:
        raise
    except (InputError, SourceError):  # too many series, so a narrower one is tried
        return None
    start = np.concatenate([part.alerts.start for part in fired])
    end = np.concatenate(
        [np.minimum(p.alerts.end, w.end) for p, w in zip(fired, windows, strict=True)]
    )
    began, ended = incident.start, incident.end or incident.start
    during = (start >= began - TIME_TOLERANCE) & (start <= ended + rule.hold)
    labels = [part.alerts.labels(row) for part in fired for row in range(len(part.alerts))]
    if not any(
        carries(labels[row], without(series, rule.labels)) for row in np.flatnonzero(during)
    ):
        return None
    elsewhere = ~during & record.is_outside(start)
    false_rows = np.flatnonzero(elsewhere)[np.argsort(start[elsewhere])]
    first, last = int(start[during].min()), int(end[during].max())
    tolerance = min(TIME_TOLERANCE, max(ended - began, TIME_TOLERANCE) // 2)
    fits = abs(first - rule.hold - began) <= tolerance and abs(last - ended) <= tolerance
    observed = sum(coverage.observed(engine, rule.expr, window) for window in windows)
    return Draft(
        rule,
        first - began,
        fits,
        int(elsewhere.sum()),
        occasions(start[false_rows], end[false_rows]),
        observed,
        coverage.observed(engine, rule.expr, held_out),
        int((elsewhere & held_out.holds(start)).sum()),
    )

"""One rule's scores and the events behind them, as JSON."""

from msgspec.structs import asdict

from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Counts, Delay
from alertscore.core.scoring.figures import EventMatrix, Figure, Figures
from alertscore.core.scoring.matching import AlertOutcome
from alertscore.core.scoring.overall import FIGURES
from alertscore.core.scoring.reasons import JudgedAlert, JudgedIncident, Listing
from alertscore.core.times import format_time, seconds
from alertscore.service.formats.numbers import matrix_json, span_json
from alertscore.service.formats.text import Json
from alertscore.service.scores.messages import notifications_json
from alertscore.service.scores.rule_result import RuleResult


def events_json(events: EventMatrix, figures: Figures) -> Json:
    """As `matrix_json`, with null for the ratios that are not known."""
    return matrix_json(events) | {
        "precision": figures.precision.value,
        "precision_interval": figures.precision.interval,
        "f1": figures.f1.value,
    }


def counts_json(counts: Counts) -> Json:
    """Both matrices, and the figures that follow from them."""
    figures = counts.figures
    return {
        "events": events_json(counts.events, figures),
        "time": {cell: seconds(millis) for cell, millis in asdict(counts.time).items()},
        "false_pages": figures.false_pages.value,
        "paged_f1": figures.paged_f1.value,
        "false_alarms_per_week": figures.false_alarms_per_week.value,
        "partial": partial_figures(figures),
    }


def partial_figures(figures: Figures) -> list[str]:
    """The names of the figures that unjudged alerts or hidden misses could change."""
    return [name for name, figure in asdict(figures).items() if figure.is_partial]


def ratios_in(entry: Json) -> dict[str, Figure]:
    """Precision, recall and F1 of a rule's entry in a stored result."""
    events, partial = entry["events"], entry.get("partial", ())
    return {
        name: Figure(events[name], name in partial, events.get(f"{name}_interval"))
        for name in FIGURES
    }


def rule_json(result: RuleResult) -> Json:
    """One rule's entry in a report, without its events."""
    score = result.score
    settings, figures = result.settings, score.figures
    data = {"rule": result.rule, **counts_json(score)}
    data["events"] |= {"fp_confirmed": score.confirmed_fp, "tp_implied": score.implied_tp}
    data["events"]["fn_assumed"] = score.assumed_fn
    unknown = {
        "events": [cell for cell in ("tp", "fp", "fn") if getattr(figures, cell).value is None],
        "time": [cell for cell, millis in score.known_time.items() if millis is None],
    }
    ratios = ("accuracy", "specificity", "false_positive_rate")
    data |= {
        "unknown": unknown,
        "time_ratios": {
            name: None if unknown["time"] else getattr(score.time, name) for name in ratios
        },
        "false_alarms_per_week_interval": figures.false_alarms_per_week.interval,
        "firing_share": score.firing_share,
        "outcomes": {outcome.name.lower(): score.outcomes[outcome] for outcome in AlertOutcome},
        "pending_incidents": score.pending_incidents,
        "detection_seconds": _delay_json(score.detection),
        "reset_seconds": _delay_json(score.reset),
        "little_evidence": score.little_evidence,
        "finding": asdict(result.finding),
        "notifications": result.notifications and notifications_json(result.notifications),
        "covers": settings.covers.text if settings.covers else None,
        "since": format_time(settings.since),
        "notes": list(result.notes),
    }
    if change := result.change:
        sides = {"before": counts_json(change.before), "since": counts_json(change.since)}
        data["change"] = {"at": format_time(change.at), **sides}
    return data


def listing_json(listing: Listing) -> Json:
    """The `alerts` and `incidents` of a rule's entry, as lists."""
    return {name: list(events) for name, events in lazy_listing_json(listing).items()}


def lazy_listing_json(listing: Listing) -> Json:
    """As `listing_json`, but each event is made only as it is written."""
    return {
        "alerts": map(alert_json, listing.alerts()),
        "incidents": map(judged_incident_json, listing.incidents()),
    }


def alert_json(alert: JudgedAlert) -> Json:
    """An alert with its outcome and the reason for it."""
    return {
        "id": alert.id,
        "labels": alert.labels,
        **span_json(alert.start, alert.end),
        "verdict": alert.verdict,
        "outcome": alert.outcome,
        "reason": alert.reason,
        "incident": alert.incident,
        "role": alert.role,
        "inferred": alert.inferred,
    }


def incident_json(incident: Incident) -> Json:
    """An incident's id, title, labels and times."""
    about = {"id": incident.id, "title": incident.title, "labels": incident.labels}
    return about | span_json(incident.start, incident.end)


def judged_incident_json(judged: JudgedIncident) -> Json:
    """An incident with its outcome for one rule, and the reason for it."""
    result = {"implied": judged.implied, "outcome": judged.outcome, "reason": judged.reason}
    return incident_json(judged.incident) | result | {"inferred": judged.inferred}


def _delay_json(delay: Delay | None) -> Json:
    if delay is None:
        return {"median": None, "worst": None, "median_interval": None}
    interval = delay.median_interval and [seconds(bound) for bound in delay.median_interval]
    return {
        "median": seconds(delay.median),
        "worst": seconds(delay.worst),
        "median_interval": interval,
    }

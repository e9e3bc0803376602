"""The tables of scores and events that reports and replays both print."""

from collections.abc import Iterator, Sequence

from alertscore.core.scoring.counts import Counts, Delay, Score
from alertscore.core.scoring.figures import ENOUGH_INCIDENTS, Figure
from alertscore.core.scoring.reasons import JudgedIncident, Listing
from alertscore.core.wording import some
from alertscore.service.formats import numbers as f
from alertscore.service.formats.blocks import Block, Table, Text

SCORE_HEADER = ("TP", "FP", "FN", "Precision (95%)", "Recall (95%)", "F1")


def score_cells(counts: Counts) -> list[object]:
    """The cells under `SCORE_HEADER`. A star marks an F1 that rests on few incidents."""
    events, figures = counts.events, counts.figures
    is_thin = figures.f1.value is not None and events.incidents < ENOUGH_INCIDENTS
    return [
        *map(f.amount, (figures.tp, figures.fp, figures.fn)),
        *f.proportions(figures, events),
        f.share(figures.f1) + (" *" if is_thin else ""),
    ]


def footnotes(
    rules: Sequence[tuple[str, Score | None, Sequence[str]]], general: Sequence[str]
) -> Iterator[Block]:
    """Yield each note once, with the rules that it applies to."""
    if any(
        score and score.little_evidence and score.figures.f1.value is not None
        for _, score, _ in rules
    ):
        yield Text(
            f"* Based on fewer than {ENOUGH_INCIDENTS} incidents, so rely on the 95% intervals."
        )
    notes: dict[str, list[str]] = {}
    for rule, score, given in rules:
        rule_notes = list(given)
        if score and score.implied_tp:
            rule_notes.append(f"{score.implied_tp} of its TP are implied by alerts labelled real")
        if score and score.assumed_fn:
            rule_notes.append(f"{score.assumed_fn} of its FN are inferred")
        if score and score.events.may_hide_misses:
            rule_notes.append(
                "it may have missed an incident that nothing caught, so FN may be higher (≥) and "
                "recall lower (~)"
            )
        if score and (score.unreviewed or score.pending):
            rule_notes.append(
                "nobody has judged some alerts yet, so FP may be higher, and scores "
                "that depend on FP are unknown (–) or provisional (~)"
            )
        for note in rule_notes:
            notes.setdefault(note, []).append(rule)
    for note, names in notes.items():
        yield Text(f"{some(names)}: {note}.")
    for note in general:
        yield Text(f"Note: {note}.")


def behaviour_table(scores: Sequence[tuple[str, Score]]) -> Table:
    """Tabulate each score's false alarm rate, and how quickly the rule fires and resolves."""

    def delay(value: Delay | None) -> str:
        if value is None:
            return f.DASH
        bounds = value.median_interval
        spread = f" ({f.length(bounds[0])} to {f.length(bounds[1])})" if bounds else ""
        return f"{f.length(value.median)}{spread}, {f.length(value.worst)}"

    def weekly(rate: Figure) -> str:
        return f.amount(rate, 1) if rate.is_partial else f.estimate(rate.value, rate.interval, 1)

    rows = [
        [
            name,
            weekly(score.figures.false_alarms_per_week),
            f.percent(score.firing_share),
            f.share(score.figures.paged_f1),
            delay(score.detection),
            delay(score.reset),
        ]
        for name, score in scores
    ]
    delays = ["Detection: median, worst", "Reset: median, worst"]
    return Table(["Rule", "False alarms/week", "Time firing", "Paged F1", *delays], rows)


def event_tables(listing: Listing) -> Iterator[Block]:
    """The tables of a rule's incidents and of its alerts, where it has any."""
    if incidents := list(listing.incidents()):
        yield incident_table(incidents)
    if table := alert_table(listing):
        yield table


def alert_table(listing: Listing) -> Table | None:
    """A table of a rule's alerts, or None if it has none. Replayed ones are numbered."""
    rows = [
        [
            alert.id or number,
            f.moment(alert.start),
            f.moment(alert.end),
            f.labels(alert.labels),
            f"{alert.outcome} ({alert.role})" if alert.role else alert.outcome,
            alert.reason,
        ]
        for number, alert in enumerate(listing.alerts(), 1)
    ]
    return (
        Table(["Id", "Start (UTC)", "End", "Labels", "Outcome", "Reason"], rows) if rows else None
    )


def incident_table(incidents: Sequence[JudgedIncident]) -> Table:
    """A table of incidents with their outcomes."""
    rows = [
        [judged.incident.name, f.moment(judged.incident.start), judged.outcome, judged.reason]
        for judged in incidents
    ]
    return Table(["Incident", "Start (UTC)", "Outcome", "Reason"], rows)

"""The picture of a change, as JSON for drawing."""

import numpy as np

from alertscore.core.promql.units import in_units
from alertscore.core.scoring.spans import Spans
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import Millis
from alertscore.service.advice.results import Picture
from alertscore.service.formats.text import Json
from alertscore.service.present.report_json import span_json
from alertscore.service.replay.results import ValueChart


def picture_json(picture: Picture) -> Json:
    value, window = picture.value, picture.window
    before = picture.before

    def spans(alerts: AlertTable) -> list[tuple[Millis, Millis]]:
        joined = Spans.union(alerts.start, np.minimum(alerts.end, window.end))
        return list(zip(joined.start.tolist(), joined.end.tolist(), strict=True))

    def limit(number: float | None) -> Json | None:
        if value is None or number is None:
            return None
        return {"value": number, "text": in_units(value.expr, number)}

    return {
        **span_json(window.start, window.end),
        "value": value and _worst(value),
        "average": picture.average and _worst(picture.average),
        "old_limit": limit(value.threshold if value else None),
        "new_limit": limit(picture.new_limit),
        "quiet": picture.quiet,
        "incidents": [
            {"title": each.name, "span": (each.start, each.end or window.end)}
            for each in picture.incidents
        ],
        "firings": {
            kind: {"count": len(alerts), "spans": spans(alerts)}
            for kind, alerts in (
                ("go", before.take(~picture.is_kept)),
                ("stay", before.take(picture.is_kept)),
                ("new", picture.gained),
            )
        },
    }


def _worst(chart: ValueChart) -> Json | None:
    """One line: at each time, the worst of the chart's series."""
    if not chart.lines:
        return None
    worst = chart.sign * np.fmax.reduce([chart.sign * line for line in chart.lines.values()])
    values = [float(f"{value:.4g}") if np.isfinite(value) else None for value in worst.tolist()]
    return {"start": chart.start, "step": chart.step, "values": values}

"""Alerts that never resolve, and so tell nobody of anything."""

from collections.abc import Iterable, Sequence

import numpy as np

from alertscore.core.attribution.heuristics import STUCK, STUCK_SHARE_OF_HISTORY
from alertscore.core.labels import LabelKey, Labels, label_key, without
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.matching import Judgement
from alertscore.core.scoring.windows import Window


def standing_in(judgement: Judgement, window: Window, rules: Sequence[Rule]) -> list[Labels]:
    """The labels of the alerts that last for days, or all the window, and tell of no incident."""
    alerts = judgement.alerts
    pending = max((rule.hold for rule in rules), default=0)
    lengths = np.minimum(alerts.end, window.end) - alerts.start
    fills_window = lengths + pending >= STUCK_SHARE_OF_HISTORY * (window.end - window.start)
    is_catch = np.isin(np.arange(len(alerts)), judgement.first_alert)
    is_standing = fills_window | ((lengths >= STUCK) & ~is_catch)
    return [alerts.labels(row) for row in np.flatnonzero(is_standing).tolist()]


def series_of(alerts: Iterable[Labels], rules: Sequence[Rule]) -> frozenset[LabelKey]:
    """The alerts' labels without the rules' own, so that two versions of a rule can be compared."""
    own = {name for rule in rules for name in rule.labels}
    return frozenset(label_key(without(labels, own)) for labels in alerts)

"""The alerts that wait for a verdict, newest first, with the flaps of a series folded."""

from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from alertscore.core.arrays import Ints, ints
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.reasons import JudgedAlert, Listing
from alertscore.core.scoring.tables import UNLABELLED
from alertscore.core.times import Millis
from alertscore.service.config import Config
from alertscore.service.scores.scorecards import RuleCard, Scorecard

_ALERTS_PER_ROW = 80  # how many alerts are read for each row of a page, since flaps share a row


class Flaps(Struct, frozen=True):
    """Firings of one series, each within `grace` of the next."""

    rule: str
    first: JudgedAlert
    end: Millis | None
    ids: list[str]


Shown = Literal["open", "unlabelled", "labelled"]


def waiting(card: RuleCard, shown: Shown) -> Ints:
    """The rows of a rule's alerts to show. Open ones have no verdict and no incident."""
    if shown == "open":
        return card.unexplained
    return np.flatnonzero((card.alerts.verdict == UNLABELLED) == (shown == "unlabelled"))


def review(config: Config, card: Scorecard, rows: dict[str, Ints], wanted: slice) -> list[Flaps]:
    """One page of the alerts in `rows`, which is by rule, with flaps folded and newest first."""
    folded = _fold(card, rows, wanted.stop * _ALERTS_PER_ROW)[wanted]
    # The rows are those of each rule's own card, which in a large store may lack new alerts.
    tables = {rule: card.rules[rule].alerts for rule, _ in folded}
    inputs = replace(card.inputs, alerts=card.inputs.alerts | tables)
    listings = {}
    for rule in tables:
        rule_card = card.rules[rule]
        scorer = replace(card.scorer(config, rule_card.at), inputs=inputs)
        listings[rule] = Listing(scorer.judge(rule, rule_card.inferred), Window(0, rule_card.at))
    return [
        Flaps(
            rule,
            listings[rule].alert(flaps[-1]),
            listings[rule].alert(flaps[0]).end,
            [str(card.rules[rule].alerts.id(row)) for row in flaps],
        )
        for rule, flaps in folded
    ]


def _fold(card: Scorecard, waiting: dict[str, Ints], most: int) -> list[tuple[str, list[int]]]:
    """Group about the `most` latest alerts into runs of flaps, each a rule and its rows.

    Both the runs and their rows are newest first.
    """
    names = list(waiting)
    starts = [card.rules[name].alerts.start[waiting[name][-most:]] for name in names]
    owner = np.repeat(np.arange(len(names)), ints([len(times) for times in starts]))
    rows = np.concatenate([ints(), *(waiting[name][-most:] for name in names)])
    times = np.concatenate([ints(), *starts])
    cutoff = np.partition(times, -most)[-most] if len(times) > most else 0
    recent = np.flatnonzero(times >= cutoff)
    folded: list[tuple[str, list[int]]] = []
    latest: dict[tuple[str, int, int], list[int]] = {}
    for at in recent[np.argsort(-times[recent], kind="stable")].tolist():
        name = names[owner[at]]
        row = int(rows[at])
        alerts = card.rules[name].alerts
        grace = card.rules[name].settings.grace
        key = (name, int(alerts.series[row]), int(alerts.verdict[row]))
        flaps = latest.get(key)
        if flaps is None or alerts.start[flaps[-1]] - alerts.end[row] > grace:
            latest[key] = flaps = []
            folded.append((name, flaps))
        flaps.append(row)
    return folded

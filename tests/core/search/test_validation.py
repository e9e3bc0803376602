from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.arrays import ints
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.firing.states import Stretches
from alertscore.core.record.events import Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import Record
from alertscore.core.search.edits import AsWritten, Edit
from alertscore.core.search.splits import LabelledHistory, time_folds
from alertscore.core.search.sweep import Objective, Sweep, Tally
from alertscore.core.search.validation import HeldOut, decide, gain_interval, hold_out
from alertscore.core.times import MINUTE

WINDOW = Window(0, 6000 * MINUTE, closed=True)
STARTS = list(range(137, 5900, 293))
FIRES_AT = {
    "exact": STARTS,
    "noisy": sorted([*STARTS, *(start + later for start in STARTS for later in (70, 140))]),
    "often": list(range(0, 6000, 20)),
    "never": [],
}


def advice(tuned, current, starts=STARTS):
    incidents = [Incident(id=str(n), start=n * MINUTE, end=(n + 10) * MINUTE) for n in starts]
    label_sets, objective = LabelSets([{}], "R"), Objective(kind="cost", miss_cost=1000)
    history = LabelledHistory(label_sets, Expectations(Record(incidents), Settings()), WINDOW, "R")
    stretches = {
        name: Stretches(ints([0] * len(ticks)), ints(ticks), ints(ticks) + 5)
        for name, ticks in FIRES_AT.items()
    }
    sweep = Sweep(
        SimpleNamespace(
            rule=Rule(name="R", expr=""),
            grid=Grid(0, 6000, MINUTE),
            label_sets=label_sets,
            holds=stretches.get,
        )
    )
    folds = time_folds(history, 4)
    new, old = ([Edit((AsWritten(name),), 0, 0)] * len(folds) for name in (tuned, current))
    held = [hold_out(sweep, folds, each, objective) for each in (new, old)]
    best = sweep.tally(new[0], history.whole)
    return held[0].events, *decide(sweep, folds, new, *held, objective, best)


def test_a_real_gain_is_recommended_on_the_test_parts_alone():
    events, action, _ = advice("exact", "noisy")
    assert (events.tp, events.fp, events.fn, action) == (16, 0, 0, "change")


def test_no_gain_is_not():
    assert "did not clearly beat" in advice("exact", "exact")[2]


def test_catches_that_any_time_would_give_are_not():
    events, action, reason = advice("often", "never")
    assert (events.fn, action) == (0, "keep") and "random times" in reason


def test_four_incidents_decide_nothing():
    assert advice("exact", "noisy", STARTS[:5])[1] == "too few incidents"


def test_a_group_with_no_incident_does_not_make_a_clear_gain_look_like_a_tie():
    def held_out(*false_alarms):
        blocks = np.array(
            [[tp, fp, 0, fp, 1] for tp, fp in zip((4, 3, 0), false_alarms, strict=True)]
        )
        return HeldOut(blocks.sum(axis=0), blocks, None, None, None)

    assert gain_interval(held_out(0, 0, 0), held_out(13, 11, 14), Objective())[0] > 0.5


minutes = st.integers(0, 300)


@given(
    outages=st.lists(st.tuples(minutes, st.integers(0, 30), st.sampled_from("RS")), max_size=6),
    firings=st.dictionaries(st.integers(0, 29), st.integers(1, 9)),
    cut=minutes,
)
def test_a_prefix_is_counted_as_if_there_were_no_later_history(outages, firings, cut):
    incidents = [
        Incident(id=str(n), start=start * MINUTE, end=(start + length) * MINUTE, rules=(rule,))
        for n, (start, length, rule) in enumerate(outages)
    ]
    label_sets, window = LabelSets([{}], "R"), Window(0, 300 * MINUTE, closed=True)
    history = LabelledHistory(label_sets, Expectations(Record(incidents), Settings()), window, "R")
    first = ints(sorted(firings)) * 10
    stretches = Stretches(first * 0, first, first + ints([firings[n] for n in sorted(firings)]))
    signal = SimpleNamespace(
        rule=Rule(name="R", expr=""),
        grid=Grid(0, 300, MINUTE),
        label_sets=label_sets,
        holds=lambda _: stretches,
    )
    sweep, edit, part = Sweep(signal), Edit((AsWritten(""),), 0, 0), history.during(0, cut * MINUTE)
    sliced, alone = sweep.tally(edit, part), Tally.of(sweep.trial(edit, part).judgement, part)
    assert (sliced.counts, sliced.tie_break) == (alone.counts, alone.tie_break)

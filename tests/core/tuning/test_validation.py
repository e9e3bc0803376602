from alertscore.core.arrays import ints
from alertscore.core.record.events import Incident
from alertscore.core.replay.expectations import Expectations
from alertscore.core.replay.firing import Stretches
from alertscore.core.replay.grid import Grid
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import Record
from alertscore.core.scoring.windows import Window
from alertscore.core.times import MINUTE
from alertscore.core.tuning.objectives import Objective
from alertscore.core.tuning.splits import LabelledHistory, time_folds
from alertscore.core.tuning.sweep import Candidate, Sweep
from alertscore.core.tuning.validation import decide, hold_out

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
    sweep = Sweep(Rule(name="R", expr=""), Grid(0, 6000, MINUTE), label_sets, stretches.get)
    folds = time_folds(history, 4)
    new, old = ([Candidate(name, None, 0, 0)] * len(folds) for name in (tuned, current))
    held = [hold_out(sweep, folds, each, objective) for each in (new, old)]
    best = sweep.trial(new[0], history.whole)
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

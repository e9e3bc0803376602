import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.errors import InputError
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid
from alertscore.core.record.events import Incident
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import Record
from alertscore.core.search.splits import LabelledHistory, group_folds, time_folds
from alertscore.core.times import HOUR

WINDOW = Window(0, 100 * HOUR, closed=True)


def history(incidents, hosts="abcd"):
    label_sets = LabelSets([{"instance": host} for host in hosts], "R")
    return LabelledHistory(label_sets, Expectations(Record(incidents), Settings()), WINDOW, "R")


def outage(hour, hours=1, **labels):
    start = int(hour * HOUR)
    return Incident(id=f"{hour} {labels}", start=start, end=start + hours * HOUR, labels=labels)


@given(st.dictionaries(st.integers(1, 90), st.integers(0, 8), max_size=20), st.integers(2, 6))
def test_time_folds_train_on_the_past_and_cut_no_incident(lengths, count):
    labelled = history([outage(hour, hours) for hour, hours in lengths.items()])
    folds = time_folds(labelled, count)
    tested = [row for fold in folds for row in fold.test.incidents.tolist()]
    assert len(folds) <= count and len(tested) == len(set(tested))
    for fold in folds:
        assert len(fold.train.incidents) and len(fold.test.incidents)
        assert labelled.high[fold.train.incidents].max() <= fold.train.window.end
        assert fold.train.window.end < fold.test.window.start
        assert fold.test.window.start <= labelled.low[fold.test.incidents].min()


def test_group_folds_test_each_host_once_with_its_own_incidents():
    labelled = history([outage(10 * n + 1, instance=host) for n, host in enumerate("abcd")])
    folds = group_folds(labelled, "instance", "group", 2)
    assert sum(fold.test.series.astype(int) for fold in folds).tolist() == [1] * 4
    for fold in folds:
        assert not (fold.train.series & fold.test.series).any()
        assert fold.test.incidents.tolist() == np.flatnonzero(fold.test.series).tolist()


def test_an_incident_on_every_host_leaves_one_group():
    with pytest.raises(InputError, match="tie groups together"):
        group_folds(history([outage(5)]), "instance", "group", 2)


def test_the_ticks_in_an_incident_allow_for_an_evaluation_offset():
    grid = Grid.within(0, 100 * HOUR, HOUR, phase=HOUR // 2)
    during = history([outage(5, 2, instance="a")]).positive_stretches(grid)
    ticks = np.arange(during.first[0], during.after[0])
    assert (grid.time(ticks) / HOUR).tolist() == [5.5, 6.5]

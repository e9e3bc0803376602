from alertscore.core.record.events import Alert, Incident
from alertscore.core.replay.compare import compare
from alertscore.core.replay.expectations import Expectations
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.scoring.windows import Window
from alertscore.core.times import DAY, HOUR

WINDOW = Window(0, 40 * DAY, closed=True)


def outcome(incident_days, old_days, new_days):
    incidents = [Incident(id=str(d), start=d * DAY, end=d * DAY + HOUR) for d in incident_days]
    expectations = Expectations(Record(incidents), Settings())

    def judged(days):
        alerts = [Alert(rule="R", start=int(d * DAY), end=int(d * DAY) + HOUR) for d in days]
        return expectations.judge(AlertTable.of("R", alerts), WINDOW)

    return compare(judged(old_days), judged(new_days), WINDOW)


def test_gains_losses_and_false_alarms_are_listed():
    found = outcome([1, 2, 3], [1, 2, 10, 11], [2, 3, 11.01, 12])
    assert ([i.id for i in found.gained], [i.id for i in found.lost]) == (["3"], ["1"])
    assert (found.false_removed, found.false_added) == ([2], [3])


def test_a_conclusion_needs_incidents_and_a_clear_difference():
    days = range(1, 39, 2)
    noisy = sorted([*days, *range(2, 39, 2)])
    assert outcome(days, noisy, days).conclusion == "better"
    assert outcome(days, days, noisy).conclusion == "worse"
    assert outcome(days, noisy, noisy).conclusion == "same"
    assert outcome(days, [*days, 2], [*days, 4]).conclusion == "too little evidence"
    assert outcome(days[:4], noisy, days[:4]).conclusion == "too little evidence"

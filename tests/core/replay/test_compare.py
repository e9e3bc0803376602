from alertscore.core.record.events import Alert, Incident
from alertscore.core.replay.compare import compare
from alertscore.core.replay.expectations import Expectations
from alertscore.core.replay.outcome import Catch, Outcome, RuleOutcome, catches_of
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.listing import Listing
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
        judgement = expectations.judge(AlertTable.of("R", alerts), WINDOW)
        catches, listing = catches_of(judgement, WINDOW), Listing(judgement, WINDOW)
        return Outcome(rules={"R": RuleOutcome(name="R", catches=catches, in_range=listing)})

    return compare(judged(old_days), judged(new_days)).rules["R"]


def test_gains_losses_and_false_alarms_are_listed():
    found = outcome([1, 2, 3], [1, 2, 10, 11], [2, 3, 11.01, 12])
    assert ([i.id for i in found.gained], [i.id for i in found.lost]) == (["3"], ["1"])
    assert (found.scores.false_removed, found.scores.false_added) == ([2], [3])


def test_a_conclusion_needs_incidents_and_a_clear_difference():
    days = range(1, 39, 2)
    noisy = sorted([*days, *range(2, 39, 2)])
    assert outcome(days, noisy, days).scores.conclusion == "better"
    assert outcome(days, days, noisy).scores.conclusion == "worse"
    assert outcome(days, noisy, noisy).scores.conclusion == "same"
    assert outcome(days, [*days, 2], [*days, 4]).scores.conclusion == "too little evidence"
    assert outcome(days[:4], noisy, days[:4]).scores.conclusion == "too little evidence"


def test_rules_that_share_a_name_are_compared_apart():
    fire = Incident(id="fire", start=DAY, end=DAY + HOUR)
    pair = [Rule(name="R", expr="x", labels={"severity": s}) for s in ("warning", "critical")]

    def side(rules):
        catches = [Catch(incident=fire, rule="R", at=DAY, labels=rule.labels) for rule in rules]
        return Outcome(rules={"R": RuleOutcome(name="R", rules=rules, catches=catches)})

    assert compare(side(pair), side(pair[:1])).rules["R"].lost == [fire]
    assert compare(side(pair), side(pair[::-1])).rules["R"].lost == []

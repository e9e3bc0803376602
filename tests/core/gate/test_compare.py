import pytest
from msgspec.structs import replace

from alertscore.core.firing.expectations import Expectations
from alertscore.core.gate.catches import Catch, catches_of
from alertscore.core.gate.compare import compare
from alertscore.core.gate.outcome import Outcome, RuleOutcome
from alertscore.core.record.events import Alert, Incident
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.subjects import SAME, UNKNOWN
from alertscore.core.scoring.tables import AlertTable, Record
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


@pytest.mark.parametrize(
    ("bystander", "weakness"),
    [
        ({"is_over": True}, "over"),
        ({"subject": UNKNOWN}, "other_subject"),
        ({"chance": 0.3}, "chance"),
        ({"labels": {"severity": "warning"}}, "lower_severity"),
        ({}, None),
    ],
)
def test_only_as_good_a_catch_stands_in(bystander, weakness):
    fire = Incident(id="fire", start=DAY, end=DAY + HOUR)
    good = Catch(incident=fire, rule="R", at=DAY, labels={"severity": "critical"}, subject=SAME)
    other = replace(good, rule="Other", **bystander)

    def side(*catches):
        return Outcome(rules={c.rule: RuleOutcome(name=c.rule, catches=[c]) for c in catches})

    weakened = compare(side(good, other), side(other)).weakened
    assert [each.weakness for each in weakened] == ([weakness] if weakness else [])
    assert compare(side(good, other), side(good)).weakened == []


def test_where_an_incident_names_no_subject_the_alerts_must_share_one():
    fire = Incident(id="fire", start=DAY, end=DAY + HOUR)
    blog = Catch(incident=fire, rule="Site", at=DAY, labels={"instance": "https://blog.example"})
    assert replace(blog, labels={"instance": "nas:9100"}).weakness(blog) == "other_subject"
    assert replace(blog, labels={"site": "blog.example"}).weakness(blog) is None


@pytest.mark.parametrize(
    ("old_start", "old_host", "is_gain"),
    [(DAY + 5, "nas", False), (DAY + 5, "pi", True), (DAY + 20, "nas", True), (0, "nas", True)],
)
def test_an_alert_that_the_old_rule_raised_no_later_is_no_gain(old_start, old_host, is_gain):
    fire = Incident(id="fire", start=DAY, end=DAY + HOUR)
    alert = Alert(rule="R", start=old_start, end=DAY + HOUR, labels={"host": old_host})
    judgement = Expectations(Record([fire]), Settings()).judge(AlertTable.of("R", [alert]), WINDOW)
    uncredited = RuleOutcome(name="R", in_range=Listing(judgement, WINDOW))
    catch = Catch(incident=fire, rule="R", at=DAY + 10, labels={"host": "nas"})
    quieter = RuleOutcome(name="R", catches=[catch])
    change = compare(Outcome(rules={"R": uncredited}), Outcome(rules={"R": quieter}))
    assert bool(change.gained) == bool(change.rules["R"].gained) == is_gain
    assert change.caught == (0, int(is_gain))

import pytest

from alertscore.core.inference.questions import Question, suggest_incidents
from alertscore.core.record.answers import about_finding
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.subjects import NO_LABEL_MAP
from tests.support.data import alert, at
from tests.support.inferring import chatter, judged, on, outage, roles


@pytest.mark.parametrize(
    ("rules", "clause"),
    [
        ("A", "A fired"),
        ("AB", "A and B fired"),
        ("ABC", "A, B and C fired"),
        ("ABCDEFGH", "A, B, C, D, E, F and 2 more fired"),
    ],
)
def test_the_rules_of_a_suggestion_are_named_in_one_list(rules, clause):
    questions = [Question(rule, rule, {}, 0, 1, "") for rule in rules]
    (suggestion,) = suggest_incidents(questions, NO_LABEL_MAP)
    assert suggestion.fired == clause


def _unlogged_outages(**verdict):
    """Site fires in five outages that two rare rules saw. Only another outage is logged."""
    starts = [5000, 9000, 13000, 17000, 21000]
    return [
        outage(1000, 1060),
        *(on("nas", start + 2, start + 60, "Site") for start in starts),
        *(on("nas", start, start + 60, "Host", **verdict) for start in starts[:3]),
        *(on("nas", start, start + 60, "Disk", **verdict) for start in starts[3:]),
    ]


def test_a_rule_is_not_noisy_for_outages_that_are_still_being_asked_about():
    report = judged(*_unlogged_outages(), *chatter(rule="Load"))
    assert roles(report["Site"]) == ["question"] * 5
    assert report["Site"]["finding"]["kind"] == "too little evidence"
    assert report["Load"]["finding"]["kind"] == "noisy"
    asked = report[""]["questions"]
    assert [question["rule"] for question in asked["rules"]] == ["Load"]
    assert all("Site" in suggestion["rules"] for suggestion in asked["suggestions"])


def test_alerts_that_were_called_noise_excuse_no_other_rule():
    assert judged(*_unlogged_outages(verdict="noise"))["Site"]["finding"]["kind"] == "noisy"


@pytest.mark.parametrize(
    ("logged", "clause"),
    [
        ((4960, 4990), "check its times, since Down fired 40m after its start"),
        ((5090, 5120), "check its times, since Down fired 1h30m before its start"),
        ((5000, 5060), None),
        ((5300, 5360), None),
    ],
)
def test_an_incident_that_just_misses_an_unusual_alert_says_so(logged, clause):
    events = [outage(*logged), on("nas", 5000, 5060, "Down"), on("pi", 5010, 5060, "Other")]
    (timeline,) = judged(*events)[""]["timelines"]
    assert timeline["summary"].endswith(clause) if clause else "check" not in timeline["summary"]


@pytest.mark.parametrize(
    ("errors", "is_noted"), [((300,) * 4, True), ((200, 300, 400, 500), False)]
)
def test_a_log_in_another_time_zone_is_pointed_out(errors, is_noted):
    starts = [5000, 9000, 13000, 17000]
    alerts = [on("nas", start, start + 60, f"Rule{start}") for start in starts]
    log = [outage(start + off, start + off + 60) for start, off in zip(starts, errors, strict=True)]
    notes = " ".join(judged(*alerts, *log)[""]["notes"])
    assert ("4 incidents that nothing caught" in notes and "5h earlier" in notes) == is_noted


def test_a_rule_that_is_younger_than_the_store_does_not_vouch_for_itself():
    year_ago = on("pi", -365 * 1440, -365 * 1440 + 5, "Old")
    for config in ({}, {"rules": {"R": {"since": at(0)}}}):
        loaded = [] if config else [Rule(name="R", expr="x > 1")]
        report = judged(year_ago, outage(1000, 1060), *chatter(), rules=loaded, config=config)
        assert (report["R"]["finding"]["kind"], report["R"]["events"]["fp"]) == ("noisy", 40)


@pytest.mark.parametrize("name", ["Watchdog", "Certificate"])
def test_a_heartbeat_or_a_reminder_is_no_sign_of_an_outage(name):
    starts = [5000, 9000, 13000, 17000, 21000]
    standing = [on("nas", start - 30, start + 2000, name) for start in starts[:2]]
    alerts = [on("nas", start, start + 5) for start in starts]
    countdown = Rule(name="Certificate", expr="expiry_seconds - time() < 86400")
    report = judged(outage(1000, 1060), *standing, *alerts, rules=[countdown])
    assert report["R"]["events"]["fp"] == 5


def test_calling_a_rule_noisy_answers_none_of_its_other_questions():
    critical = {"instance": "pi:9100", "severity": "critical"}
    warnings = [each | {"labels": {"severity": "warning"}} for each in chatter()]
    events = [alert(500, 560, labels=critical), on("pve", 3000, 8000), *warnings]
    report = judged(*events, answers={"R": {about_finding("noisy"): True}})
    assert report["R"]["events"]["fp"] == 40
    asked = report[""]["questions"]
    assert len(asked["suggestions"]) == 1 and [q["finding"] for q in asked["rules"]] == ["stuck"]


def test_another_incidents_aftermath_casts_no_doubt_on_an_incidents_times():
    alerts = [on("nas", 3001, 3060, "Down"), on("nas", 3070, 3075, "Reboot")]
    _, later = judged(outage(3000, 3060), outage(3150, 3200), *alerts)[""]["timelines"]
    assert "check" not in later["summary"]

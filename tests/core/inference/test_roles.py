import random

import pytest

from alertscore.core.record.evidence import IncidentEvidence, NearMiss
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.inputs import ScoringInputs
from alertscore.core.times import DAY, MINUTE
from alertscore.service.config import Config
from alertscore.service.formats.events.reports import parse_report, reported
from alertscore.service.scores.report import ReportRequest, build_report
from alertscore.service.scores.scorer import Scorer
from tests.support.data import T0, alert, cells
from tests.support.inferring import DAY_, WEEKS, chatter, judged, on, outage, roles

OUTAGE = outage(1000, 1120)
KNOWN_HOST = on("nas", 1001, 1120, "Witness")


@pytest.mark.parametrize(
    ("fired", "role", "outcome"),
    [
        (on("nas", 1050, 1055), "detection", "hit"),
        (on("nas", 400, 1125), "early_warning", "hit"),
        (on("nas", 400, 900), "question", "unreviewed"),
        (on("nas", 400, 1600), "question", "unreviewed"),
        (on("pi", 1005, 1118), "blast_radius", "collateral"),
        (on("pi", 400, 1125), "question", "unreviewed"),
        (on("nas", 1115, 1130), "aftermath", "collateral"),
        (on("nas", 1145, 1150), "aftermath", "collateral"),
        (on("nas", 5000, 5000 + 3 * DAY_), "noise", "false"),
    ],
)
def test_a_rare_rules_alert(fired, role, outcome):
    (found,) = judged(OUTAGE, KNOWN_HOST, fired)["R"]["alerts"]
    assert (found["role"], found["outcome"], found["inferred"]) == (role, outcome, True)


def test_an_alert_that_sticks_after_its_incident_is_not_said_to_have_had_none():
    finding = judged(OUTAGE, on("nas", 1050, 1050 + 5 * DAY_))["R"]["finding"]
    assert finding["summary"] == "It fired for 5d on nas:9100, long after its incident was over."


@pytest.mark.parametrize(
    ("fired", "role"),
    [
        (on("nas", 1050, 1055), "noise"),
        (on("nas", 1010, 1125), "detection"),
        (on("nas", 1040, 1090), "detection"),
        (on("pi", 1040, 1090), "noise"),
        (on("pi", 1010, 1125), "blast_radius"),
        (on("nas", 400, 1125), "question"),  # no catch, but far beyond its habit
        (on("nas", 1125, 1130), "noise"),
    ],
)
def test_a_chatty_rule_must_fit_the_incident(fired, role):
    assert roles(judged(OUTAGE, fired, *chatter())["R"]) == [role] + ["noise"] * 40


def test_a_blip_after_a_detection_of_the_same_series_is_no_false_alarm():
    entry = judged(OUTAGE, on("nas", 1005, 1070), on("nas", 1092, 1094), *chatter())["R"]
    assert [each["outcome"] for each in entry["alerts"][:2]] == ["hit", "repeat"]


def test_a_long_firing_that_an_outage_interrupts_did_not_detect_it():
    entry = judged(OUTAGE, on("nas", 100, 1000), on("nas", 1010, 9000))["R"]
    assert entry["events"]["tp"] == 0


def test_an_alert_that_begins_after_a_short_outage_did_not_detect_it():
    entry = judged(outage(1000, 1010), on("nas", 1014, 1030))["R"]
    assert roles(entry) == ["aftermath"]


def test_a_warning_has_a_negative_detection_time_and_no_false_time():
    entry = judged(OUTAGE, on("nas", 400, 1120))["R"]
    assert (entry["detection_seconds"]["median"], entry["time"]["fp"]) == (-36_000, 0)


def test_a_routine_is_false_even_inside_an_incident_and_follows_the_users_clock():
    """New York's clocks go forward on the 8th."""
    nightly = [on("nas", d * DAY_ + 540 - 60 * (d >= 7), d * DAY_ + 600) for d in range(4, 10)]
    events = outage(5 * DAY_ + 540, 5 * DAY_ + 600), *nightly, on("nas", 0, 1, "Other")
    nightly += [on("nas", d * DAY_ + 480, d * DAY_ + 520) for d in range(10, 14)]
    entry = judged(*events, *nightly, config={"timezone": "America/New_York"})["R"]
    assert (set(roles(entry)), cells(entry), entry["finding"]["kind"]) == (
        {"routine"},
        (0, 10, 0),
        "routine",
    )
    assert "04:00 America/New_York on most days" in entry["finding"]["summary"]
    assert set(roles(judged(*events, *nightly)["R"])) != {"routine"}


def test_three_weeks_running_is_routine_and_two_are_not():
    weekly = [
        on("nas", 300 + week * 7 * DAY_ + 9 * week, 400 + week * 7 * DAY_) for week in range(3)
    ]
    assert roles(judged(OUTAGE, *weekly)["R"]) == ["routine"] * 3
    assert roles(judged(OUTAGE, *weekly[:2])["R"]) == ["question"] * 2


def test_a_countdown_is_left_out():
    countdown = Rule(name="R", expr="expiry - time() < 86400")
    entry = judged(OUTAGE, on("nas", 900, 9000), rules=[countdown])["R"]
    assert (entry["alerts"][0]["outcome"], entry["finding"]["kind"]) == ("left_out", "reminder")


def seen_by(*rules, host="nas"):
    misses = tuple(NearMiss(name, {"instance": host}, "it nearly fired") for name in rules)
    return IncidentEvidence(T0 + 1000 * MINUTE, T0 + 1120 * MINUTE, True, misses)


@pytest.mark.parametrize(
    ("others", "evidence", "status", "missed"),
    [
        ([], seen_by("R"), "missed", 1),
        ([KNOWN_HOST], seen_by("R"), "caught", 0),
        ([on("nas", 9000, 9010, "Witness")], seen_by("R", host="pi"), "gap", 0),
        ([], seen_by(), "gap", 0),
        ([], None, "uncaught", 0),
    ],
)
def test_who_answers_for_an_incident(others, evidence, status, missed):
    stored = {OUTAGE["id"]: evidence} if evidence else {}
    found = judged(OUTAGE, *others, rules=[Rule(name="R", expr="x > 1")], evidence=stored)
    assert found[""]["timelines"][0]["status"] == status
    assert found["R"]["events"]["fn"] == found["R"]["events"]["fn_assumed"] == missed


def test_a_log_that_is_older_than_the_alerts_lowers_no_coverage():
    coverage = judged(outage(-9000, -8900), OUTAGE, KNOWN_HOST)[""]["overall"]["coverage"]
    assert (coverage["matched"], coverage["incidents"]) == (1, 1)


BRIEF = on("nas", 1050, 1055)


@pytest.mark.parametrize(
    ("events", "word", "expected"),
    [
        ([OUTAGE, BRIEF | {"verdict": "real"}], {}, (1, 40, 0)),
        ([OUTAGE | {"rules": ["R"]}, BRIEF], {}, (1, 40, 0)),
        ([OUTAGE | {"rules": ["R"]}], {}, (0, 40, 1)),
        ([OUTAGE | {"rules": ["Other"]}, on("nas", 1001, 1120)], {}, (0, 40, 0)),
        ([OUTAGE, on("nas", 1001, 1120, verdict="noise")], {}, (0, 41, 0)),
        ([OUTAGE], {"config": {"rules": {"R": {"covers": 'host="nas"'}}}}, (0, 40, 1)),
        ([OUTAGE], {"config": {"scoring": {"unmatched": "unreviewed"}}}, (0, 0, 0)),
        ([OUTAGE, BRIEF], {"answers": {"R": {"incident i1000": True}}}, (1, 40, 0)),
        (
            [OUTAGE, on("nas", 1001, 1120)],
            {"answers": {"R": {"incident i1000": False}}},
            (0, 41, 0),
        ),
        ([OUTAGE], {"answers": {"R": {"finding noisy": False}}}, (0, 0, 0)),
        ([], {"answers": {"R": {"finding noisy": True}}}, (0, 40, 0)),
        ([], {}, (0, 0, 0)),
    ],
)
def test_the_users_word_wins(events, word, expected):
    assert cells(judged(*events, *chatter(), **word)["R"]) == expected


def test_a_lead_that_is_given_replaces_the_inferred_one():
    found = judged(OUTAGE, on("nas", 400, 1125), config={"rules": {"R": {"lead": "1h"}}})
    assert roles(found["R"]) == ["question"]


def test_overlapping_questions_are_one_suggestion_in_the_logs_own_terms():
    fired = on("pve", 5000, 5030, "A"), on("pi", 5020, 5040, "B"), on("nas", 9000, 9010, "A")
    later, earlier = judged(OUTAGE, KNOWN_HOST, *fired)[""]["questions"]["suggestions"]
    assert (earlier["labels"], later["rules"]) == ({"host": "pi, pve"}, ["A"])
    assert earlier["question"] == "pi, pve, Wednesday 11:20 to 12:00: A and B fired. Was this real?"


def random_outages(seed):
    chance = random.Random(seed)
    return [
        outage(n, n + chance.randint(10, 180)) for n in chance.sample(range(100, WEEKS - 300), 12)
    ]


@pytest.mark.parametrize(
    "alerts",
    [
        [on("nas", 0, None)],
        [on("nas", n, n + 5) for n in range(0, WEEKS, 60)],
        [on("nas", n, n + 50) for n in range(0, WEEKS, 60)],
        [on("nas", n, n + 5) for n in range(0, WEEKS, 15)],
        chatter(30, 30),
        chatter(200, 60),
        chatter(12, 90),
    ],
    ids=["always", "hourly", "hourly and long", "flapping", "random", "often", "seldom"],
)
def test_a_rule_cannot_game_it(alerts):
    entries = [judged(*random_outages(seed), *alerts)["R"] for seed in range(8)]
    assert {entry["finding"]["kind"] for entry in entries} <= {"stuck", "noisy", "routine"}
    assert sum(entry["events"]["tp"] for entry in entries) <= 0.05 * 8 * 12


def test_a_storm_larger_than_any_idle_one_is_no_coincidence():
    storm = [on(host, 1003, 1007) for host in ("a", "b", "c")]
    assert roles(judged(OUTAGE, *storm, *chatter())["R"])[:4] == ["blast_radius"] * 3 + ["noise"]


def test_a_suggestion_names_the_workload_and_not_its_pod():
    fired = alert(5000, 5030, labels={"pod": "api-7d9f8b6c5d-x2bqz", "instance": "10.0.0.5:8080"})
    assert judged(fired)[""]["questions"]["suggestions"][0]["labels"] == {"pod": "api"}


@pytest.mark.parametrize("end", [None, 1440])
@pytest.mark.parametrize(("host", "role"), [("nas", "detection"), ("pi", "question")])
def test_a_roughly_logged_outage_does_not_turn_its_long_alert_into_noise(end, host, role):
    entry = judged(outage(0, end), KNOWN_HOST, on(host, 480, 600), *chatter(host=host))["R"]
    assert roles(entry) == [role] + ["noise"] * 40


@pytest.mark.parametrize("host", ["all", "ALL", "everything", "*", "-", "n/a"])
def test_an_outage_of_all_hosts_names_no_subject(host):
    entry = judged(outage(1000, 1120, host), outage(9000, 9100), on("nas", 1002, 1120))["R"]
    assert roles(entry) == ["detection"] and cells(entry) == (1, 0, 0)


def test_the_time_before_any_alert_is_not_counted_as_quiet():
    starts = range(WEEKS - 7 * DAY_, WEEKS, 1500)
    events = [on("nas", start, start + 5, verdict="noise") for start in starts]
    reports = [reported(parse_report(each, ""), "test") for each in events]
    now = T0 + WEEKS * MINUTE
    scorer = Scorer(Config().inferring(True), ScoringInputs.of(reports), now)
    (result,) = build_report(ReportRequest(30 * DAY), scorer).rules
    assert result.score.figures.false_alarms_per_week.value == result.score.events.fp == 7


@pytest.mark.parametrize(
    ("fired", "ended"), [(on("nas", 11_000, None), 11_440), (on("nas", 10_300, 10_331), 14_000)]
)
def test_a_long_alert_is_no_catch_if_it_sticks_or_the_incident_lasts_days(fired, ended):
    before = [on("nas", start, start + 5) for start in range(500, 9000, 433)]
    entry = judged(outage(10_000, ended), fired, *before)["R"]
    assert cells(entry)[0] == 0

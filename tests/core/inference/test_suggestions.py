import pytest

from alertscore.core.inference.questions import Question, suggest_incidents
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
    (suggestion,) = suggest_incidents(questions, frozenset())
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

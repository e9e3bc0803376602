import pytest

from alertscore.core.rules.rule import Rule
from alertscore.core.times import MINUTE
from tests.support.data import alert, cells, incident
from tests.support.inferring import chatter, judged, on, outage

STARTS = (1000, 5000, 9100)
OUTAGES = [outage(start, start + 60) for start in STARTS]


def during(rule, delay=0, end=60, **labels):
    labels = {"instance": "nas:9100", **labels}
    return [alert(start + delay, start + end, rule, labels=labels) for start in STARTS]


def kinds(*events, **options):
    found = judged(*OUTAGES, *events, **options)
    return [found[name]["finding"]["kind"] for name in "AB"]


def test_the_later_of_two_that_say_the_same_is_the_duplicate():
    assert kinds(*during("A"), *during("B", 3)) == ["healthy", "duplicate"]
    assert sorted(kinds(*during("A"), *during("B"))) == ["duplicate", "healthy"]
    rejected = {"B": {"finding duplicate": False}}
    assert kinds(*during("A"), *during("B", 3), answers=rejected) == ["healthy", "healthy"]


@pytest.mark.parametrize(
    "events",
    [
        during("A", severity="warning") + during("B", 9, severity="critical"),
        during("A") + during("B", 60, 70),
        during("A") + during("B", 3, instance="pi:9100"),
        during("A") + during("B", 3) + chatter(rule="A"),
    ],
    ids=["an escalation", "what follows", "another subject", "the better rule"],
)
def test_what_is_no_duplicate(events):
    assert kinds(*events)[1] == "healthy"


def test_a_slow_warning_beside_a_quick_critical_is_no_duplicate():
    events = during("A", severity="critical") + during("B", 9, severity="warning")
    assert (
        kinds(*events, rules=[Rule(name="A", expr="x > 9"), Rule(name="B", expr="x > 5")])[1]
        == "healthy"
    )


def test_flapping_and_quiet():
    flaps = [on("nas", 1000 + 10 * n, 1005 + 10 * n, "A") for n in range(4)]
    assert kinds(*flaps, rules=[Rule(name="B", expr="x")]) == ["flapping", "quiet"]


@pytest.mark.parametrize(
    ("rule", "named", "unnamed"),
    [
        (Rule(name="R", expr="x > 1", hold=MINUTE), ["Raise its threshold", "lengthen"], []),
        (Rule(name="R", expr="x < 1"), ["Lower its threshold", "add a `for`"], ["lengthen"]),
        (Rule(name="R", expr="x == 0"), ["Add a `for`"], ["threshold"]),
    ],
)
def test_a_next_step_fits_the_rule(rule, named, unnamed):
    step = judged(*OUTAGES, *chatter(), rules=[rule])["R"]["finding"]["next_step"]
    assert all(part in step for part in named) and not any(part in step for part in unnamed)


def test_as_many_wrong_as_right_is_not_healthy_without_inference_either():
    events = [incident(n, n + 5) for n in range(100, 8100, 200)]
    events += [alert(n, n + 5) for n in (*range(100, 4100, 200), *range(9000, 13000, 200))]
    entry = judged(*events, config={"scoring": {"infer": "off"}})["R"]
    assert (cells(entry), entry["finding"]["kind"]) == ((20, 20, 20), "noisy")

"""A rule is rare or chatty by the weeks around each alert, however long the record is."""

import pytest

from tests.support.data import cells
from tests.support.inferring import DAY_, WEEKS, chatter, judged, on, outage, roles

YEAR = 365 * DAY_
BLIP_IN_OUTAGE = [outage(1000, 1060), on("nas", 1030, 1031)]


@pytest.mark.parametrize(("first", "last"), [(0, WEEKS), (-YEAR, WEEKS), (0, YEAR)])
def test_quiet_months_do_not_excuse_a_noisy_one(first, last):
    entry = judged(*BLIP_IN_OUTAGE, *chatter(), history=(first, last))["R"]
    assert cells(entry) == (0, 41, 0)
    assert entry["finding"]["kind"] == "noisy"


def test_a_rule_that_was_fixed_months_ago_is_trusted_again():
    later = 100 * DAY_
    events = [outage(later, later + 120), on("nas", later + 50, later + 55)]
    unlogged = on("nas", later + 9000, later + 9005)
    entry = judged(*chatter(), *events, unlogged, history=(0, later + WEEKS))["R"]
    assert roles(entry)[-2:] == ["detection", "question"]
    assert (
        "only 1 occasion outside incidents in the 42 days around" in entry["alerts"][-1]["reason"]
    )


def test_a_rule_that_fires_on_and_off_for_months_is_never_rare():
    standing = on("pi", 0, YEAR // 2)
    blips = [on("nas", start, start + 5) for start in range(500, YEAR // 2, 2900)]
    entry = judged(outage(-500, -400), standing, *blips, history=(-1000, YEAR))["R"]
    assert "question" not in roles(entry)


def test_a_hosts_old_noise_does_not_count_against_it_once_another_is_noisy():
    later = 100 * DAY_
    on_pi = [on("pi", later + start, later + start + 30) for start in range(0, WEEKS, 830)]
    events = [outage(later + 9000, later + 9120), on("nas", later + 9040, later + 9070)]
    entry = judged(*chatter(length=30), *on_pi, *events, history=(0, later + WEEKS))["R"]
    assert entry["events"]["tp"] == 1

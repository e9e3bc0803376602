import pytest

from alertscore.core.record.monitors import Outage, StatusChange, apply

LIMIT = 1000


def down(at, was_up=None):
    return StatusChange(True, at, was_up)


def up(at, since=None):
    return StatusChange(False, at, down_since=since)


@pytest.mark.parametrize(
    ("change", "last", "recoveries", "expected"),
    [
        (down(10), None, [], [Outage(10)]),
        (up(20), Outage(10), [], [Outage(10, 20)]),
        (up(20), None, [], []),
        (up(20, since=10), None, [], [Outage(10, 20)]),
        (down(10), None, [5, 30, 20], [Outage(10, 20)]),
        (down(15), Outage(10), [], []),
        (down(15), Outage(10, 20), [], []),
        (down(5000, was_up=False), Outage(10), [], []),
        (down(50, was_up=True), Outage(10), [], [Outage(10, 50, True), Outage(50)]),
        (down(5000), Outage(10), [], [Outage(10, 1010, True), Outage(5000)]),
        (up(30), Outage(10, 50, True), [], [Outage(10, 30)]),
    ],
    ids=[
        "down opens",
        "up closes",
        "up alone says nothing",
        "up that knows since when",
        "up overtook down",
        "a repeat",
        "a late repeat",
        "a reminder",
        "news while open",
        "past the limit",
        "a late up replaces a guess",
    ],
)
def test_a_change_of_status(change, last, recoveries, expected):
    assert apply(change, last, recoveries, LIMIT) == expected

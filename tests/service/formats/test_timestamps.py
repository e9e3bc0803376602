"""Times as people and programs write them."""

import re
from zoneinfo import ZoneInfo

import pytest

from alertscore.core.errors import InputError
from alertscore.core.times import HOUR, format_time
from alertscore.service.formats.timestamps import TimeReader
from tests.support.data import T0


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2026-03-25 14:30",
            "2026-03-25T15:30:00+01:00",
            "2026-03-25 14:30:00.000000001 UTC",
            "2026/03/25 14:30",
        ),
        *(
            "25/03/2026 14:30",
            "3/25/2026 2:30 PM",
            "25.03.2026 14:30",
            "25.03.26 14:30",
            "25-Mar-2026 14:30",
        ),
        *(
            "March 25, 2026 2:30pm",
            "Wed, 25 Mar 2026 14:30:00 GMT",
            "Wed Mar 25 2026 16:30:00 GMT+0200 (EET)",
        ),
        *(
            "2026-03-25 15:30:00 +0100 CET",
            "20260325143000",
            "202603251430",
            "2026-03-25 16:30 UTC +2",
            "1774449000",
            "1774449000000",
            "1774449000,0",
        ),
    ],
)
def test_date_spellings(text):
    assert format_time(TimeReader().read(text)) == "2026-03-25T14:30:00Z"


@pytest.mark.parametrize("zone", ["Z", ".000Z", " UTC", " gmt", "+00:00", "+0000", "+00"])
def test_a_bare_end_is_in_the_zone_that_its_start_states(cli, zone):
    start = f"2026-03-10 10:30:00{zone}"
    flags = {"start": start, "end": "11:00", "timezone": "Europe/Vienna", "format": "json"}
    assert '"2026-03-10T11:00:00Z"' in cli("incident", "add", "Disk", **flags).out


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25 ~14:30",
        "~ 2026-03-25 14:30",
        "25.3.2026 ca. 14:30",
        "25 Mar 2026 about 2:30 p.m.",
    ],
)
def test_a_time_may_be_marked_as_rough(text):
    assert format_time(TimeReader().read(text)) == "2026-03-25T14:30:00Z"


@pytest.mark.parametrize(
    "text", ["1~2h ago", "2 ~ 3 hours ago", "2026-03-09 14:30-15:00", "9 Mar 2026 10:00 - 11:00"]
)
def test_a_range_is_not_read_as_one_time(text):
    with pytest.raises(InputError):
        TimeReader(now=T0).read(text)


@pytest.mark.parametrize(
    "text", ["2026-03-25 09:30-05:00", "2026-03-25T04:30-10:00", "2026-03-25 06:30 -08:00"]
)
def test_an_offset_that_can_be_no_range_is_read(text):
    assert format_time(TimeReader().read(text)) == "2026-03-25T14:30:00Z"


@pytest.mark.parametrize("end", ["~11:00", "11.00", "11 a.m."])
def test_any_spelling_of_a_bare_end_takes_its_starts_zone(cli, end):
    flags = {"start": "2026-03-10T10:30Z", "end": end, "timezone": "Europe/Vienna"}
    assert "2026-03-10 11:00:00" in cli("incident", "add", "Disk", **flags).out


@pytest.mark.parametrize(
    "text", ["about 2h ago", "around 3pm", "yesterday ~3pm", "about 9 Mar 2026 10:00"]
)
def test_a_mark_of_being_rough_changes_no_time(text):
    exact = re.sub("about |around |~", "", text)
    assert TimeReader(now=T0).read(text) == TimeReader(now=T0).read(exact)


@pytest.mark.parametrize("end", ["last Friday 18:00", "Feb 15 10:00", "yesterday 18:00", "2h ago"])
def test_a_ranges_end_that_names_its_day_does_not_depend_on_the_start(end):
    reader = TimeReader(ZoneInfo("Europe/Vienna"), now=T0)
    start = "2025-06-01T00:00:00Z"
    assert reader.read_end(end, start, reader.read(start)) == reader.read(end)


def test_an_end_that_is_a_length_is_told_how_to_be_one():
    with pytest.raises(InputError, match=r"for a length, write \+45m"):
        TimeReader(now=T0).read("45 min", after=T0)


def test_grafanas_month_is_not_read_as_a_minute():
    with pytest.raises(InputError, match="no unit for months; write 30d"):
        TimeReader(now=T0).read("now-1M")


def test_times_relative_to_now_and_in_a_zone():
    reader = TimeReader(ZoneInfo("Europe/Vienna"), "mdy", T0)
    texts = ("now", "2h ago", "90 minutes ago", "now-1h30m", "in 1h", "03/01/2026 01:00")
    assert [(reader.read(text) - T0) / HOUR for text in texts] == [0, -2, -1.5, -1.5, 1, 0]
    for text in ("2026-10-25 02:30", "2026-03-29 02:30"):
        with pytest.raises(InputError, match="change of clocks"):
            reader.read(text)

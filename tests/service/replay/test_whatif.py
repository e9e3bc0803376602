"""What-if, which needs only the stored alerts."""

import re

import pytest

from tests.support.data import (
    alert,
    at,
    cells,
    incident,
    spans,
)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"extra_for": "5m"}, [(105, 130), (505, 520)]),
        ({"exclude": 'instance=~"pi.*"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"exclude": 'instance="pi"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"exclude": 'instance!="nas"'}, [(100, 130), (300, 302), (306, 308)]),
        ({"extra_keep_firing_for": "4m"}, [(100, 134), (300, 312), (500, 524)]),
        (
            {"extra_keep_firing_for": "2m", "current_for": "2m"},
            [(100, 132), (300, 310), (500, 522)],
        ),
    ],
)
def test_what_if_needs_only_stored_alerts(cli, write, flags, expected):
    nas, pi = ({"instance": name} for name in ("nas", "pi:9100"))
    alerts = [
        *(alert(*span, labels=nas) for span in ((100, 130), (300, 302), (306, 308))),
        alert(500, 520, labels=pi),
    ]
    cli("import", write("e.json", [incident(100, 130), *alerts]))
    entry = cli("what-if", rule="R", at=at(1440), format="json", **flags).json["rules"][0]
    assert spans(entry) == [(at(start), at(end)) for start, end in expected]
    assert (cells(entry["baseline"]), cells(entry)) == ((1, 3, 0), (1, len(expected) - 1, 0))
    table = cli("what-if", rule="R", at=at(1440), **flags).out
    assert re.search(rf"R \(old\) +4 .*\nR \(new\) +{len(expected)} ", table)
    assert "removed)" not in table


def test_what_if_says_that_it_drops_possible_outages_or_excludes_nothing(cli, write):
    cli("import", write("e.json", [incident(100, 130), alert(500, 520, labels={"instance": "pi"})]))
    flags = {"rule": "R", "at": at(1440), "infer": True}
    assert "no longer raises 1 alert that may" in cli("what-if", extra_for="1h", **flags).out
    said = cli("what-if", exclude='host="pi"', **flags).out
    assert '{host="pi"} matches none of' in said and "no longer raises" not in said

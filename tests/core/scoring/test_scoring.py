import json
from hashlib import blake2b
from statistics import median
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

import alertscore
from alertscore.core.arrays import ints
from alertscore.core.firing.expectations import Expectations
from alertscore.core.firing.grid import Grid, Series
from alertscore.core.firing.states import Presence, fire, to_alerts
from alertscore.core.labels import comparable
from alertscore.core.promql.selector import Selector
from alertscore.core.record.events import Alert, Incident, Maintenance, identity
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window, score
from alertscore.core.scoring.figures import poisson, wilson
from alertscore.core.scoring.join import LabelSets
from alertscore.core.scoring.matching import AlertOutcome, judge
from alertscore.core.scoring.reasons import Listing
from alertscore.core.scoring.settings import Settings
from alertscore.core.scoring.tables import AlertTable, Record
from alertscore.core.times import DAY, MINUTE
from alertscore.service.scores.score_json import listing_json
from tests.support.data import DATA, T0, alert, at, by_rule, cells, event, incident
from tests.support.naive import recount


def minutes(most, least=0):
    return st.integers(least, most).map(lambda n: n * MINUTE)


LABELS = st.fixed_dictionaries(
    {},
    optional={
        "instance": st.sampled_from(["a", "a:9100", "b"]),
        "kind": st.sampled_from(["disk", "dns"]),
        "job": st.sampled_from(["x", "y"]),
    },
)


@st.composite
def spanning(draw, kind, **fields):
    start, length = T0 + draw(minutes(100)), draw(st.none() | minutes(25))
    others = {name: draw(strategy) for name, strategy in fields.items()}
    return kind(
        start=start, end=None if length is None else start + length, labels=draw(LABELS), **others
    )


ALERTS = st.lists(
    spanning(
        Alert,
        rule=st.just("R"),
        verdict=st.sampled_from([None, None, "real", "real", "noise", "ignore"]),
    ),
    max_size=14,
    unique_by=lambda a: (a.start, str(sorted(a.labels.items()))),
)
INCIDENTS = st.lists(
    spanning(Incident, rules=st.sampled_from([(), (), ("R",), ("Other",)])), max_size=7
)
SETTINGS = st.builds(
    Settings,
    lead=minutes(8),
    grace=minutes(8),
    settle=minutes(20),
    open_incident_limit=minutes(30),
    unmatched=st.sampled_from(["auto", "false_alarm", "unreviewed"]),
    covers=st.sampled_from([None, Selector.parse('{kind="disk"}'), Selector.parse('kind!~"d.s"')]),
    since=st.none() | minutes(40).map(T0.__add__),
)


@settings(max_examples=300)
@given(
    ALERTS,
    INCIDENTS,
    st.lists(spanning(Maintenance), max_size=2),
    SETTINGS,
    minutes(130, 40),
    minutes(130, 1),
)
def test_a_naive_recount_agrees(alerts, incidents, maintenance, chosen, now, length):
    judgement = judge(AlertTable.of("R", alerts), Record(incidents, maintenance), chosen, T0 + now)
    window = Window.ending(T0 + now, length)
    result = score(judgement, window)
    expected = recount("R", alerts, incidents, maintenance, chosen, T0 + now, length)
    assert (result.events.tp, result.events.fp, result.events.fn) == expected["events"]
    assert asdict(result.time) == expected["time"]
    outcomes = [AlertOutcome(o).name.lower() for o in judgement.alert_outcome]
    assert [o for o in outcomes if o != "left_out"] == expected["outcomes"]
    for name in ("detection", "reset"):
        delay, values = getattr(result, name), expected[name]
        assert (delay and (delay.median, delay.worst)) == (
            (median(values), max(values)) if values else None
        )
    details = listing_json(Listing(judgement, window))
    listed = [item["outcome"] for item in details["alerts"] + details["incidents"]]
    assert tuple(map(listed.count, ("caught", "false", "missed"))) == expected["events"]


@pytest.mark.parametrize("name", sorted(p.name for p in DATA.glob("cases/*.json")))
def test_the_worked_cases_through_import_and_report(name, cli, write):
    case = json.loads((DATA / f"cases/{name}").read_text())
    config = write("config.yml", case["config"])
    cli("import", write("events.json", case["events"]), config=config)
    found = by_rule(
        cli("report", at=case["at"], window=case["window"], config=config, format="json").json
    )
    assert found.keys() == case["expected"].keys()
    for rule, expected in case["expected"].items():
        assert (cells(found[rule]), found[rule]["time"]) == (cells(expected), expected["time"])


def report(*events, **config):
    return alertscore.score(events, at=at(1440), window="1d", config=config)


def test_undefined_is_not_zero():
    quiet = by_rule(report(incident(-9000, -8990), rules={"Quiet": {}}))["Quiet"]["events"]
    assert (quiet["precision"], quiet["recall"], quiet["f1"], quiet["recall_interval"]) == (
        None,
    ) * 4


def test_verdicts_alone_give_precision_but_no_recall():
    result = report(
        alert(10, 20, verdict="real"), alert(100, 110, verdict="noise"), alert(200, 210)
    )
    events = result["rules"][0]["events"]
    assert (events["precision"], events["recall"], events["f1"], events["tp_implied"]) == (
        0.5,
        None,
        None,
        1,
    )
    assert result["overall"]["micro"]["recall"] is None
    assert result["rules"][0]["detection_seconds"]["median"] is None


def test_macro_micro_and_coverage():
    result = report(
        *(incident(n, n + 10, rules=["A"]) for n in (100, 200, 300)),
        incident(500, 510, rules=["B"]),
        incident(1430, 1435, rules=["B"]),  # not settled yet
        *(alert(n, n + 5, "A") for n in (100, 700, 800, 900)),
        *(alert(n, n + 5, "B") for n in (200, 500)),
        alert(300, 310, "Watchdog"),
        incident(1400, 1401, rules=["Watchdog"]),
        alert(1400, 1401, "B"),  # nor is this, though matched
    )
    overall = result["overall"]
    assert [entry["rule"] for entry in result["rules"]] == ["A", "B"]
    assert overall["macro"]["precision"] == pytest.approx((1 / 4 + 1) / 2)
    assert (cells(overall["micro"]), overall["micro"]["precision"]) == ((2, 3, 2), 0.4)
    assert (overall["coverage"]["matched"], overall["coverage"]["incidents"]) == (3, 4)


def test_intervals():
    assert wilson(3, 3) == (pytest.approx(0.4385, abs=1e-4), 1)
    assert wilson(30, 40) == pytest.approx((0.5981, 0.8581), abs=1e-4)
    assert poisson(10) == pytest.approx((4.795, 18.39), abs=0.02)


@pytest.mark.parametrize(
    ("apart", "interval"), [(500, (12.2, 30.9)), (10, (0.3, 111.3))], ids=["spread", "a burst"]
)
def test_a_burst_of_false_alarms_is_as_uncertain_as_one(cli, write, apart, interval):
    alarms = [
        alert(start, start + 5, verdict="noise") for start in range(100, 100 + 20 * apart, apart)
    ]
    cli("import", write("e.json", alarms))
    (entry,) = cli("report", window="7d", at=at(7 * 1440), format="json").json["rules"]
    assert entry["false_alarms_per_week"] == 20
    assert entry["false_alarms_per_week_interval"] == pytest.approx(interval, abs=0.3)


@pytest.mark.parametrize(
    ("events", "of_alert", "of_incident"),
    [
        (
            [alert(60, 500)],
            "started 5h before",
            "was already firing 5h before the incident; raise `lead`",
        ),
        ([alert(410, 420)], "started 20m after", "fired 20m after the incident ended"),
        ([alert(365, 370, verdict="noise")], "labelled noise", "is labelled noise"),
        (
            [alert(365, 370, labels={"instance": "pi"})],
            'is about {instance="nas"}',
            "no alert of this rule",
        ),
        ([alert(355, 370)], "5m before it began", "5m before it began"),
        ([alert(365), event("maintenance", 300, 400)], "during maintenance", "during maintenance"),
    ],
)
def test_every_outcome_says_why(events, of_alert, of_incident):
    entry = report(incident(360, 390, labels={"instance": "nas"}), *events)["rules"][0]
    assert of_alert in entry["alerts"][0]["reason"]
    assert of_incident in entry["incidents"][0]["reason"]


def test_maintenance_can_name_a_rule():
    result = report(
        event("maintenance", 0, 100, labels={"alertname": "A"}), alert(5, 9, "A"), alert(5, 9, "B")
    )
    assert {n: e["alerts"][0]["outcome"] for n, e in by_rule(result).items()} == {
        "A": "left_out",
        "B": "unreviewed",
    }


@pytest.mark.parametrize(
    ("given_", "compared"),
    [
        ("nas:9100", "nas"),
        ("[fe80::1]:9100", "fe80::1"),
        ("fe80::1", "fe80::1"),
        ("10.0.0.1:80", "10.0.0.1"),
    ],
)
def test_a_port_is_dropped_but_not_the_end_of_an_address(given_, compared):
    assert comparable({"instance": given_}) == {"instance": compared}


def test_four_billion_matching_pairs_are_never_listed():
    count = 200_000
    one = AlertTable.of("R", [Alert(rule="R", start=T0)])
    start = T0 + np.arange(count)
    alerts = AlertTable.build("R", one.label_sets, np.zeros(count, dtype=int), start, start + 1)
    record = Record(Incident(start=T0 + n, end=T0 + count) for n in range(20_000))
    result = score(
        judge(alerts, record, Settings(), T0 + 999 * MINUTE), Window(0, T0 + 999 * MINUTE)
    )
    assert (result.events.tp, result.outcomes[AlertOutcome.REPEAT]) == (20_000, count - 1)


@pytest.mark.parametrize("targets", [("a", "a", "a"), (None, "a", "b"), ("b", "c", "a")])
def test_chains_and_circles_of_merges_are_one_incident(targets):
    parts = [
        incident(n * 100, n * 100 + 9, id="abc"[n - 1], merged_into=t)
        for n, t in enumerate(targets, 1)
    ]
    (merged,) = report(*parts, rules={"R": {}})["rules"][0]["incidents"]
    assert (merged["start"], merged["end"]) == (at(100), at(309))


def test_an_events_identity_never_changes():
    text = '["alert","R",5,{"a":"ü\\n\\"","b":"1"}]'
    assert (
        identity("alert", "R", {"b": "1", "a": 'ü\n"'}, 5)
        == blake2b(text.encode(), digest_size=8).hexdigest()
    )


@settings(max_examples=300)
@given(
    st.lists(st.sets(st.integers(0, 99), max_size=60).map(sorted), max_size=3),
    minutes(3),
    INCIDENTS,
    st.lists(spanning(Maintenance), max_size=1),
    SETTINGS,
)
def test_a_naive_recount_agrees_on_replayed_alerts(present, hold, incidents, maintenance, chosen):
    window = Window(T0, T0 + 99 * MINUTE, closed=True)
    grid = Grid.within(window.start, window.end, MINUTE)
    presence = Presence(Rule(name="R", expr=""), grid)
    presence.add(
        Series({"instance": host}, grid.first + ints(ticks), np.zeros(len(ticks)))
        for host, ticks in zip(("a", "a:9100", "b"), present, strict=False)
    )
    firing = fire(presence.stretches(), grid, hold, 0)
    table = to_alerts("R", LabelSets(presence.labels, "R"), firing, grid)
    judgement = Expectations(Record(incidents, maintenance), chosen).judge(table, window)
    alerts = [
        Alert(rule="R", labels=a.labels, start=a.start, end=a.end)
        for a in Listing(judgement, window).alerts()
    ]
    expected = recount(
        "R", alerts, incidents, maintenance, judgement.settings, window.end, DAY, replayed=True
    )
    result = score(judgement, window)
    assert (result.events.tp, result.events.fp, result.events.fn) == expected["events"]
    assert asdict(result.time) == expected["time"]


@settings(max_examples=150)
@given(ALERTS, INCIDENTS, st.lists(spanning(Maintenance), max_size=2), SETTINGS)
def test_listing_the_pairs_gives_what_the_classes_give(alerts, incidents, maintenance, chosen):
    def result():
        record = Record(incidents, maintenance)
        judgement = judge(AlertTable.of("R", alerts), record, chosen, T0 + 130 * MINUTE)
        return score(judgement, Window(0, judgement.at)), judgement.alert_outcome.tolist()

    with mock.patch("alertscore.core.scoring.join._MANY_SHAPES", 0):
        by_pairs = result()
    assert by_pairs == result()

"""The simulation, against the real Alertmanager and its own tool."""

import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from operator import itemgetter
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from alertscore.core.alertmanager.mutes import muted_spans
from alertscore.core.alertmanager.simulation import Simulation
from alertscore.core.drills.receivers import recipients_of
from alertscore.core.firing.states import combine
from alertscore.core.promql.relabeling import Relabeling
from alertscore.core.record.events import Alert
from alertscore.core.rules.routing import Paging
from alertscore.core.scoring.tables import AlertTable
from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, format_time
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.routing.routing_files import read_routing
from alertscore.service.formats.text import Document
from alertscore.service.sources.routing import read_paging
from tests.support import servers
from tests.support.data import T0


def routing(config):
    return read_routing(Document("am.yml", json.dumps(config)))


def hook(name, url="http://127.0.0.1:1", **more):
    return {"name": name, "webhook_configs": [{"url": f"{url}/{name}", **more}]}


def simulated(paging, firings, zero=T0, unit=SECOND, until=60):
    """Each message as (receiver, time, its alerts' names, the resolved ones in lower case)."""
    tables = [
        AlertTable.of(
            n,
            [
                Alert(
                    rule=n, labels=labels, start=zero + round(a * unit), end=zero + round(b * unit)
                )
            ],
        )
        for n, labels, a, b in firings
    ]
    names = sorted({firing[0] for firing in firings})
    tables = [combine(n, [t for t in tables if t.rule == n]) for n in names]
    run, of_row = (
        Simulation(paging, tables, zero + until * unit),
        [t.rule for t in tables for _ in t.start],
    )
    found = []
    for number, at in enumerate(run.time.tolist()):
        own = run.message == number
        alerts = (
            of_row[r] if f else of_row[r].lower()
            for r, f in zip(run.row[own], run.is_firing[own], strict=True)
        )
        found.append(
            (
                run.receivers[run.receiver[number]],
                (at - zero) / unit,
                "".join(sorted(alerts, key=str.lower)),
            )
        )
    return sorted(found)


# Each story has its own labels and route, so that one Alertmanager runs them side by side.
STORIES = {
    "grouped": ({}, [("A", {}, 0, 10), ("B", {}, 1.6, 4), ("C", {}, 5.6, 6.4)]),
    "quiet": ({}, [("A", {}, 0, 10), ("B", {}, 1.6, 4), ("C", {}, 5.6, 6.4)]),
    "brief": (
        {"group_by": ["host"]},
        [
            ("A", {"host": "x"}, 0, 0.4),
            ("B", {"host": "y"}, 0, 4),
            ("C", {"host": "y"}, 0.2, 0.5),
            ("A", {"host": "z"}, 3, 5),
        ],
    ),
    "inhibited": (
        {"group_by": ["..."]},
        [("A", {"severity": "low"}, 0, 10), ("B", {"severity": "high"}, 0.3, 4.1)],
    ),
    "silenced": ({"group_by": ["alertname"]}, [("A", {}, 0, 8), ("B", {"hushed": "yes"}, 0, 8)]),
    # The version decides whether these are one group or two.
    "ungrouped": (
        {"group_by": ["alertname"], "routes": [{"group_by": []}]},
        [("A", {}, 0, 4), ("B", {}, 0.3, 4)],
    ),
    "muted": ({"mute_time_intervals": ["always"]}, [("A", {}, 0, 4)]),
    "flapping": ({}, [("A", {}, 0, 1.6), ("A", {}, 2.4, 4), ("A", {}, 6, 8)]),
}


def played(folder):
    """The messages of a real Alertmanager and of the simulation; None if the machine stalled."""
    received, lateness = [], 0

    def sink(path, params, _):
        alerts = json.loads(params["body"])["alerts"]
        names = (
            a["labels"]["alertname"]
            if a["status"] == "firing"
            else a["labels"]["alertname"].lower()
            for a in alerts
        )
        received.append((path[1:], time.time(), "".join(sorted(names, key=str.lower))))
        return 200, {}

    firings = [
        (n, {**labels, "story": story}, a, b)
        for story, (_, own) in STORIES.items()
        for n, labels, a, b in own
    ]
    unit = 1.5  # seconds; every change is at least 0.4 of it away from a flush
    with servers.mock_server(sink) as (url, _):
        timers = {"group_wait": "1500ms", "group_interval": "3s", "repeat_interval": "4500ms"}
        routes = [
            {"receiver": s, "matchers": [f"story={s}"], **more} for s, (more, _) in STORIES.items()
        ]
        config = {
            "route": {"receiver": "nobody", **timers, "routes": routes},
            "receivers": [
                {"name": "nobody"},
                *(hook(s, url, send_resolved=s != "quiet") for s in STORIES),
            ],
            "inhibit_rules": [
                {
                    "source_matchers": ["severity=high"],
                    "target_match": {"severity": "low"},
                    "equal": ["story", "rack"],
                }
            ],
            "time_intervals": [{"name": "always", "time_intervals": [{"years": ["2000:2199"]}]}],
        }
        with servers.alertmanager(folder, config=config) as server:
            zero = round(time.time() * 1000) + 300

            def moment(n):
                return format_time(zero + round(n * unit * 1000))

            hush = {
                "matchers": [{"name": "hushed", "value": "yes", "isRegex": False}],
                "createdBy": "t",
                "comment": "t",
            }
            assert server.post(
                "/api/v2/silences", hush | {"startsAt": moment(0), "endsAt": moment(4)}
            ).is_success
            for when, number in sorted(
                (f[side], n) for n, f in enumerate(firings) for side in (2, 3)
            ):
                name, labels, start, end = firings[number]
                time.sleep(max(0, zero / 1000 + when * unit - time.time()))
                alert = {
                    "labels": {**labels, "alertname": name},
                    "startsAt": moment(start),
                    "endsAt": moment(end if when == end else 999),
                }
                assert server.post("/api/v2/alerts", [alert]).is_success
                lateness = max(lateness, (time.time() - zero / 1000) / unit - when)
            both = {"url": server.url, "file": str(folder / "alertmanager.yml")}
            paging = read_paging(parse_config({"alertmanager": both}), Paging())
            expected = simulated(paging, firings, zero, round(unit * 1000))
            # Without the file, only `group_by: []` is lost.
            from_api = read_paging(parse_config({"alertmanager": server.url}), Paging())
            inheriting = replace(paging, ignores_empty_group_by=True)
            assert simulated(from_api, firings, zero) == simulated(inheriting, firings, zero)
            time.sleep(max(0, zero / 1000 + (max(m[1] for m in expected) + 1) * unit - time.time()))
    got = sorted((name, (at - zero / 1000) / unit, alerts) for name, at, alerts in received)
    return (got, expected) if lateness < 0.3 else None


def test_the_real_alertmanager_sends_the_same_messages(tmp_path):
    runs = (played(tmp_path / str(attempt)) for attempt in range(5))
    # Two groups that flush together do so in any order, so sort by content before time.
    got, expected = (sorted(each, key=itemgetter(0, 2, 1)) for each in next(filter(None, runs)))
    assert [(m[0], m[2]) for m in got] == [(m[0], m[2]) for m in expected]
    assert [m[1] for m in got] == pytest.approx([m[1] for m in expected], abs=0.5)
    assert {m[0] for m in got} == STORIES.keys() - {"muted"}


@pytest.mark.parametrize(
    ("sends_resolved", "messages"),
    [(True, {2: "A", 6: "AB", 10: "Ab", 14: "Ac", 22: "a"}), (False, {2: "A", 6: "AB", 18: "A"})],
)
def test_a_repeat_that_falls_on_a_flush_waits_for_the_next(sends_resolved, messages):
    timers = {"group_wait": "2s", "group_interval": "4s", "repeat_interval": "8s"}
    config = {
        "route": {"receiver": "r", **timers},
        "receivers": [hook("r", send_resolved=sends_resolved)],
    }
    found = simulated(
        Paging(routing=routing(config)), [("A", {}, 0, 19), ("B", {}, 3, 7), ("C", {}, 11, 12)]
    )
    assert {at: alerts for _, at, alerts in found} == messages


def test_routing_is_amtools_on_generated_trees(tmp_path):
    chance, values = random.Random(1), ["a", "b", "a,b", 'q"', "a.b", ""]
    texts = [
        '{}="a"',
        "{}=b",
        '{} != "a"',
        "{}=~a|b",
        '{}!~"a.*"',
        '{}="a,b"',
        r'{}="q\""',
        r'{}=~"a\.b"',
        '{}=""',
    ]

    def route(depth):
        terms = [
            chance.choice(texts).format(chance.choice("xyz")) for _ in range(chance.randint(0, 2))
        ]
        own = chance.choice(
            [
                {"matchers": terms},
                {"matchers": ["{" + ", ".join(terms) + "}"] * bool(terms)},
                {"match": {chance.choice("xyz"): "a"}},
                {"match_re": {chance.choice("xyz"): "a|b"}},
            ]
        )
        own |= {"receiver": f"r{chance.randrange(9)}"} if chance.random() < 0.8 else {}
        children = [route(depth - 1) for _ in range(chance.randint(0, 3) if depth else 0)]
        return own | {"continue": chance.random() < 0.4, "routes": children}

    trials = []
    for number in range(15):
        root = {"receiver": "r0", "routes": [route(2) for _ in range(3)]}
        config = {"route": root, "receivers": [{"name": f"r{n}"} for n in range(9)]}
        (path := tmp_path / f"{number}.yml").write_text(json.dumps(config))
        for _ in range(6):
            labels = {name: value for name in "xyz" if (value := chance.choice(values))} | {
                "w": "1"
            }
            trials.append((path, labels, [r.receiver for r in routing(config).root.match(labels)]))

    def amtool(trial):
        pairs = [f"{name}={json.dumps(value)}" for name, value in trial[1].items()]
        command = [
            servers.program("amtool"),
            "config",
            "routes",
            "test",
            f"--config.file={trial[0]}",
            *pairs,
        ]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return printed.splitlines()[-1].split(",")  # newer ones first warn of the old syntax

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(amtool, trials)) == [trial[2] for trial in trials]


@given(st.integers(0, 3 * 1440), st.sampled_from([T0 + 27 * DAY, T0 + 237 * DAY]))
def test_intervals_follow_the_wall_clock_when_it_changes(minute, since):
    night = {"times": [{"start_time": "01:30", "end_time": "02:30"}], "location": "Europe/Vienna"}
    last = {"days_of_month": ["-2:-1"], "months": ["March"], "weekdays": ["monday:friday"]}
    found = routing(
        {
            "route": {"receiver": "r", "routes": [{"active_time_intervals": ["t"]}]},
            "receivers": [{"name": "r"}],
            "mute_time_intervals": [{"name": "t", "time_intervals": [night, last]}],
        }
    )
    spans = muted_spans(found.root.routes[0], found, since, since + 4 * DAY)
    for at in (since + minute * MINUTE, since + DAY + minute % 180 * MINUTE - HOUR):
        local = datetime.fromtimestamp(at / 1000, ZoneInfo("Europe/Vienna"))
        is_active = "01:30" <= f"{local:%H:%M}" < "02:30" or format_time(at)[5:10] in (
            "03-30",
            "03-31",
        )
        assert spans.within(at, at + 1) == (not is_active)


def test_alerts_that_are_relabeled_alike_are_one_to_alertmanager():
    route = {"receiver": "r", "group_by": ["..."], "group_wait": "1s", "group_interval": "2s"}
    paging = Paging(
        routing=routing({"route": route, "receivers": [hook("r")]}),
        relabelings=(Relabeling(regex="pod", action="labeldrop"),),
    )
    firings = [("A", {"pod": "x"}, 0, 20), ("A", {"pod": "y"}, 4, 8), ("A", {"pod": "z"}, 14, 30)]
    assert simulated(paging, firings) == [("r", 1, "A"), ("r", 31, "a")]


def test_a_dropped_alert_is_not_sent_and_inhibits_nothing():
    config = {
        "route": {"receiver": "r", "group_wait": "1s", "group_interval": "2s"},
        "receivers": [hook("r")],
        "inhibit_rules": [
            {"source_matchers": ["severity!=low"], "target_matchers": ["severity=low"]}
        ],
    }
    dropping = Relabeling(source_labels=("alertname",), regex="B", action="drop")
    paging = Paging(routing=routing(config), relabelings=(dropping,))
    firings = [("A", {"severity": "low"}, 0, 10), ("B", {"severity": "high"}, 0, 20)]
    assert simulated(paging, firings) == [("r", 1, "A"), ("r", 11, "a")]
    dropped = AlertTable.of("B", [Alert(rule="B", labels={}, start=T0, end=T0 + HOUR)])
    assert recipients_of(paging, [dropped], []).cause == "dropped"


@pytest.mark.parametrize(
    ("group_by", "is_from_api", "is_old", "assumed"),
    [
        ([], False, None, "0.31 or later"),
        ([], False, False, None),
        (["job"], False, None, None),
        (None, True, False, "API omits"),
        (None, True, True, None),
        (["job"], True, False, None),
    ],
)
def test_an_assumption_is_named_where_it_matters(group_by, is_from_api, is_old, assumed):
    route = {"receiver": "r", "group_by": ["alertname"], "routes": [{"group_by": group_by}]}
    routes = replace(routing({"route": route, "receivers": [hook("r")]}), is_from_api=is_from_api)
    text = Paging(routing=routes, ignores_empty_group_by=is_old).assumption
    assert assumed in text if assumed else text is None

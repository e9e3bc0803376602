"""Replaying Grafana-managed rules on a real Prometheus. Grafana itself is a mock."""

import json
from pathlib import Path

import pytest

from alertscore.core.rules.heartbeats import is_heartbeat
from alertscore.service.formats.rules.rule_files import read_rules, rules_in
from alertscore.service.formats.rules.rule_text import rule_file as as_file
from alertscore.service.formats.text import Document
from tests.support import servers
from tests.support.data import at, by_rule, incident, samples, spans
from tests.support.grafana import above, classic, export, node, query

GAP = [None] * 30
TEMP = [40] * 20 + [90] * 10 + [75] * 10 + [40] * 80
SERIES = {
    "up": samples([1] * 120),
    'temp{host="nas"}': samples(TEMP),
    'temp{host="pi"}': samples([40] * 120),
    'limit{host="nas"}': samples([80] * 120),
    'limit{host="pi"}': samples([80] * 120),
    'other{rack="1"}': samples([1] * 120),
    'gone{host="nas"}': samples([40] * 20 + [90] * 10 + GAP + [40] * 60),
    'calm{host="nas"}': samples([40] * 30 + GAP + [40] * 60),
    'load{host="nas"}': samples([0 if 50 <= n < 55 else 1 for n in range(120)]),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.prometheus(
        tmp_path_factory.mktemp("p"), SERIES, flags=["--query.lookback-delta=30s"]
    ) as process:
        yield process


@pytest.fixture
def replay(cli, write, server):
    def run(file, command="replay", *flags, **more):
        log = write("i.json", [incident(20, 40)])
        given = {
            "prometheus": server.url,
            "incidents": log,
            "start": at(10),
            "end": at(119),
            "format": "json",
        }
        return cli(command, write("g.json", file), *flags, **given, **more).json

    return run


A, LIMIT = query("temp"), query("limit", "L")
RECOVERY = {"unloadEvaluator": {"type": "lt", "params": [70]}}
CASES = {
    "threshold": (export(A, above("A", 80)), [(20, 30)]),
    "pending and keeping": (
        export(A, above("A", 80), **{"for": "2m", "keepFiringFor": "3m"}),
        [(22, 33)],
    ),
    "range": (export(A, above("A", [70, 80], "within_range")), [(30, 40)]),
    "recovery": (export(A, above("A", 80, **RECOVERY)), [(20, 40)]),
    "both ends of a range count": (
        export(query("temp", minutes=5), node("B", "reduce", "A", reducer="min"), above("B", 80)),
        [(25, 30)],
    ),
    "mean": (
        export(query("temp", minutes=3), node("B", "reduce", "A", reducer="mean"), above("B", 70)),
        [(22, 40)],
    ),
    "math on two queries": (export(A, LIMIT, node("C", "math", "${A} - $L > 0")), [(20, 30)]),
    "math with one number": (
        export(A, query("min(temp)", "M"), node("C", "math", "$A / $M >= 2")),
        [(20, 30)],
    ),
    "logic": (export(A, node("C", "math", "($A > 70 && !($A > 80)) || $A < 0")), [(30, 40)]),
    "truth as a number": (
        export(A, node("B", "math", "($A > 70) + ($A > 80)"), above("B", 1)),
        [(20, 30)],
    ),
    "NaN breaches in math": (export(query("load / load"), node("C", "math", "$A > 5")), [(50, 55)]),
    "but not at a threshold": (export(query("load / load"), above("A", 5)), []),
    "NaN replaced": (
        export(
            query("load / load"),
            node(
                "B",
                "reduce",
                "A",
                reducer="last",
                settings={"mode": "replaceNN", "replaceWithValue": 9},
            ),
            above("B", 5),
        ),
        [(50, 55)],
    ),
    "classic": (
        export(
            query("temp", minutes=2),
            LIMIT,
            classic(("and", "max", "A", 80), ("and", "last", "L", 5)),
        ),
        [(20, 32)],
    ),
    "a missing series lingers": (
        export(query('{__name__=~"gone|up"}'), above("A", 80)),
        [(20, 31)],
    ),
    "but is not kept firing": (
        export(query('{__name__=~"gone|up"}'), above("A", 80), keepFiringFor="10m"),
        [(20, 31)],
    ),
    "and starts anew when it returns": (
        export(query("load > 0"), above("A", 0), **{"for": "2m", "keepFiringFor": "10m"}),
        [(12, 51), (57, None)],
    ),
    "no data that is normal is kept firing": (
        export(query("gone"), above("A", 80), noDataState="OK", keepFiringFor="10m"),
        [(20, 40)],
    ),
    "no data is normal, and nothing fires": (export(A, above("A", 99), noDataState="OK"), []),
    "no data is normal": (export(query("gone"), above("A", 80), noDataState="OK"), [(20, 30)]),
    "no data keeps the state": (
        export(query("gone"), above("A", 80), noDataState="KeepLast"),
        [(20, 60)],
    ),
    "no data alerts": (
        export(query("calm"), above("A", 80), noDataState="Alerting", **{"for": "5m"}),
        [(35, 60)],
    ),
    "logic-or is not undone by what follows": (
        export(
            A,
            LIMIT,
            classic(
                ("and", "last", "A", 80), ("logic-or", "last", "L", 99), ("and", "last", "L", 99)
            ),
        ),
        [(20, 30)],
    ),
    "a classic count of a number is that number": (
        export(A, classic(("and", "count", "A", 80))),
        [(20, 30)],
    ),
    "imported from Prometheus": (
        export(
            query("temp > 80 # hot"),
            node("B", "math", "is_number($A) || is_nan($A) || is_inf($A)"),
            above("B", 0),
            noDataState="OK",
        ),
        [(20, 30)],
    ),
    "the least step stands for the scrape interval": (
        export(query("max_over_time(temp[$__rate_interval])", interval="50s"), above("A", 80)),
        [(20, 33)],
    ),
    "an odd model": (
        export(
            query('temp{host!="$x"}', interval="$__interval", range=None, intervalMs=0.5),
            above("A", 80),
        ),
        [(20, 30)],
    ),
    "variables": (
        export(query("max_over_time(temp[$__rate_interval])"), above("A", 80)),
        [(20, 31)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_it_would_have_fired(replay, name):
    file, expected = CASES[name]
    (entry,) = replay(file)["rules"]
    assert spans(entry) == [(at(start), at(end)) for start, end in expected]
    assert all(alert["labels"]["grafana_folder"] == "Home" for alert in entry["alerts"])
    rules = rules_in("g", json.dumps(file))
    assert rules_in("again", as_file(rules)) == rules  # as the Replay page passes it on


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (
            [query('count_over_time({a="b"}[5m])', datasource={"type": "loki"}), above("A", 1)],
            "Loki",
        ),
        ([query(None, datasource={"type": "influxdb"}), above("A", 1)], "influxdb"),
        ([A, node("C", "sql", "select 1")], "sql expression"),
        ([A, classic(("and", "diff", "A", 1))], "'diff'"),
        ([A, node("C", "math", "is_nan($A)")], "is_nan()"),
        ([query("temp", minutes=5), above("A", 1)], "without a reduce"),
        ([node("C", "math", "$C")], "refers to itself"),
        ([A, query("other", "B"), node("C", "math", "$A > $B")], "labels differ"),
    ],
)
def test_what_cannot_be_replayed_is_refused_by_name(replay, data, words):
    assert words in replay(export(*data), status=2)["rules"][0]["message"]


def test_a_tuned_threshold_is_written_into_the_file(replay):
    file = export(A, above("A", 600, **RECOVERY), **{"for": "0s"})
    replay(file, "tune", "--write", "--force", thresholds="85", for_="1m")
    assert json.loads(Path("g.json").read_text()) == export(
        A, above("A", 85, **RECOVERY), **{"for": "1m"}
    )


def test_a_rule_on_sql_is_no_heartbeat():
    query = A | {"model": {"rawSql": "SELECT count(*) FROM failed_jobs"}}
    (entry,) = read_rules(Document("g.json", json.dumps(export(query, above("A", 80)))))
    assert entry.rule.problem and not is_heartbeat(entry.rule)


def test_one_odd_rule_does_not_cost_the_others(replay):
    file = export(A, above("A", 80), labels={"team": "{{ $labels.team }}"})
    rules = file["groups"][0]["rules"]
    rules.append(rules[0] | {"title": "Odd", "for": "${WAIT}"})
    rules.append(rules[0] | {"title": "Varied", "labels": {"site": "${SITE}"}})
    entries = by_rule(replay(file, status=2))
    assert entries["Hot"]["alerts"][0]["labels"]["team"] == "[no value]"
    assert "${WAIT}" in entries["Odd"]["message"] and "${SITE}" in entries["Varied"]["message"]


def test_grafanas_alerts_do_not_take_prometheus_routes(replay, write):
    routes = {"route": {"receiver": "a"}, "receivers": [{"name": "a", "slack_configs": [{}]}]}
    result = replay(export(A, above("A", 80)), alertmanager=write("am.yml", routes))
    assert result["rules"][0]["alerts"] and result["notifications"]["receivers"] == {}


def test_the_rate_interval_follows_the_data_sources_scrape_interval(cli, write, server):
    rising = query("delta(temp[$__rate_interval])", intervalMs=1000)
    rules = export(rising, above("A", 10))

    def grafana(path, *_):
        sources = [{"uid": "loki"}, {"uid": "p", "jsonData": {"timeInterval": "75s"}}]
        return 200, rules if path.endswith("export") else sources

    flags = {"prometheus": server.url, "start": at(0), "end": at(119), "format": "json"}
    file = write("g.json", rules)
    with servers.mock_server(grafana) as (url, _):
        for result in (
            cli("replay", grafana=url, **flags),
            cli("replay", file, grafana=url, **flags),
        ):
            ((start, end),) = spans(by_rule(result.json)["Hot"])
            assert start == at(20) and end in (at(24), at(25))  # Prometheus 3 has open ranges
            assert "15s" not in result.err
        elsewhere = write("other.json", export(rising | {"datasourceUid": "q"}, above("A", 10)))
        assert "does not list it" in cli("replay", elsewhere, grafana=url, **flags).err
    with servers.mock_server(lambda *_: (200, {})) as (url, _):
        assert "of 15s, since" in cli("replay", file, grafana=url, **flags).err
    assert "default scrape interval of 15s" in cli("replay", file, **flags).err


@pytest.mark.parametrize(("expr", "is_cured"), [("temp", True), ("temp > 80", False)])
def test_keep_firing_is_advised_only_where_the_series_stays(cli, write, tmp_path, expr, is_cured):
    values, starts = [40] * 6 * 1440, (2000, 4300, 6700)
    for start in starts:
        values[start : start + 78] = ([95] * 9 + [40] * 4) * 6
    log = write("i.json", [incident(start, start + 78, rules=["Hot"]) for start in starts])
    series = {"up": samples([1] * len(values)), 'temp{host="nas"}': samples(values)}
    file = write("g.json", export(query(expr), above("A", 80)))
    with servers.prometheus(tmp_path / "p", series) as server:
        result = cli("advise", file, prometheus=server.url, incidents=log, end=at(len(values)))
    assert ("keepFiringFor" in result.out) == is_cured

"""Replay from servers: the real Prometheus and VictoriaMetrics."""

import csv
import subprocess
from datetime import datetime

import pytest

from alertscore.core.times import MINUTE
from alertscore.service.config import Prometheus
from alertscore.service.history.alerts import read_range
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.history.remote import Remote
from tests.support import servers
from tests.support.data import (
    T0,
    at,
    by_rule,
    cells,
    incident,
    public_data,
    rule,
    rule_file,
    samples,
    spans,
)

NAB = {
    "CpuHigh": (130, 4, 106, 12),
    "CpuHighSustained": (21, 3, 13, 13),
    "CpuHighDebounced": (7, 2, 4, 14),
    "AlwaysOn": (10, 0, 10, 16),
}
LOAD = [90 if 1000 <= n < 1100 or n % 500 == 7 else 10 for n in range(3000)]
SERIES = {
    'up{instance="a"}': samples([1] * 3000),
    'load{instance="a"}': samples(LOAD),
    'load{instance="b.1"}': samples(LOAD[::-1]),
    'doubled{instance="a",from="rule"}': samples([2 * v for v in LOAD]),
    'doubled{instance="b.1",from="rule"}': samples([2 * v for v in LOAD[::-1]]),
    'stopped{instance="a"}': samples(LOAD[:900]),
    'free{instance="a"}': samples([9000 - 2 * n for n in range(3000)]),
}
RANGE = {"start": at(0), "end": at(2999)}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("prometheus"), SERIES) as server:
        yield server


@pytest.fixture
def replay(cli, write):
    def run(url, *rules, incidents=(), **flags):
        files = write("rules.yml", rule_file(*rules)), write("incidents.json", list(incidents))
        return by_rule(
            cli(
                "replay",
                files[0],
                prometheus=url,
                incidents=files[1],
                format="json",
                **RANGE | flags,
            ).json
        )

    return run


def test_real_metrics_give_the_same_table_from_a_file_and_from_prometheus(cli, tmp_path):
    nab, series = public_data("nab"), {}
    for row in csv.DictReader((nab / "cpu.csv").read_text().splitlines()):
        when = int(datetime.fromisoformat(row["timestamp"]).timestamp())
        series.setdefault(f'cpu_percent{{instance="{row["instance"]}"}}', []).append(
            (when, row["value"])
        )
    with servers.prometheus(tmp_path, series) as server:
        for source in ({"metrics": nab / "cpu.csv"}, {"prometheus": server.url}):
            result = cli(
                "replay",
                nab / "cpu-rules.yml",
                incidents=nab / "cpu-incidents.csv",
                format="json",
                **source,
            ).json
            assert {
                name: (len(e["alerts"]), *cells(e)) for name, e in by_rule(result).items()
            } == NAB
            assert (result["start"], result["end"]) == (
                "2014-02-14T14:27:00Z",
                "2014-04-24T00:09:00Z",
            )


def test_the_public_rules_replay_in_one_command(cli, write, real):
    folder = public_data("public-rules")
    result = cli(
        "replay",
        folder,
        prometheus=real.url,
        incidents=write("i.json", [incident(50, 60)]),
        format="json",
        **RANGE,
    )
    names = {
        line.split()[-1]
        for file in folder.iterdir()
        for line in file.read_text().splitlines()
        if "- alert:" in line
    }
    assert by_rule(result.json).keys() == names
    assert {entry["status"] for entry in result.json["rules"]} == {
        "scored",
        "never_fired",
        "no_metrics",
    }


def test_never_fired_no_metrics_and_short_history_are_told_apart(replay, real):
    rules = (
        rule("load > 99", "Never"),
        rule("lod > 1", "Typo"),
        rule("absent(load)", "Absent"),
        rule("absent(lod)", "Always"),
    )
    found = replay(
        real.url, *rules, start=at(-50_000), incidents=[incident(-500, -400), incident(50, 60)]
    )
    assert (found["Never"]["status"], cells(found["Never"])) == ("never_fired", (0, 0, 1))
    assert f"history starts later than you asked, at {at(0)}" in found["Never"]["notes"][0]
    assert (
        "metrics do not exist" in found["Typo"]["message"] and cells(found["Typo"]) == (None,) * 3
    )
    assert (spans(found["Absent"]), spans(found["Always"])) == ([], [(at(0), None)])


def test_the_server_has_the_last_word_on_syntax(replay, real):
    # The parser library knows the functions of Prometheus 3 alone.
    known = {2: "holt_winters(load[10m], 0.5, 0.5) > 85", 3: "max_over_time(load[600]) > 85"}
    found = replay(
        real.url,
        rule(known[servers.prometheus_generation()]),
        rule("load >", "Broken"),
        rule("1", "Scalar"),
        status=2,
    )
    assert found["R"]["alerts"] and len(found["Scalar"]["alerts"]) == 1
    assert "parse error" in found["Broken"]["message"]


@pytest.mark.parametrize(
    "expr",
    [
        "NAME > 100",
        'NAME{instance="b.1"} > 100',
        'sum by (from) (NAME{instance!~"b.*"}) > 100',
        "min_over_time(NAME[9m30s]) > 100",
        "NAME offset 1h > 100",
    ],
)
def test_a_recording_rule_with_no_history_is_substituted_faithfully(replay, real, expr):
    records = [
        {"record": name, "expr": body, "labels": {"from": "rule"}}
        for name, body in (
            ("doubled", "nonsense"),
            ("new:doubled", "new:load * 2 # twice"),
            ("new:load", "load"),
        )
    ]
    found = replay(
        real.url,
        *records,
        rule(expr.replace("NAME", "doubled"), "Recorded"),
        rule(expr.replace("NAME", "new:doubled")),
    )
    recorded, substituted = (
        [(a["labels"], a["start"], a["end"]) for a in found[n]["alerts"]] for n in ("Recorded", "R")
    )
    assert recorded and substituted == recorded
    assert "substituted" in found["R"]["notes"][0] and not found["Recorded"]["notes"]


def test_a_rule_may_read_any_number_of_recorded_metrics(cli, write):
    names = [f"recorded:{number}" for number in range(60)]
    rules = [{"record": name, "expr": "x"} for name in names]
    rows = [f"{at(minute)},{name},1" for name in names for minute in range(3)]
    metrics = write("m.csv", "\n".join(["timestamp,__name__,value", *rows]))
    file = write("rules.yml", rule_file(*rules, rule(" + ".join(names) + " > 59")))
    found = by_rule(cli("replay", file, metrics=metrics, format="json").json)["R"]
    assert len(found["alerts"]) == 1


def test_recording_rules_that_read_themselves_are_refused(replay, real):
    found = replay(real.url, {"record": "loop", "expr": "loop + 1"}, rule("loop > 1"), status=2)
    assert "without end" in found["R"]["message"]


def test_a_forecast_is_scored_beside_no_change(replay, real):
    (result,) = replay(real.url, rule("predict_linear(free[30m], 3600) < 4000"), start=at(60))["R"][
        "forecasts"
    ]
    assert result["forecast"]["mae"] < 1e-6 and result["forecast"]["r2"] == pytest.approx(1)
    assert (result["unchanged"]["mae"], result["unchanged"]["rmse"]) == (120, 120)


def test_chunks_shrink_when_the_server_says_too_many_samples(replay, real, tmp_path):
    wanted = rule("load > 50", hold="70m", keep_firing_for="3m")
    with servers.prometheus(tmp_path / "small", SERIES, flags=["--query.max-samples=200"]) as small:
        assert (
            spans(replay(small.url, wanted)["R"])
            == spans(replay(real.url, wanted)["R"])
            == [(at(1070), at(1103)), (at(1970), at(2003))]
        )


def test_past_alerts_are_read_in_halves_from_a_server_that_refuses_them_whole(tmp_path):
    firing = samples([1] * 200 + [None] * 50 + [1] * 50)
    stored = {'ALERTS{alertname="R",alertstate="firing"}': firing}
    with (
        servers.prometheus(tmp_path / "small", stored, flags=["--query.max-samples=60"]) as small,
        PrometheusHistory(Prometheus(url=small.url)) as history,
    ):
        episodes = read_range(history, T0, T0 + 330 * MINUTE, "R", MINUTE)
    minutes = [((each.start - T0) / MINUTE, (each.last - T0) / MINUTE) for each in episodes]
    assert minutes == [(0, 199), (250, 299)]


def test_victoria_metrics_fires_the_same(replay, real, tmp_path):
    rules = rule("load > 50"), rule("load > 50", "Held", "70m"), rule("lod > 1", "Typo")
    with servers.victoria_metrics(tmp_path / "vm", SERIES) as victoria:
        found = replay(
            victoria.url, *rules, rule("(load > 50) default 1", "MetricsQL"), start=at(-9000)
        )
    expected = replay(real.url, *rules, start=at(-9000))
    assert len(found.pop("MetricsQL")["alerts"]) == 2
    assert {n: (e["status"], e["alerts"]) for n, e in found.items()} == {
        n: (e["status"], e["alerts"]) for n, e in expected.items()
    }


def test_a_path_prefix_a_private_authority_and_basic_auth(replay, cli, write, tmp_path):
    command = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj "
        "/CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([servers.program("openssl"), *command.split()], check=True, capture_output=True)
    hashed = "$2b$04$H/uowLzF8O1nCFkZoOWBV.IKb8rss8ihGDQax4KIoIiKSQEO97Hoi"  # bcrypt of "open"
    write(
        "web.yml",
        {
            "tls_server_config": {"cert_file": "ca.pem", "key_file": "key.pem"},
            "basic_auth_users": {"me": hashed},
        },
    )
    server = servers.prometheus(
        tmp_path, SERIES, flags=["--web.config.file=web.yml", "--web.route-prefix=/prom"]
    )
    server.is_ready = lambda: "ready to receive" in server.log.read_text()
    with server:
        url = f"https://me:open@127.0.0.1:{server.port}/prom"
        assert len(replay(url, rule("load > 50", hold="5m"), ca_file="ca.pem")["R"]["alerts"]) == 2
        for address, flags, words in (
            (url, {}, "CERTIFICATE_VERIFY_FAILED"),
            (url.replace("open", "shut"), {"ca_file": "ca.pem"}, "HTTP 401"),
            (url.removesuffix("/prom"), {"ca_file": "ca.pem"}, "path prefix"),
        ):
            assert (
                words
                in cli(
                    "replay",
                    "rules.yml",
                    prometheus=address,
                    incidents="incidents.json",
                    status=2,
                    **flags,
                ).err
            )


@pytest.mark.parametrize("start_server", [servers.prometheus, servers.victoria_metrics])
def test_a_series_counts_before_and_after_the_scrapes(replay, tmp_path, start_server):
    series = {"pushed": samples(LOAD), "up": samples([1] * 3000)[1500:2000]}
    with start_server(tmp_path / "server", series) as server:
        found = replay(server.url, rule("pushed > 50"))
    assert spans(found["R"])[0] == (at(7), at(8)) and spans(found["R"])[-1] == (at(2507), at(2508))


def test_the_start_of_the_history_is_searched_once_for_all_rules(replay, real, monkeypatch):
    send, searched = Remote._send, set()

    def noting(remote, path, params, *rest):
        if "[86399999ms]" in params.get("query", ""):
            searched.add(params["query"].partition("[")[0])
        return send(remote, path, params, *rest)

    monkeypatch.setattr(Remote, "_send", noting)
    replay(real.url, rule("load > 80", "A"), rule("doubled > 80", "B"), start=at(-50_000))
    assert searched == {"count(last_over_time(up"}


def test_rules_that_run_at_once_ask_no_question_twice(replay, real, monkeypatch):
    send, asked = Remote._send, []

    def noting(remote, path, params, *rest):
        asked.append((path, repr(params)))
        return send(remote, path, params, *rest)

    monkeypatch.setattr(Remote, "_send", noting)
    replay(real.url, *(rule(f"load > {80 + n}", f"R{n}") for n in range(8)))
    assert len(set(asked)) == len(asked) > 8


def test_a_rule_judged_by_its_own_expression_is_warned_of(replay, real, write):
    config = write("c.yml", {"signals": [{"name": "busy", "expr": "(load>50)"}]})
    assert (
        "its own expression" in replay(real.url, rule("load > 50"), config=config)["R"]["notes"][0]
    )


def test_a_changed_recording_rule_is_not_read_from_what_the_old_one_recorded(replay, real, write):
    old = write(
        "old.yml", rule_file({"record": "doubled", "expr": "load * 2"}, rule("doubled > 100"))
    )
    new = {"record": "doubled", "expr": "load / 100"}, rule("doubled > 100")
    found = replay(
        real.url, *new, baseline=old, incidents=[incident(1000, 1100)], no_new_misses=True, status=1
    )["R"]
    assert (found["alerts"], len(found["comparison"]["incidents_lost"])) == ([], 1)


def test_a_series_that_stops_is_substituted_or_pointed_out(replay, real):
    assert "exists only from" in replay(real.url, rule("stopped > 50"))["R"]["notes"][0]
    found = replay(
        real.url,
        {"record": "stopped", "expr": 'load{instance="a"}'},
        rule("stopped > 50", hold="5m"),
    )
    assert spans(found["R"]) == [(at(1005), at(1100))]

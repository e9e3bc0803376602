"""Rule files and replies as other programs really write them."""

import json

import pytest

from alertscore.core.firing.grid import Grid
from alertscore.core.promql.syntax import selectors
from alertscore.core.times import MINUTE
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.rules.loaded_rules import decode_rules
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, at, cells, incident, metrics_csv, rule, rule_file, spans


@pytest.fixture
def replay(cli, write):
    def run(values, text, *more, incidents=()):
        files = {"metrics": write("m.csv", metrics_csv({"a1": values}))}
        files["incidents"] = write("i.json", list(incidents))
        return cli("replay", write("r.yml", text), *more, format="json", **files).json["rules"][0]

    return run


@pytest.mark.parametrize(("hold", "start"), [(300, 5), ("1.5h", 90), ("30s1m", 2)])
def test_vmalerts_durations(replay, hold, start):
    assert spans(replay([9] * 100, rule_file(rule("x > 5", hold=hold))))[0][0] == at(start)


def test_an_empty_file_beside_others_and_raw_strings(replay, write):
    text = rule_file(rule(r"m{instance=~`a\d+`} > 0"))
    assert replay([9], text, write("empty.yml", "# none yet\n"))["status"] == "scored"
    assert selectors("rate(m[5m * 2]) > max_over_time(n[(1h + 30m):1m])") == ["m", "n"]


def test_a_label_chosen_by_the_value_makes_another_alert(replay):
    severity = "{{ if gt $value 90.0 }}critical{{ else }}warning{{ end }}"
    found = replay([85, 90, 95, 0], rule_file(rule("x > 80", labels={"severity": severity})))
    assert [(a["labels"]["severity"], a["start"], a["end"]) for a in found["alerts"]] == [
        ("warning", at(0), at(2)),
        ("critical", at(2), at(3)),
    ]


@pytest.mark.parametrize("offset", ["3m", "-7m"])
def test_vmalert_runs_at_its_offset_and_keeps_an_overridden_label(replay, offset):
    text = rule_file(rule("x > 5", labels={"instance": "all"}), interval="10m", eval_offset=offset)
    (fired,) = replay([0] * 12 + [9] * 3 + [0] * 30, text)["alerts"]
    assert (fired["start"], fired["end"]) == (at(13), at(23))
    assert fired["labels"] == {"instance": "all", "exported_instance": "a1"}


def test_a_miss_after_an_early_alert_is_not_blamed_on_a_limit(replay):
    values = [9] * 50 + [0] * 50
    found = replay(values, rule_file(rule("x > 5")), incidents=[incident(60, 70)])
    assert found["incidents"][0]["reason"].startswith("fired 1h before the incident")


def test_a_group_without_an_interval_runs_at_the_servers(tmp_path, cli, write):
    values = [(T0 // 1000 + 15 * n, int(not 9 <= n <= 14)) for n in range(30)]
    config = {"global": {"evaluation_interval": "15s", "external_labels": {"site": "home"}}}
    text = rule_file(rule("link_up == 0", hold="1m", labels={"site": "{{ $externalLabels.site }}"}))
    with servers.prometheus(tmp_path / "p", {"link_up": values}, config) as server:
        flags = {"incidents": write("i.json", [incident(2, 4)]), "start": at(0), "end": at(7)}
        command = "replay", write("r.yml", text), "--prometheus", server.url
        assert "evaluated every 15s" in cli(*command, **flags).out
        (found,) = cli(*command, format="json", **flags).json["rules"]
    assert (cells(found), found["alerts"][0]["labels"]) == ((1, 0, 0), {"site": "home"})


@pytest.mark.parametrize(
    "refusal",
    [
        {"status": "error", "error": "the query exceeded the aggregated chunks size limit"},
        {"status": "error", "error": "the total query time range exceeds the limit"},
        {"status": "error", "error": "the number of matching timeseries exceeds 300000"},
        b"the query time range exceeds the limit (query length: 8h, limit: 4h)",
    ],
)
def test_long_queries_are_split_and_omitted_remarks_are_harmless(refusal):
    def answer(path, params, _):
        times = range(round(float(params["start"])), round(float(params["end"])) + 1, 60)
        if len(times) > 200:
            return 422, refusal
        result = [{"metric": {}, "values": [[time, "1"] for time in times]}]
        warnings = ["PromQL warning: x"] * 10 + ["2 more warning annotations omitted"]
        return 200, {"status": "success", "data": {"result": result}, "warnings": warnings}

    with servers.mock_server(answer) as (url, _):
        history = PrometheusHistory(parse_config({"prometheus": url}).prometheus)
        chunks = list(history.evaluate("x", Grid(0, 999, MINUTE)))
    assert sum(len(series.ticks) for _, chunk in chunks for series in chunk) == 1000


@pytest.mark.parametrize(("thanos", "expected"), [(True, [{"team": "a"}]), (False, None)])
def test_thanos_lists_a_rule_once_for_each_cluster(thanos, expected):
    labels = [{"team": "a", "cluster": name} for name in "xy"]
    group = {"rules": [{"name": "R", "query": "up == 0", "labels": own} for own in labels]}
    group |= {"partialResponseStrategy": "ABORT"} if thanos else {}
    body = json.dumps({"status": "success", "data": {"groups": [group]}}).encode()
    assert [each.labels for each in decode_rules(body)] == (expected or labels)

"""Taking, keeping and exporting snapshots, on real servers."""

from pathlib import Path

import numpy as np
import pytest

from alertscore.core.firing.grid import Grid
from alertscore.core.promql.selector import Matcher
from alertscore.core.record.snapshots import STALE
from alertscore.core.times import DAY, HOUR, MINUTE
from alertscore.service import clock
from alertscore.service.config import Prometheus
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.history.snapshots import SnapshotHistory
from alertscore.service.replay.snapshot_cases import cases_in
from alertscore.service.snapshots.folder_export import exportable
from alertscore.service.store.database import Database
from alertscore.service.store.snapshots import StoredSnapshots
from tests.support import servers
from tests.support.data import T0, alert, at, rule, rule_file, samples
from tests.support.histograms import write_histograms
from tests.support.hot_nas import FIRE, HOT, LENGTH, RULES, SERIES


def test_past_the_budget_rules_and_the_subject_come_first(cli, write, server, outcome):
    write("alertscore.yml", "limits: {snapshot_series: 4}")
    cli("import", write("log.json", [FIRE]))
    assert "left out 1 metric, except the series of host=nas: fan" in (
        cli("snapshot", "take", prometheus=server.url).out
    )
    assert outcome("sum(temp) > 100") == outcome("fan > 80") == "caught"
    assert outcome("sum(fan) > 300") == "not_enough_data"


def test_the_service_takes_widens_and_keeps_them(make_app, db_url, server):
    app = make_app(db_url, prometheus=server.url, retention="1d")
    app.now = T0 + 2030 * MINUTE
    app.post(FIRE | {"end": None})
    app.run("snapshots")
    assert app.metric("snapshots") == 0

    app.now = T0 + 2200 * MINUTE
    app.patch("fire", end=at(2040))
    app.run("snapshots")
    app.patch("fire", start=at(1900))
    app.run("snapshots")
    (snapshot,) = StoredSnapshots(app.db).snapshots
    assert (snapshot.start, snapshot.end) == (T0 + 1780 * MINUTE, T0 + 2100 * MINUTE)
    (fan,) = SnapshotHistory(StoredSnapshots(app.db)).select(
        [Matcher("__name__", "fan"), Matcher("instance", "pi:9100")], 0, app.now
    )
    assert fan.labels == {"__name__": "fan", "instance": "pi:9100"}
    assert fan.values.tolist() == HOT[1720:2101]

    app.post(alert(1905, 2040, "Fan", labels={"instance": "nas:9100"}))
    app.send("/api/v1/answers", {"answer": "confirm", "id": "inference"})
    for _ in range(3):
        app.now += 6 * DAY
        app.run("retention")
    for answer in ("reject", "confirm"):
        app.send("/api/v1/answers", {"answer": answer, "id": "inference"})
        app.run("retention")
    (case,) = cases_in(app.service.scoreboard.scorer(), StoredSnapshots(app.db).snapshots)
    assert "Fan" in case.answering
    assert [event["id"] for event in app.events()] == ["fire"]
    assert app.metric("snapshot_bytes") == snapshot.size


def test_retention_keeps_the_incident_that_a_verdict_implies(make_app, server):
    app = make_app(prometheus=server.url, retention="1d")
    app.now = T0 + 2200 * MINUTE
    app.post(alert(2005, 2040, "Fan", labels={"instance": "nas:9100"}, verdict="real"))
    app.run("snapshots")
    for _ in range(3):
        app.now += 6 * DAY
        app.run("retention")
    scorer, snapshots = app.service.scoreboard.scorer(), StoredSnapshots(app.db).snapshots
    assert [case.answering for case in cases_in(scorer, snapshots)] == [("Fan",)]
    assert exportable(snapshots, scorer) == snapshots


def test_at_the_size_limit_nothing_is_dropped(taken, cli, write, server):
    write("alertscore.yml", "limits: {snapshot_bytes: 400}")
    refused = cli("snapshot", "take", prometheus=server.url, start=at(0), status=2)
    assert "raise limits.snapshot_bytes" in refused.err
    assert len(cli("snapshot", "list", format="json").json["snapshots"]) == 1


@pytest.mark.parametrize("ending", ["jsonl", "csv", "yml"])
def test_moving_a_store_carries_them(taken, cli, ending):
    cli("export", f"all.{ending}")
    cli("import", f"all.{ending}", db="moved.db")
    with Database.open("alertscore.db") as old, Database.open("moved.db") as new:
        assert StoredSnapshots(old).snapshots == StoredSnapshots(new).snapshots
        assert [
            s.values.tolist() for s in SnapshotHistory(StoredSnapshots(new)).select([], 0, 2 * T0)
        ] == [
            s.values.tolist() for s in SnapshotHistory(StoredSnapshots(old)).select([], 0, 2 * T0)
        ]


def test_an_export_can_be_cut_and_damage_is_named(taken, cli, write, outcome):
    assert "Label values" in cli("snapshot", "export", "kept", only=write("r.yml", RULES)).out
    assert outcome("temp > 80", snapshots="kept") == "caught"
    assert outcome("fan > 80", snapshots="kept") == "not_enough_data"
    gate = cli("replay", "try.yml", "--no-regressions", snapshots="kept", status=1)
    assert "for lack of data" in gate.out
    (file,) = Path("kept").glob("*.samples")
    file.write_bytes(file.read_bytes()[::-1])
    assert "damaged" in cli("replay", "r.yml", snapshots="kept", status=2).err


def test_what_a_rule_selects_of_a_huge_metric_is_kept(cli, write, tmp_path, outcome):
    write("alertscore.yml", "limits: {snapshot_series: 1}")
    cli("import", write("log.json", [FIRE | {"labels": {}}]))
    one_fan = 'sum(fan{instance="pi:9100"}) > 80'
    with servers.prometheus(tmp_path / "p", SERIES, rules=rule_file(rule(one_fan))) as own:
        cli("snapshot", "take", prometheus=own.url)
    assert outcome(one_fan) == "caught"
    assert outcome("sum(fan) > 80") == "not_enough_data"


def test_native_histograms_are_kept(cli, write, tmp_path, outcome):
    flags = ["--web.enable-remote-write-receiver", "--enable-feature=native-histograms"]
    busy = "histogram_count(rate(requests[5m])) > 1"
    counts = np.cumsum([600 if 2000 <= n < 2040 else 1 for n in range(1860, 2300)]).tolist()
    cli("import", write("log.json", [FIRE]))
    with servers.prometheus(tmp_path / "p", {"up": samples([1] * 1850)}, flags=flags) as own:
        times = [T0 + n * MINUTE for n in range(1860, 2300)]
        write_histograms(own.url, {"__name__": "requests", "instance": "nas:9100"}, times, counts)
        cli("snapshot", "take", prometheus=own.url)
    cli("snapshot", "export", "kept")
    expected = "caught" if servers.prometheus_generation() >= 3 else "not_enough_data"
    assert outcome(busy) == outcome(busy, snapshots="kept") == expected
    other = write("other.yml", rule_file(rule("up == 0", "Down")))
    failed = cli("replay", other, "--no-regressions", baseline="try.yml", status=1).out
    assert ("lost: Hot" if expected == "caught" else "Hot could not be judged") in failed


def test_victoria_metrics_and_a_server_with_only_queries(cli, write, tmp_path, server, outcome):
    def queries_only(path, params, _):
        if path in ("/api/v1/read", "/api/v1/status/config", "/api/v1/status/top_queries"):
            return 404, b"no"
        params.pop("body")
        return 200, server.get(path, **params).content

    with (
        servers.victoria_metrics(tmp_path / "vm", SERIES) as victoria,
        servers.mock_server(queries_only) as (thanos, _),
    ):
        for name, url in (("vm.db", victoria.url), ("thanos.db", thanos)):
            cli("import", write("log.json", [FIRE]), db=name)
            (taken,) = cli("snapshot", "take", prometheus=url, db=name, format="json").json[
                "snapshots"
            ]
            assert taken["stale_markers"] == (name == "vm.db")
            assert outcome("fan > 80", db=name) == "caught"


def test_a_really_scraped_target_that_vanishes(cli, tmp_path):
    scrapes = iter(range(10**6))

    def exporter(*_):
        n = next(scrapes)
        return (200, f"work_total {n * 1.1}\nodd NaN\n".encode()) if n < 8 else (500, b"")

    with servers.mock_server(exporter) as (url, _):
        target = {"job_name": "j", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [target]}
        with servers.prometheus(tmp_path / "p", config=config) as server:
            servers.until(lambda: server.query("count_over_time(up[1h]) > 12"))
            end = clock.now() - 300
            cli("snapshot", "take", prometheus=server.url, start=end - HOUR, end=end)
            grid = Grid.within(end - 5000, end, 70)
            with (
                Database.open("alertscore.db") as db,
                SnapshotHistory(StoredSnapshots(db)) as kept,
                PrometheusHistory(Prometheus(url=server.url)) as live,
            ):
                for expr in (
                    "work_total",
                    "odd",
                    "rate(work_total[1s])",
                    "absent(work_total)",
                    "up",
                ):
                    ours, theirs = (
                        [
                            (s.labels, s.ticks.tolist(), s.values.tobytes())
                            for _, c in h.evaluate(expr, grid)
                            for s in c
                        ]
                        for h in (kept, live)
                    )
                    assert ours == theirs != [], expr
                (work,) = kept.select([Matcher("__name__", "work_total")], 0, end)
                assert work.values.view(np.int64)[-1] == STALE


def test_an_alert_called_real_is_listed_kept_and_guards_later_changes(cli, write, server, make_app):
    app = make_app()
    app.now = T0 + LENGTH * MINUTE
    app.post(alert(2005, 2040, "Hot", labels={"instance": "nas:9100"}, verdict="real"))
    db = {"db": app.config.db}
    assert "Hot labelled real" in app.client.get("/incidents").text
    assert "Hot labelled real" in cli("incident", "list", **db).out
    listed = app.send("/api/v1/events", None, "GET", params={"type": "incident"})
    assert ([each["end"] for each in listed["implied"]], listed["events"]) == ([at(2040)], [])
    assert app.report()["Hot"]["events"]["recall"] is None

    cli("snapshot", "take", prometheus=server.url, **db)
    cli("snapshot", "export", "kept", **db)
    old, new = write("old.yml", RULES), write("new.yml", RULES.replace("> 80", "> 95"))
    for source in (db, {"snapshots": "kept"}):
        cli("replay", old, "--no-regressions", baseline=old, **source)
        gate = cli(
            "replay", new, "--no-regressions", baseline=old, status=1, format="json", **source
        )
        assert [each["title"] for each in gate.json["regressions"]["lost"]] == ["Hot labelled real"]


def test_a_range_that_takes_in_the_calm_hour_is_named_for_itself(cli, server):
    cli("snapshot", "take", prometheus=server.url)
    assert "A calm stretch" in cli("snapshot", "list").out
    cli("snapshot", "take", prometheus=server.url, start="2d ago")
    listed = cli("snapshot", "list").out
    assert "taken by hand" in listed and "A calm stretch" not in listed


def test_an_export_says_what_it_left_out(taken, cli, write, server):
    cli("incident", "dismiss", "fire")
    cli("snapshot", "take", prometheus=server.url)
    said = cli("snapshot", "export", "kept", promtool=write("rules.yml", RULES)).out
    assert "Left out 1 snapshot with no recorded incident" in said
    assert "Wrote no test file" in said and "promtool test" not in said

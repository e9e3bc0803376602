"""Advice on small generated histories, and on the pages."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from alertscore.core.errors import InputError
from alertscore.core.search.anomalies import is_counter
from alertscore.core.times import DAY
from alertscore.service.config import Config
from alertscore.service.demo import tour
from alertscore.service.formats.file_edits import overwrite_all
from tests.support import lab, servers
from tests.support.data import T0, at, cells, incident, public_data, rule, rule_file, samples
from tests.support.worlds import DAYS, FIRE, LENGTH, bursts, metrics_file, series


def changes(result):
    return {
        each["rule"]: each["new"][0] if each["new"] else None for each in result.json["changes"]
    }


def test_rules_that_share_a_backup_are_each_routine_and_no_duplicates(advise):
    servers.program("prometheus")
    backup = [(day * 1440 + 120, 70, 90) for day in range(DAYS)]
    rules = [rule("io > 80", "Io"), rule("lag > 80", "Lag", "10m")]
    assert changes(
        advise(rules, {"io@nas": series(*backup), "lag@nas": series(*backup)})
    ).keys() == {"Io", "Lag"}


def test_a_gauge_called_count_is_no_counter():
    assert not is_counter("sessions_count", series()) and is_counter("a_count", series().cumsum())


RULES = """\
groups:
  - name: g
    interval: 5m
    rules:
      # The old one.
      - alert: Stuck
        expr: |
          flag == 1
        labels: {severity: info}

      # Keep this comment.
      - alert: Cpu
        expr: "cpu > 80"  # and this
# The end.
"""


def test_writing_keeps_comments_and_deletes_only_on_request(advise):
    metrics = {
        "cpu@nas": series(*bursts(90)),
        "flag@pi": np.ones(LENGTH),
        "link@nas": series((9000, 120, 4)),
    }
    advise(RULES, metrics, [FIRE], "--write")
    added = "      - alert: LinkLow\n        expr: link < 20\n"
    assert "Stuck" in (text := Path("r.yml").read_text()) and added in text
    markdown = advise(
        RULES, metrics, [FIRE], "--write", also="Stuck", skip="LinkLow", format="markdown"
    ).out
    comment = "      # Loosened on TODAY, from `cpu > 80`: 43 bursts of up to 10m in 15 days.\n"
    kept = RULES.replace("cpu > 80", "avg_over_time(cpu[15m]) > 80 or cpu > 95")
    kept = kept.replace("      - alert: Cpu", comment + "      - alert: Cpu").split("\n")
    written = re.sub(r"\d{4}-\d\d-\d\d", "TODAY", Path("r.yml").read_text())
    assert written.split("\n") == kept[:5] + kept[9:]
    assert (
        "With the changes that you asked for, it is not safe: 1 firing not known" in markdown
        and "```diff" in markdown
    )


def test_everything_can_be_skipped(advise):
    assert not changes(advise([rule("cpu > 80")], {"cpu@nas": series(*bursts(90))}, skip="all"))


def test_the_overview_shows_advice_and_an_incident_its_telltales(make_app, tmp_path):

    service = tour.build(Config(), tmp_path, T0 + DAY)
    service.db.close()
    app = make_app(service.config.db, samples=service.samples)
    assert "being worked out" in app.client.get("/").text
    app.run("advice")
    advice = app.client.get("/api/v1/advice").json()["advice"]
    assert advice["current"] and "It keeps all" in advice["result"]["headline"]
    for page in ("/", "/advice"):
        assert advice["result"]["headline"] in app.client.get(page).text

    missed = app.client.get("/api/v1/report").json()["overall"]["coverage"]["uncaught"][-1]
    for _ in range(2):  # a double tap
        assert (
            "Searching"
            in app.client.post(f"/explain?id={missed}", headers={"Origin": "http://localhost"}).text
        )
    app.run("runs")
    assert len(app.client.get("/api/v1/runs").json()["runs"]) == 1
    assert "of the time; normally" in app.client.get(f"/incident?id={missed}").text
    assert f"--db {service.config.db}" in app.client.get("/advice").text
    app.patch(app.events(rule="CpuHigh")[-1]["id"], verdict="real")
    app.run("scoring")
    assert not app.client.get("/api/v1/advice").json()["advice"]["current"]


def test_shapes_beat_one_threshold_on_real_metrics_and_replay_to_their_counts(cli, write):
    servers.program("prometheus")
    scores = []
    for name, step in (("latency", "1h"), ("crashes", "1h"), ("queries", "1m")):
        flags = {
            "metrics": public_data(f"cloud/{name}.csv"),
            "incidents": public_data(f"cloud/{name}-incidents.csv"),
            "format": "json",
        }
        rules = write("r.yml", rule_file(rule("x > 1000"), interval=step))
        tuned = cli("tune", rules, "--write", "--force", shapes="all", **flags).json
        (replayed,) = cli("replay", rules, **flags).json["rules"]
        assert "over_time" in rules.read_text() and cells(replayed) == cells(tuned["best"])
        scores.append(tuned["held_out"]["score"])
    assert np.mean(scores) >= 0.35


def test_a_young_metric_is_not_credited_with_the_whole_history(cli, write):
    def explain(first, **more):
        speed = [1000] * (9000 - first) + [100] * 120 + [1000] * 60
        rows = [f"{t},speed,nas,{v}\n" for t, v in samples(speed, first)]
        write("m.csv", "time,metric,instance,value\n" + "".join(rows) + f"{T0 // 1000},up,nas,1\n")
        return cli("explain", "Fire", metrics="m.csv", incidents=write("i.json", [FIRE]), **more)

    told = " ".join(explain(9000 - 1260).out.split())
    assert "0 false alarms in 1d" in told
    assert "against 19h57m" in told  # its 21 hours, less the one before the incident
    assert "2d2h" not in told  # of history, in most of which the metric did not exist
    assert "too little time outside incidents" in explain(9000 - 120, status=2).err


def test_a_catch_that_no_change_was_made_for_is_not_claimed(advise):
    found = advise([rule('cpu{instanse="nas"} > 80')], {"cpu@nas": series((9060, 30, 90))}).json
    assert found["caught"] == {"before": 0, "after": 1}
    assert (
        "more incident" not in found["headline"]
        and "1 may be due to chance" in found["evidence"][-1]
    )


@pytest.mark.parametrize(("host", "level", "drafted"), [("nas", 47, ["LagHigh"]), ("pi", 90, [])])
def test_a_new_rule_watches_the_incidents_own_host(advise, host, level, drafted):
    metrics = {"cpu@nas": series(), "cpu@pi": series(), f"lag@{host}": series((9000, 120, level))}
    found = advise([rule("cpu > 80")], metrics).json
    assert ("It catches 1 more incident." in found["headline"]) == bool(drafted)
    assert [each["rule"] for each in found["changes"] + found["not_applied"]] == drafted


def test_a_sharper_rule_leaves_a_margin_below_the_incidents(advise):
    misses = [(minute, 60, 75) for minute in (3000, 9000, 15_000)]
    logged = [incident(minute, minute + 60, labels={"host": "nas"}) for minute, _, _ in misses]
    (new,) = changes(advise([rule("cpu > 80")], {"cpu@nas": series(*misses)}, logged)).values()
    assert 60 <= float(new["expr"].split()[-1]) <= 73


def test_a_shorter_for_leaves_a_margin_below_the_incidents_length(advise):
    misses = [(minute, 18, 95) for minute in (3000, 9000, 15_000)]
    logged = [incident(minute, minute + 18, labels={"host": "nas"}) for minute, _, _ in misses]
    slow = rule("cpu > 80", hold="30m")
    (new,) = changes(advise([slow], {"cpu@nas": series(*misses)}, logged)).values()
    assert (new["expr"], new["for"]) == ("cpu > 80", "5m")  # 10m would only just catch them


def test_a_condition_that_keeps_breaking_off_in_outages_is_bridged(advise):
    starts = (3000, 9000, 15_000)
    misses = [(start + n * 20, 15, 95) for start in starts for n in range(6)]
    logged = [incident(start, start + 120, labels={"host": "nas"}) for start in starts]
    slow = rule("cpu > 80", hold="30m")
    (new,) = changes(advise([slow], {"cpu@nas": series(*misses)}, logged)).values()
    assert (new["expr"], new["for"]) == ("max_over_time(cpu[10m]) > 80", "30m")


def test_a_sharper_rule_is_not_recommended_where_chance_could_explain_it(advise):
    # These fill half of the time, so any two firings would likely meet them.
    logged = [incident(start, start + 5000, labels={"host": "nas"}) for start in (3000, 12_000)]
    metrics = {"cpu@nas": series((3000, 5000, 75), (12_000, 5000, 75))}
    result = advise([rule("cpu > 80")], metrics, logged).json
    assert "R" not in changes_of(result) and "chance" in result["not_applied"][0]["caveat"]


def changes_of(advice):
    return [change["rule"] for change in advice["changes"]]


@pytest.mark.parametrize("expr", ["cpu_load15 > 80", 'cpu_load1{instance="nas2"} > 80'])
def test_a_guess_by_spelling_is_not_written_unasked(advise, expr):
    result = advise([rule(expr)], {"cpu_load1@nas": series()}, []).json
    assert not result["changes"] and "guess" in result["not_applied"][0]["caveat"]


def test_rules_whose_exporter_is_not_scraped_are_one_line(advise):
    rules = [rule("cpu > 80"), rule("zfs_errors > 0", "A"), rule("zfs_pool_free < 1", "B")]
    result = advise(rules, {"cpu@nas": series()}, []).json
    assert result["not_applicable"] == {"zfs_*": ["A", "B"]} and not result["not_applied"]


def test_a_selector_that_stopped_matching_is_reported_and_followed(advise):
    old, new = series(), series()
    old[LENGTH // 2 :] = new[: LENGTH // 2] = np.nan
    rules, others = [rule("heat_celsius > 80")], {"up@nas": series()}
    gone = advise(rules, {"heat_celsius@nas": old, **others}, []).json
    assert "stopped matching" in gone["not_applied"][0]["remarks"][0]
    renamed = advise(rules, {"heat_celsius@nas": old, "hw_heat_celsius@nas": new, **others}, [])
    assert changes(renamed)["R"]["expr"] == "heat_celsius > 80\nor hw_heat_celsius > 80"


def test_an_annotation_follows_a_label_that_the_selector_had_wrong(cli, write):
    servers.program("prometheus")
    text = metrics_file({"memory@db": series()}).replace("instance", "name", 1)
    old = rule('memory{container_name!=""} > 80')
    old["annotations"] = {"summary": "{{ $labels.container_name }} is full"}
    write("r.yml", rule_file(old, interval="5m"))
    cli("advise", "r.yml", "--write", "--also=all", metrics=write("m.csv", text))
    assert "{{ $labels.name }} is full" in Path("r.yml").read_text()


def test_a_selector_follows_a_label_value_that_was_renamed(advise):
    old, new = series(), series()
    old[LENGTH // 2 :] = new[: LENGTH // 2] = np.nan
    metrics = {"heat@nas": old, "heat@storage": new, "heat@pi": series()}
    result = advise([rule('heat{instance="nas"} > 80')], metrics, [])
    assert changes(result)["R"]["expr"] == 'heat{instance=~"nas|storage"} > 80'


def test_a_new_rule_never_lands_in_a_group_for_loki(advise):
    logs = "  - name: logs\n    rules:\n      - alert: Panic\n"
    logs += """        expr: count_over_time({job="a"} |= "panic" [5m]) > 0\n"""
    metrics = {"cpu@nas": series(), "flag@pi": series(), "link@nas": series((9000, 120, 4))}
    advise(RULES + logs, metrics, [FIRE], "--write")
    text = Path("r.yml").read_text()
    assert text.endswith(logs) and "LinkLow" in text


def test_files_are_written_all_or_none_and_keep_their_links_and_mode(write, monkeypatch):
    first, second = write("a.yml", "a"), write("b.yml", "b")
    first.chmod(0o640)
    Path("link.yml").hardlink_to(first)
    overwrite_all({first: b"longer"})
    assert Path("link.yml").read_text() == "longer" and first.stat().st_mode & 0o777 == 0o640

    failures = iter([None, OSError(28, "No space left on device")])

    def fsync(_):
        if failure := next(failures, None):
            raise failure

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match=r"b\.yml: No space.*no file was changed"):
        overwrite_all({first: b"1", second: b"2"})
    assert (first.read_text(), second.read_text()) == ("longer", "b")

    second.chmod(0o444)
    if os.geteuid() == 0:
        os.chown(second, 65534, 65534)
    with pytest.raises(InputError, match="read-only"):
        overwrite_all({first: b"1", second: b"2"})
    assert first.read_text() == "longer"


def test_a_range_with_no_samples_is_an_error_and_no_dead_rule(tmp_path, cli, write):
    rules = write("r.yml", rule_file(rule("up == 0")))
    with servers.prometheus(tmp_path / "p", {"up": samples([1] * 100)}) as server:
        assert "there are no samples" in cli("advise", rules, prometheus=server.url, status=2).err


def test_a_critical_rule_with_no_metric_is_called_dead(advise):
    rules = [rule("cpu > 80"), rule("ups_on_battery == 1", "Ups", labels={"severity": "critical"})]
    result = advise(rules, {"cpu@nas": series()}, []).json
    assert [(each["rule"], each["finding"]) for each in result["not_applied"]] == [("Ups", "dead")]
    assert not result["not_applicable"]


def test_a_counter_with_a_sample_every_five_minutes_gets_a_draft(cli, write):
    servers.program("prometheus")
    errors = series((9000, 120, 4000)).cumsum()
    files = {"metrics": write("m.csv", metrics_file({"errors_total@nas": errors}))}
    found = cli("explain", "Fire", incidents=write("i.json", [FIRE]), **files).out
    assert re.search(r"expr: rate\(errors_total\[(5|15)m\]\) >", found)
    assert "{{ $labels.instance }}" in found


def test_one_forgotten_outage_does_not_hide_the_series_that_tells_of_a_logged_one(cli, write):
    latency = series((9000, 120, 400), (7000, 120, 1000))
    files = {"metrics": write("m.csv", metrics_file({"latency@nas": latency}))}
    found = cli("explain", "Fire", incidents=write("i.json", [FIRE]), format="json", **files).json
    assert found["series"][0]["calm"][1] < 50 and found["draft"]


def test_short_lived_pods_cost_only_their_own_samples(tmp_path, cli, write):
    rules = write("r.yml", rule_file(rule("cpu > 80", hold="2m"), interval="1m"))
    config = write("c.yml", {"limits": {"tune_points": 20_000}})
    with servers.prometheus(tmp_path / "p", lab.cron_pods(200, 10 * 1440)) as server:
        given = {"prometheus": server.url, "end": at(10 * 1440), "config": config}
        advice = cli("advise", rules, format="json", **given).json
    assert advice["firings"] == {"before": 200, "after": 0}


def test_a_second_exporter_extends_the_rule_for_the_first(tmp_path, cli, write):
    jobs = [rule(f'load{{job="{job}"}} > 80', job.upper()) for job in ("a", "b")]
    scraped = {
        f'{name}{{job="{job}"}}': samples([1] * 200) for name in ("up", "load") for job in "ab"
    }
    with servers.prometheus(tmp_path / "p", scraped) as server:
        given = {"prometheus": server.url, "end": at(199), "format": "json"}
        (first,) = cli("advise", write("r.yml", rule_file(jobs[0])), **given).json["changes"]
        (second,) = cli("advise", write("r.yml", rule_file(*jobs, *first["new"])), **given).json[
            "changes"
        ]
    assert (first["rule"], first["new"][0]["expr"]) == ("ExporterDown", 'up{job="a"} == 0')
    assert (second["rule"], second["new"][0]["expr"]) == ("ExporterDown", 'up{job=~"a|b"} == 0')


def test_false_alarms_that_nobody_has_judged_are_not_given_as_zero(advise, write):
    config = write("c.yml", {"scoring": {"unmatched": "unreviewed"}})
    metrics = {"cpu@nas": series(*bursts(90))}
    advice = advise([rule("cpu > 80")], metrics, [FIRE], "--no-infer", config=config).json
    assert advice["firings"]["before"] > 3
    assert advice["false_alarms"] == {"before": None, "after": None}


def test_a_revert_that_would_lose_another_incident_is_not_recommended(
    advise, cli, write, monkeypatch
):
    brief, slow = (3000, 15, 95), (9000, 120, 80)
    old, new = rule("cpu > 90"), rule("cpu > 70", hold="30m")
    versions = [{"at": at(n), "rule_file": rule_file(each)} for n, each in ((0, old), (99, new))]
    known = {"type": "rule", "rule": "R", "loaded": True, "since": at(0), "versions": versions}
    logged = [
        incident(start, start + length, labels={"host": "nas"})
        for start, length, _ in (brief, slow)
    ]
    cli("import", write("e.json", [known, *logged]))
    monkeypatch.setattr("alertscore.service.clock.now", lambda: T0 + 15 * DAY)
    found = advise([new], {"cpu@nas": series(brief, slow)}, None, infer=True).json
    assert not found["changes"]
    assert [each["finding"] for each in found["not_applied"]] == ["regressed"]
    assert "The change to R lost an incident, and is not reverted." in found["headline"]


def test_one_blip_on_many_hosts_does_not_discard_a_draft(advise):
    lag = series((9000, 120, 400), (20_000, 30, 400))  # too late to have a part in the fit
    metrics = {"cpu@nas": series()} | {f"lag@web{number}": lag for number in range(5)}
    found = advise([rule("cpu > 80")], metrics, [incident(9000, 9120)]).json
    assert [each["finding"] for each in found["not_applied"]] == ["gap"]


def test_a_rule_that_stands_in_two_files_counts_its_firings_once(advise, write):
    servers.program("prometheus")
    backup = [(day * 1440 + 120, 70, 90) for day in range(DAYS)]
    values = {"io@nas": series(*backup, (3 * 1440 + 700, 400, 99))}
    rules = [rule("io > 80", "Io")]
    once = advise(rules, values).json["headline"]
    assert "1 firing not known to be noise" in once
    older = rules[0] | {"annotations": {"summary": "An older wording"}}
    copy = write("copy.yml", rule_file(older, interval="5m"))
    twice = advise(rules, values, (FIRE,), copy, format="table").out
    assert once in " ".join(twice.split()) and "; removes" not in twice

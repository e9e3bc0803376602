import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from alertscore.service.formats.rules.rule_files import read_rule_paths
from alertscore.service.tuning import plan
from tests.support import servers
from tests.support.data import (
    at,
    cells,
    incident,
    metrics_csv,
    public_data,
    rule,
    rule_file,
    samples,
)

HOSTS = [f"h{n}" for n in range(6)]
RULES = """\
# Ours.
groups:
  - name: g
    rules:
      - alert: R   # noisy
        expr: |
          x{job!="60"}
            > 60  # was 60
        labels: {page: "60"}
"""


def planted(seed=0, minutes=4000, lasting=9):
    """Only a threshold in the 80s with `for` over 3m tells incidents from both kinds of noise."""
    random, series, incidents = np.random.default_rng(seed), {}, []
    for number, host in enumerate(HOSTS):
        values = random.uniform(20, 40, minutes).round(1)
        for first in range(100 + 150 * number, minutes - 200, 950):
            values[first : first + lasting] = 90
            values[first + 200 : first + 260] = 80
            values[first + 400 : first + 404] = 99
            incidents.append(incident(first, first + lasting, labels={"instance": host}))
        series[host] = values.tolist()
    return series, incidents


@pytest.fixture
def tune(cli, write):
    def run(data=None, rules=RULES, **flags):
        series, incidents = data or planted()
        files = {
            "metrics": write("m.csv", metrics_csv(series)),
            "incidents": write("i.json", incidents),
        }
        result = cli(
            "tune", write("rules.yml", rules), **files | {"rule": "R", "format": "json"} | flags
        )
        return result if "status" in flags or "format" in flags else result.json

    return run


def settings(candidate):
    return candidate["threshold"], candidate["for_seconds"]


@pytest.mark.parametrize("split", ["time", "group", "stratified-group"])
def test_a_planted_rule_is_found_recommended_and_written(tune, split):
    result = tune(split=split, write=True, force=True)
    assert (settings(result["best"]), result["recommendation"]["action"]) == ((80, 300), "change")
    assert result["held_out"]["f1"] == 1 > result["current_held_out"]["f1_interval"][1]
    assert "counts and false pages, with thresholds from 80 to 85" in " ".join(result["notes"])
    assert [fold["overlap"] for fold in result["folds"]] == [0] * (4 if split == "time" else 5)
    assert cells(result["held_out"]) == tuple(
        map(sum, zip(*map(cells, result["folds"]), strict=True))
    )
    assert (cells(result["never_fires"]), cells(result["always_fires"])) == ((0, 0, 24), (0, 6, 24))
    comment = (
        r"      # Tuned on [\d-]+: in replay, false alarms went from 47 to 0, and catches from 24"
        r' to 24.\n      #   It was `x{job!="60"} > 60` and `for: 0s`.\n'
    )
    assert re.subn(comment, "", Path("rules.yml").read_text()) == (
        RULES.replace("> 60  # was 60\n", "> 80  # was 60\n        for: 5m\n"),
        1,
    )


def test_a_tuning_on_a_real_prometheus_passes_the_gate_and_holds_on_another_history(
    cli, write, tmp_path
):
    minutes = 4000 + 8 * 950

    def world(seed):
        series, incidents = planted(seed, minutes, lasting=14)  # so that half is caught too
        stored = {f'x{{instance="{host}"}}': samples(values) for host, values in series.items()}
        flags = {"incidents": write(f"{seed}.json", incidents), "end": at(minutes)}
        return servers.prometheus(tmp_path / str(seed), stored), flags

    rules, old = write("rules.yml", RULES), write("old.yml", RULES)
    server, flags = world(0)
    with server:
        flags["prometheus"] = server.url
        # Under three days show no habit, so the gate holds the rule to all that it fires for.
        refused = cli("tune", rules, "--write", **flags | {"end": at(4000)}, status=1)
        assert "simulated failures" in refused.err and Path(rules).read_text() == RULES
        tuned = cli("tune", rules, "--write", format="json", **flags).json
        cli("replay", rules, "--no-regressions", baseline=old, **flags)
    assert tuned["recommendation"]["action"] == "change"
    server, flags = world(1)
    with server:
        (entry,) = cli("replay", rules, prometheus=server.url, format="json", **flags).json["rules"]
    assert cells(entry) == (len(planted(1, minutes)[1]), 0, 0)


def test_random_incidents_rarely_bring_a_recommendation(tune):
    changes = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        series = {
            h: (50 + 4 * np.convolve(random.normal(size=2500), np.ones(12), "same"))
            .round()
            .tolist()
            for h in HOSTS[:2]
        }
        incidents = [
            incident(int(n), int(n) + 15, labels={"instance": HOSTS[n % 2]})
            for n in random.integers(2400, size=14)
        ]
        current = rule_file(rule(f"x > {(60, 75, 95)[seed % 3]}"))
        result = tune((series, incidents), current, thresholds="55,65,75,85", for_="0s,5m")
        changes += result["recommendation"]["action"] == "change"
    assert changes <= 3


def test_real_hosts_that_no_one_threshold_suits(cli):
    nab = public_data("nab")
    for split in ("time", "group"):
        text = cli(
            "tune",
            nab / "cpu-rules.yml",
            rule="CpuHigh",
            metrics=nab / "cpu.csv",
            incidents=nab / "cpu-incidents.csv",
            split=split,
        ).out
        assert "Keep your rule: even tuned" in text and text.index("Held out") < text.index(
            "In sample"
        )


@pytest.mark.parametrize(
    "expr",
    ["x > 60", "(-60 > -x) unless on(instance) off", "x > 60 or off", "count(x > 60)", "x == 90"],
)
def test_each_candidate_counts_as_a_replay_of_it(cli, write, tmp_path, expr):
    series, incidents = planted()
    data = {f'x{{instance="{host}"}}': samples(values) for host, values in series.items()}
    data['off{instance="h1"}'] = samples([1] * 900, start=1000)
    sign = "-" if "-" in expr else ""
    grid = {} if "==" in expr else {"thresholds": f"{sign}85,{sign}95"}
    namesake = rule("x > 98", labels={"severity": "page"})
    with servers.prometheus(tmp_path / "p", data) as server:
        source = {
            "prometheus": server.url,
            "incidents": write("i.json", incidents),
            "format": "json",
        }
        file = write("rules.yml", rule_file(rule(expr), namesake))
        result = cli(
            "tune", file, pick=1, for_="0s,5m", keep_firing_for="0s,4h", folds=2, **grid, **source
        ).json

        def replayed(candidate, span):
            changed = (
                expr
                if candidate["threshold"] is None
                else expr.replace(f"{sign}60", f"{candidate['threshold']:g}")
            )
            durations = {
                key: f"{candidate[key + '_seconds']}s" for key in ("for", "keep_firing_for")
            }
            file = write("candidate.yml", rule_file(rule(changed, **durations), namesake))
            entry = cli("replay", file, start=span["start"], end=span["end"], **source).json[
                "rules"
            ][0]
            return cells(entry), entry["time"]

        for candidate in result["candidates"]:
            assert (cells(candidate), candidate["time"]) == replayed(candidate, result)
        assert len(result["candidates"]) == (4 if "==" in expr else 9)


def test_no_choice_sees_its_test_part(tune):
    series, incidents = planted()
    before = tune((series, incidents))
    changed = {
        host: values[:3300] + [v * 77.7 for v in values[3300:]] for host, values in series.items()
    }
    after = tune((changed, incidents))
    early = [
        n
        for n, fold in enumerate(before["folds"])
        if fold["train"]["end"] < incident(3300)["start"]
    ]
    assert len(early) == 4 and before["candidates"] != after["candidates"]
    assert [fold["chosen"] for fold in before["folds"]] == [
        fold["chosen"] for fold in after["folds"]
    ]
    assert all(fold["train"]["end"] < fold["test"]["start"] for fold in before["folds"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, (95, 0)),
        ({"beta": 3}, (70, 0)),
        ({"miss_cost": 20}, (70, 0)),
        ({"page_cost": 10}, (95, 0)),
        ({"budget": 5}, (95, 0)),
        ({"budget": 99}, (70, 0)),
        ({"beta": 3, "max_detection": "1m", "for_": "2m,0s"}, (70, 0)),
    ],
)
def test_the_cost_of_being_wrong_picks_the_winner(tune, flags, expected):
    values, incidents = [10] * 6000, []
    for number, first in enumerate(range(100, 5900, 200)):
        values[first : first + 5] = [99 if number % 5 == 0 else 80] * 5
        incidents += [incident(first, first + 5)] * (number % 5 == 0 or number in (1, 2))
    result = tune(
        ({"a": values}, incidents),
        rule_file(rule("x > 70")),
        **{"thresholds": "70,95", "for_": "0s"} | flags,
    )
    assert settings(result["best"]) == expected
    assert [c["events"]["tp"] for c in result["front"]] == [6, 8]


def test_few_incidents_are_an_answer_and_nothing_is_written(tune):
    series, incidents = planted()
    for count in (0, 1, 3):
        result = tune((series, incidents[:count]), write=True, html="page.html")
        assert result["recommendation"]["action"] == "too few incidents"
    assert Path("rules.yml").read_text() == RULES
    assert "Too few incidents" in tune((series, []), format="table").out


def test_groups_that_share_an_incident_stay_together(tune):
    series, incidents = planted()
    result = tune((series, incidents), split="group", folds=6)
    assert [fold["test"]["groups"] for fold in result["folds"]] == [1] * 6
    error = tune(
        (series, [*incidents, incident(50, 55, title="power cut")]), split="group", status=2
    ).err
    assert "too few" in error and "'power cut' tie groups together" in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"group_by": "instanse"}, "did you mean 'instance'"),
        ({"split": "group", "folds": 9}, "use --folds 6"),
        ({"rule": "r1"}, "no alerting rule"),
        ({"for_": "5"}, "--for: '5' is not a duration"),
        ({"thresholds": "nan"}, "--thresholds"),
        ({"beta": 2, "budget": 1}, "one objective"),
        ({"thresholds": ",".join(map(str, range(5000)))}, "limits.tune_candidates"),
        ({"rules": rule_file(rule("x > 1 or x < 0"))}, "--pick (1: x > 1; 2: x < 0)"),
    ],
)
def test_what_cannot_be_tuned_says_what_to_do(tune, flags, words):
    assert words in tune(status=2, **flags).err


def test_an_aliased_expression_is_left_alone(tune):
    rules = "- {alert: S, expr: &e x > 60}\n- {alert: R, expr: *e}\n"
    assert "alias" in json.loads(tune(rules=rules, write=True, status=2).out)["notes"][-1]
    assert Path("rules.yml").read_text() == rules


def test_the_curves_have_one_sample_per_series_and_step(tune):
    series, incidents = planted()
    low = {host: [-v for v in values] for host, values in series.items()}
    curves = tune((low, incidents), rule_file(rule("x < -60")))["curves"]
    values = np.array(list(series.values()))
    positive = (values == 90) | np.roll(values == 90, 1, axis=1)
    assert curves["base_rate"] == pytest.approx(positive.mean())
    assert curves["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(positive.ravel(), values.ravel())
    )


def test_a_rule_that_never_stops_catches_nothing_in_any_fold(tune):
    incidents = [incident(n, n + 30) for n in range(100, 850, 75)]
    result = tune(
        ({"a": [90] * 900}, incidents),
        rule_file(rule("x > 80", hold="15m")),
        thresholds="80",
        for_="15m",
    )
    assert (cells(result["current"]), cells(result["held_out"])) == ((0, 1, 10), (0, 4, 8))


def test_since_cuts_a_tuning_as_it_cuts_a_replay(tune, cli, write):
    config = write("c.yml", {"scoring": {"since": incident(95)["start"]}})
    result = tune(({"a": [90] * 900}, [incident(100, 130), incident(400, 430)]), config=config)
    entry = cli(
        "replay", "rules.yml", metrics="m.csv", incidents="i.json", config=config, format="json"
    ).json["rules"][0]
    assert (cells(result["current"]), result["current"]["time"]) == ((0, 0, 2), entry["time"])


def test_a_sliver_of_a_false_page_does_not_delay_every_incident(tune):
    values, incidents = np.full(12_000, 30.0), []
    for first in range(300, 11_500, 600):
        values[first : first + 20] = 95
        values[first + 200 : first + 204] = 85
        incidents.append(incident(first, first + 20, labels={"instance": "h0"}))
    del incidents[7]  # an outage that nobody logged
    rules = rule_file(rule("x > 80"))
    tune(({"h0": values.tolist()}, incidents), rules, write=True, status=0)
    (written,) = read_rule_paths([Path("rules.yml")])
    assert written.rule.hold == 0 and 85 <= float(written.rule.expr.split()[-1]) < 95


@pytest.mark.parametrize("page", ["i.json", "missing/page.html"])
def test_a_bad_path_for_the_page_is_refused_before_the_rule_is_written(tune, page):
    assert "--html" in tune(html=page, write=True, force=True, status=2).err
    assert Path("rules.yml").read_text() == RULES


@pytest.mark.parametrize("late", [0, 1000])
def test_sampling_a_large_rules_curves_changes_no_count(cli, write, tmp_path, monkeypatch, late):
    series, incidents = planted()
    series["h0"][:late] = [None] * late
    data = {f'x{{instance="{host}"}}': samples(values) for host, values in series.items()}
    file = write("rules.yml", rule_file(rule("x > 60")))
    flags = {"incidents": write("i.json", incidents), "thresholds": "85,95", "format": "json"}
    with servers.prometheus(tmp_path / "p", data) as server:
        whole = cli("tune", file, prometheus=server.url, **flags).json
        monkeypatch.setattr(plan, "_SAMPLED_FROM", 10_000)
        monkeypatch.setattr(plan, "_SAMPLE", 5000)
        sampled = cli("tune", file, prometheus=server.url, **flags).json
    assert whole.pop("curves")["sampled_every_seconds"] is None
    assert sampled.pop("curves")["sampled_every_seconds"] > 60
    assert sampled == whole


def test_one_of_several_rules_is_said_to_be_judged_on_every_incident(tune):
    rules = "- {alert: R, expr: x > 60}\n- {alert: Other, expr: x < 0}\n"
    assert any("against every unassigned" in note for note in tune(rules=rules)["notes"])


def test_with_no_incident_no_candidate_is_called_best(tune):
    series, _ = planted()
    text = tune((series, []), format="table", html="page.html").out
    for shown in (text, Path("page.html").read_text()):
        assert "Too few incidents to choose" in shown and "In sample" not in shown


def test_a_lone_rule_that_answers_for_every_incident_is_told_so(tune):
    assert any("judged against every unassigned incident" in note for note in tune()["notes"])

"""Each rule's own breach: the proof that it can fire, and what the gate makes of it."""

import pytest

from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.replay.simulation import batches
from tests.support import servers
from tests.support.data import T0, rule, rule_file, samples

LENGTH = 5 * 1440
HOSTS = [f'job="node",instance="{host}"' for host in ("nas", "pi")]


def steady(level):
    return samples([level] * LENGTH)


def counting(per_minute):
    return samples([per_minute * n for n in range(LENGTH)])


SERIES = {
    f"{name}{{{host}}}": values
    for host in HOSTS
    for name, values in {
        "up": steady(1),
        "temp": steady(40.5),
        "fan": steady(900),
        "state": steady(1),
        "used_bytes": steady(300),
        "size_bytes": steady(1000),
        "errors_total": steady(0),
        "jobs_total": counting(10),
        "last_run_timestamp_seconds": samples([T0 / 1000 + n // 60 * 3600 for n in range(LENGTH)]),
        "load": samples([8 if n % 700 in range(100, 104) else 1 for n in range(LENGTH)]),
    }.items()
}
SERIES |= {
    f'latency_seconds_bucket{{{HOSTS[0]},le="{bound}"}}': counting(60)
    for bound in ("0.1", "1", "10", "+Inf")
}
SERIES['pushed{job="backup"}'] = steady(3)
CAN_FIRE = [
    "temp > 55",
    "temp < 5",
    "temp > 80 < 85",
    "state == 3",
    "used_bytes / size_bytes > 0.8",
    "increase(errors_total[10m]) > 0",
    "rate(jobs_total[10m]) == 0",
    "time() - last_run_timestamp_seconds > 86400",
    "time() - timestamp(fan) > 100 or absent(fan)",
    "changes(state[30m]) > 5",
    "deriv(temp[5m]) > 0.1",
    "temp > 55 and fan < 100",
    "temp > 55 and on () (hour() >= 2 and hour() < 4)",
    "histogram_quantile(0.9, rate(latency_seconds_bucket[5m])) > 2",
]
CANNOT_FIRE = [
    "used_bytes / size_bytes > 80",
    'temp > 55 and ALERTS{alertname="Other"} != 1',
    "up > 1",
    "temp > 55 and temp < 50",
    'temp > 55 and label_replace(fan, "kind", "fan", "", "")',
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES) as process:
        yield process


@pytest.fixture(autouse=True)
def _later(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)


@pytest.mark.parametrize("batched", [True, False])
def test_a_rule_is_made_to_fire_if_and_only_if_it_can(cli, write, server, batched, monkeypatch):
    if not batched:
        monkeypatch.setattr(batches, "BATCH_SAMPLES", 0)
    exprs = [*CAN_FIRE, *CANNOT_FIRE, "volts > 1", "rate(temp) > 1"]
    file = write("r.yml", rule_file(*(rule(e, f"R{n}", "10m") for n, e in enumerate(exprs))))
    result = cli("drill", file, prometheus=server.url, failure="own_breach", format="json").json
    outcomes = dict(zip(exprs, (each["outcome"] for each in result["rules"]), strict=True))
    assert outcomes == {
        **dict.fromkeys(CAN_FIRE, "fired"),
        **dict.fromkeys(CANNOT_FIRE, "not_fired"),
        "volts > 1": "dead",
        "rate(temp) > 1": "unknown",
    }
    assert 55 < float(result["rules"][0]["detail"].removeprefix("if temp is ")) < 58
    assert result["headline"] == f"Of {len(exprs)} rules, {len(CAN_FIRE)} fired in a simulation."


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("temp > 55", "temp > 550", "temp is 5"),
        ("temp > 55", "temp > 60", "temp is 5"),
        ("temp > 55", 'temp{instance="nas"} > 55', "pi"),
        ("temp > 55", "temp > 55 < 100", "at once"),
        ("temp > 55", "temp > 55 and on () day_of_month() < 8", "on dates such as"),
        ("temp > 55", "temp > 55 and on () day_of_week() > 0", "Sunday"),
        ("temp > 55", "min_over_time(temp[9m]) > 55", "break every"),
        ("temp > 55 or fan < 100", "temp > 55", "fan is"),
        ("up == 0", "up == 0 and on () count(up == 0) == 1", "in two places at once"),
        (  # it tells the two hosts apart, which must not take away the drill on both
            "up == 0",
            '(up{instance="nas"} == 0 or up{instance!="nas"} == 0) and on () count(up == 0) == 1',
            "in two places at once",
        ),
        ("max(temp) > 55", 'max(temp{instance="nas"}) > 55', "for one series"),
        ("max(temp) > 55", "avg(temp) > 55", "for one series"),
        ("temp > 55", "temp > 55 and on (instance) latency_seconds_bucket", "unnoticed on pi"),
        ("abs(temp) > 55", "temp > 55", "temp is -5"),
        ("state != 1", "state > 1", "state is 0"),
        ("temp > 55 or count(fan) > 5", "temp > 55", "old branch"),
        ('count(pushed{job="backup"}) > 5', 'count(pushed{job="backup"}) > 50', "untested"),
        ("max(temp) > 55", "max(temp) >= 55", None),
        ("temp > 55", "max by (instance) (temp) > 55", None),
        ("load > 6 or count(fan) > 5", "load > 9 or count(fan) > 5", None),
        ("load > 6", "load > 60", "load is 1"),
        ("load > 6", "load > 9", None),  # a little beyond its habit
        ("load > 6", "avg_over_time(load[10m]) > 6", None),
        ("temp > 55", "55 < temp", None),
        ("temp > 55", "temp > 50", None),
        ("increase(errors_total[10m]) > 0", "increase(errors_total[10m]) >= 1", None),
        ("used_bytes / size_bytes > 0.8", "100 * used_bytes / size_bytes > 80", None),
        ("used_bytes / size_bytes > 80", "used_bytes / size_bytes > 0.8", None),
    ],
)
def test_the_gate_runs_the_old_rules_breach_on_the_new_one(cli, write, server, old, new, said):
    old, new = (write(f"{n}.yml", rule_file(rule(e, hold="1m"))) for n, e in enumerate((old, new)))
    flags = {"baseline": old, "prometheus": server.url, "status": int(bool(said))}
    assert (said or "No regressions.") in cli("replay", new, "--no-regressions", **flags).out


def test_rules_whose_names_begin_with_the_same_word_each_show_their_lost_breach(cli, write, server):
    def rules(name, hot, slow):
        return write(name, rule_file(rule(hot, "Host hot", "1m"), rule(slow, "Host fan", "1m")))

    old, new = rules("old.yml", "temp > 55", "fan < 100"), rules("new.yml", "temp > 60", "fan < 50")
    out = cli("replay", new, "--no-regressions", baseline=old, prometheus=server.url, status=1).out
    assert "temp is" in out and "fan is" in out


def test_a_lost_drill_names_the_rule_that_fails(cli, write, server):
    def rules(name, expr):
        joined = rule("(up == 0) * on (job) up", "Joined", "1m")
        return write(name, rule_file(rule(expr, "Down", "1m"), joined))

    old, new = rules("old.yml", "up == 0"), rules("new.yml", "up == 2")
    flags = {"baseline": old, "prometheus": server.url, "format": "json", "status": 1}
    result = cli("replay", new, "--no-regressions", **flags).json
    losses = {drill["loss"] for drill in result["regressions"]["drills"]["lost"]}
    assert (
        "unnoticed; Prometheus then fails to evaluate Joined, because of duplicate series" in losses
    )


def test_a_label_that_reads_like_another_error_does_not_hide_duplicate_series(cli, write, server):
    odd = 'label_replace(temp, "job", "parse error, query timed out", "", "")'
    file = write("r.yml", rule_file(rule(f"{odd} * on (job) {odd} > 5000", hold="1m")))
    flags = {"prometheus": server.url, "failure": "own_breach", "format": "json", "status": 2}
    assert cli("drill", file, **flags).json["rules"][0]["outcome"] == "fails"


def test_a_gate_does_not_pass_against_a_server_that_has_no_rules(cli, write, server):
    new = write("new.yml", rule_file(rule("temp > 550", hold="1m")))
    refused = cli("replay", new, "--no-regressions", prometheus=server.url, status=2)
    assert "no alerting rules loaded" in refused.err
    assert "nothing to compare" in cli("replay", new, prometheus=server.url, baseline="loaded").err


def test_the_gate_does_not_offer_to_accept_a_syntax_error(cli, write, server):
    old, new = (write(f"{n}.yml", rule_file(rule(e))) for n, e in enumerate(("x > 5", "x >> 5")))
    ran = cli("replay", new, "--no-regressions", baseline=old, prometheus=server.url, status=2)
    assert "parse error" in ran.out and "--accept" not in ran.out

"""On a server, advice reads ahead and shares its queries. That must not change what it says."""

import pytest

from alertscore.service.replay.engine import Engine
from tests.support import servers
from tests.support.data import T0, at, incident, rule, rule_file
from tests.support.worlds import bursts, nightly, series

ONE_RULE = """\
groups:
  - name: g
    interval: 5m
    rules:
      - alert: R
        expr: cpu > 80
"""
SPIKES = [(start + n * 20, 5, 88) for start, _, _ in bursts(88, count=30) for n in range(4)]
VALUES = {
    'cpu{instance="nas"}': series(*nightly(88)),
    'cpu{instance="pi"}': series(*nightly(88, minute=600)),
    'cpu{instance="pve"}': series(),
    'load{instance="nas"}': series(*SPIKES),
    'up{instance="nas",job="node"}': [1] * len(series()),
}


def every_five_minutes(values):
    return {
        name: [(T0 // 1000 + 300 * n, float(value)) for n, value in enumerate(row)]
        for name, row in values.items()
    }


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("p"), every_five_minutes(VALUES)) as server:
        end = at(5 * (len(series()) - 1))
        yield {"prometheus": server.url, "start": at(0), "end": end, "format": "json"}


def new_rules(result):
    (change,) = result.json["changes"]
    return change["new"]


def test_a_rule_that_was_loosened_before_is_searched_as_it_first_was(advise, cli, flags):
    before = {"cpu@nas": series(*nightly(88)), "cpu@pi": series(), "cpu@pve": series()}
    advise(ONE_RULE, before, [], "--write")
    main, copy = new_rules(cli("advise", "r.yml", also="R", **flags))
    assert main["expr"] == 'cpu{instance!~"nas|pi"} > 80' and "hour() >= 10" in copy["expr"]


def test_brief_spikes_that_are_kept_firing_as_one_can_be_averaged_away(cli, write, flags):
    rules = write("r.yml", rule_file(rule("load > 80", keep_firing_for="20m"), interval="5m"))
    (new,) = new_rules(cli("advise", rules, **flags))
    assert new["expr"].startswith("avg_over_time(load[")


def test_a_rule_that_is_too_large_is_asked_for_once(cli, write, flags, monkeypatch):
    read, asked = Engine._read, []

    def counting(engine, rule, *more):
        asked.extend([] if engine.history.bounds() else [rule.expr])
        return read(engine, rule, *more)

    monkeypatch.setattr(Engine, "_read", counting)
    rules = rule_file(rule("cpu > 180"), rule("cpu > 0", name="Big"), interval="5m")
    config = write("c.yml", "limits: {replay_points: 8000}")
    notes = cli("advise", write("r.yml", rules), config=config, **flags).json["notes"]
    assert asked.count("cpu > 0") == 1 and "Big could not be replayed" in notes[0]


def test_recording_rules_alone_get_no_advice(cli, write, flags):
    rules = write("r.yml", rule_file({"record": "a:b", "expr": "cpu"}))
    assert "no alerting rules to advise on" in cli("advise", rules, status=2, **flags).err


def test_an_edit_is_tried_only_on_the_time_in_which_its_rule_has_history(cli, write, tmp_path):
    starts = (3000, 9000, 15_000)
    dips = [(start + n * 20, 15, 1) for start in starts for n in range(6)]
    values = {"up": [1] * len(series()), "jobs": series(*dips)}
    sampled = every_five_minutes(values)
    sampled["imported"] = [(T0 // 1000 + 300 * n, 1.0) for n in range(-600, len(series()))]
    slow = rule("(sum(jobs) or vector(0)) < 10", hold="30m")  # true before `jobs` begins
    rules = write("r.yml", rule_file(slow, rule("imported > 5", name="Older"), interval="5m"))
    logged = write("i.json", [incident(start, start + 120, rules=["R"]) for start in starts])
    with servers.prometheus(tmp_path, sampled) as server:
        flags = {"prometheus": server.url, "start": at(-3000), "end": at(5 * (len(series()) - 1))}
        advice = cli("advise", rules, incidents=logged, format="json", **flags).json
    proposals = [*advice["changes"], *advice["not_applied"]]
    (proposal,) = (proposal for proposal in proposals if proposal["rule"] == "R")
    assert "min_over_time" in proposal["summary"]

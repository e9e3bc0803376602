"""What is asked of a real server for inference."""

import numpy as np

from tests.support import servers
from tests.support.data import by_rule, incident, rule, rule_file, samples

RULES = {
    "Close": ("latency > 5", "5m"),
    "Brief": ("errors > 0", "30m"),
    "Far": ("latency > 50", "5m"),
    "Typo": ("latncy > 1", "0s"),
    "WrongLabel": ('latency{host="nas"} > 9', "0s"),
    "WrongValue": ('latency{job="webs"} > 9', "0s"),
    "NotYet": ('errors{reason="Evicted"} > 0', "0s"),
    "WrongCase": ('errors{reason="Oomkilled"} > 0', "0s"),
    "Absence": ("absent(latency)", "0s"),
}


def history():
    latency = np.random.default_rng(0).normal(1, 0.1, 1400).round(2)
    latency[800:860] = 4
    errors = [int(1000 <= n < 1010) for n in range(1400)]
    return {
        "up": samples([1] * 1400),
        'latency{instance="nas:9100",job="web"}': samples(latency.tolist()),
        'errors{reason="OOMKilled"}': samples(errors),
    }


def test_evidence_is_gathered_once_and_outlives_the_server(tmp_path, db_url, make_app):
    text = rule_file(*(rule(expr, name, hold) for name, (expr, hold) in RULES.items()))
    with servers.prometheus(tmp_path / "p", history(), rules=text) as server:
        app = make_app(db_url, prometheus=server.url)
        app.post(incident(800, 860, id="slow"), incident(-5000, -4000, id="old"))
        app.run("alerts-series", "evidence")
        app.post(incident(1000, 1040, id="later"), incident(300, 340, id="gap"))
        app.run("evidence")
    app.run("evidence")  # it would fail if it asked again
    found = app.send("/api/v1/report", None, "GET")
    assert {
        t["id"]: (t["status"], [s["rule"] for s in t["silent"]]) for t in found["timelines"]
    } == {
        "old": ("left_out", []),
        "gap": ("gap", []),
        "slow": ("missed", ["Close"]),
        "later": ("missed", ["Brief"]),
    }
    assert "rose to 4 against a threshold of 5" in app.client.get("/incident?id=slow").text
    assert app.metric("assumed_misses", rule="Close", window="1d") == 1
    findings = {name: entry["finding"] for name, entry in by_rule(found).items()}
    assert {
        n: f["next_step"].split("`")[-2] for n, f in findings.items() if f["kind"] == "dead"
    } == {
        "Typo": "latency",
        "WrongLabel": 'instance="nas:9100"',
        "WrongValue": "web",
        "WrongCase": "OOMKilled",
    }

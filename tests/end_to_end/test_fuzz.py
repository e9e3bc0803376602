"""Whatever comes in, what goes out is a result or a plain refusal."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alertscore.core.errors import InputError
from alertscore.core.promql.selector import Selector
from alertscore.core.promql.threshold import find_thresholds
from alertscore.core.times import LATEST
from alertscore.service.config_sources import parse_config
from alertscore.service.demo.homelab import CANDIDATE, RULES
from alertscore.service.formats.events.event_files import read_events
from alertscore.service.formats.rules.rule_files import read_rules
from alertscore.service.formats.samples.metric_files import read_metrics
from alertscore.service.formats.text import Document
from alertscore.service.formats.timestamps import TimeReader
from tests.support import servers
from tests.support.data import alert, incident

PIECES = [
    *"\n\r\t ,;:\"'{}[]()<>=!-+&*#|.%\\0179eT",
    "\0",
    "é",
    "null",
    "- ",
    "<<",
    "1e999",
    "{{",
    "}}",
    "!!set ",
    "? ",
    "\\ud800",
]


@st.composite
def damaged(draw, *texts):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start]
            + draw(st.sampled_from(["", *PIECES]))
            + text[start + draw(st.integers(0, 6)) :]
        )
    return text


FUZZ = settings(max_examples=200)
CSV = (
    "type;start;end;rules;host;_extra\nincident;25/03/2026 2:30 "
    'PM;1774450800;a,b;x;"{""link"": ""y""}"\n'
)
REPLY = (
    '{"status":"success","data":{"result":[{"metric":{"a":"b"},"values":[[60,"1"],[120,"NaN"]]}]}}'
)


@FUZZ
@given(
    damaged(
        CSV,
        json.dumps([alert(1, 2), incident(1, labels={"a": 1})]),
        "- {start: 2026-03-01, labels: &a {b: c}}\n- {type: rule, rule: R, lead: 1m}\n",
    )
)
def test_event_files(text):
    with suppress(InputError):
        assert all(
            0 <= report.start < LATEST
            for report in read_events(Document("f", text), TimeReader()).reports
        )


@FUZZ
@given(
    damaged(
        REPLY,
        "timestamp;metric;value\n60;x;1,5\n120;x;2\n",
        'Time,"x{a=""b""}"\n2026-03-01 10:00,1.5\n',
    )
)
def test_metric_files(text):
    with suppress(InputError):
        for series in read_metrics(Document("f", text), TimeReader(), lambda _: None):
            assert (series.times[1:] > series.times[:-1]).all()


@FUZZ
@given(damaged(CANDIDATE + "  labels: {a: '{{ $labels.b | toUpper }}'}\n", RULES[:220]))
def test_rule_files(text):
    with suppress(InputError):
        for entry in read_rules(Document("f", text)):
            entry.rule.check()
            assert "alertname" not in entry.rule.alert_labels({"b": "c"})


@FUZZ
@given(
    damaged(
        "prometheus: http://a:b@c:1/d\nrules: {R: {covers: 'a=~\"b\"', since: "
        "2026-03-01}}\nwindows: [1d]\ntimezone: UTC\n"
    )
)
def test_config_files(text):
    with suppress(InputError):
        for data in Document("f", text).yaml_values():
            assert not isinstance(data, dict) or parse_config(data).windows


@FUZZ
@given(damaged('(rate(x{a=~"b|c"}[5m]) * 2 > 3 * (4 + 5)) and on(a) 7 <= y', 'a=~"b.*", c!="d"'))
def test_expressions(text):
    for threshold in find_thresholds(text):
        assert "123" in threshold.with_value(123)
    with suppress(InputError):
        assert Selector.parse(text).matches({"a": "b"}) in (True, False)


@FUZZ
@given(
    damaged(
        "Wed, 25 Mar 2026 14:30:00 GMT+2",
        "25.03.2026 14:30",
        "2 hours ago",
        "2026-03-25T14:30:00.5+01:00",
        "1774449000",
    )
)
def test_times(text):
    with suppress(InputError):
        assert 0 <= TimeReader(now=10**12).read(text) < LATEST


@pytest.mark.parametrize("db_url", ["sqlite", "postgresql"], indirect=True)
def test_schemathesis_finds_no_server_error(tmp_path, db_url):
    with servers.service(tmp_path, f"--db={db_url}") as server:
        options = (
            "--checks not_a_server_error --phases fuzzing --max-examples 10 --seed 1 --no-color"
        )
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            server.url + "/openapi.json",
            *options.split(),
        ]
        ran = subprocess.run(command, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout[-6000:]
        assert server.get("/api/v1/events").json()["events"]
        assert server.get("/").status_code == server.get("/metrics").status_code == 200
    assert "Traceback" not in server.log.read_text()

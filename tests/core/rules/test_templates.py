import json
import subprocess
from pathlib import Path

import pytest

from alertscore.core.errors import InputError
from alertscore.core.labels import format_labels
from alertscore.core.rules.rule import Rule
from alertscore.core.rules.templates import expand
from tests.support.data import rule, rule_file
from tests.support.servers import program

SERIES = {"instance": "nas.lan:9100", "room": "attic", "job": "node"}
TEMPLATES = [
    '{{ if eq $labels.room "cellar" "attic" }}hot{{ else }}cold{{ end }}',
    '{{ if $labels.none }}a{{ else if match "^no" .Labels.job }}b{{ else }}c{{ end }}',
    "{{ with $labels.room -}} in {{ . | title }} {{- else }}nowhere{{ end }}",
    '{{ if and (ne $labels.job "x") (not $labels.none) }}both{{ end }}',
    '{{ reReplaceAll "([a-z]+)\\\\..*" "${1}-$1" $labels.instance }}',
    "{{ $labels.instance | reReplaceAll `:\\d+` `}}` | toUpper }}",
    '{{ or $labels.none "fallback" }}/{{ index $labels "job" }}{{/* a remark */}}',
    '{{ printf "%s@%v" $labels.job $externalLabels.site }}',
    "{{ $labels.instance | stripDomain }} {{ stripPort $labels.instance }}",
    "{{ if gt $value 90.0 }}critical{{ else }}warning{{ end }}",
]


def test_templates_give_what_prometheus_gives():
    labels = {f"l{n}": text for n, text in enumerate(TEMPLATES)}
    ours = Rule(name="R", expr="x", labels=labels, external_labels={"site": "home"})
    test = {
        "interval": "1m",
        "external_labels": ours.external_labels,
        "input_series": [{"series": "x" + format_labels(SERIES), "values": "95"}],
        "alert_rule_test": [
            {
                "eval_time": "0m",
                "alertname": "R",
                "exp_alerts": [{"exp_labels": ours.alert_labels(SERIES, 95)}],
            }
        ],
    }
    Path("rules.yml").write_text(rule_file(rule("x", labels=labels)))
    Path("test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    ran = subprocess.run(
        [program("promtool"), "test", "rules", "test.yml"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ $value }}", "whenever the value changes"),
        ('{{ query "up" }}', "cannot be replayed"),
        ("{{ if $labels.a }}x", "not valid"),
        ("{{ end }}", "not valid"),
        ("{{ toUpper }}", "not valid"),
        ("{{ " + "(" * 400 + " }}", "more than 300 words"),
    ],
)
def test_what_cannot_be_replayed_says_why(template, message):
    with pytest.raises(InputError, match=message):
        expand(template, {})


@pytest.mark.parametrize(
    ("selector", "reads"),
    [
        ('{__name__=~"ALERTS", alertname="R"}', True),
        ('ALERTS{host="nas"}', True),
        ('ALERTS{alertname="Other"}', False),
        ('ALERTS{severity="critical"}', False),
    ],
)
def test_a_rule_may_read_its_own_alerts_by_any_name_or_templated_label(selector, reads):
    labels = {"host": "{{ $labels.instance }}", "severity": "warning"}
    assert Rule(name="R", expr=f"x > 1 or {selector}", labels=labels).reads_own_alerts == reads

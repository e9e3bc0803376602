"""Advice and the gate for kube-prometheus-stack's real rules, on a small generated cluster."""

import json
import os
import subprocess
from datetime import date
from pathlib import Path

import pytest
import yaml

from alertscore.core.errors import InputError
from alertscore.core.rules.rule import Rule, Ruler
from alertscore.core.times import MINUTE
from alertscore.service import clock
from alertscore.service.advice.chart_values import ChartValues
from alertscore.service.advice.result import Proposal, Replacement
from alertscore.service.charts import kube_prometheus_stack, victoria_metrics_stack
from alertscore.service.charts.installed import Installed
from alertscore.service.config_sources import parse_config
from alertscore.service.formats.file_edits import diff
from alertscore.service.formats.rules.loaded_rules import LoadedGroup
from alertscore.service.formats.rules.rule_files import rules_in
from alertscore.service.formats.rules.values_files import values_in, with_settings
from alertscore.service.formats.text import Document
from alertscore.service.formats.yaml_edits import Setting
from alertscore.service.history.prometheus import PrometheusHistory
from tests.support import servers
from tests.support.data import T0, public_data, samples

LENGTH = 6 * 1440
NODE = 'job="node-exporter",instance="n1"'
JOBS = ("apiserver", "kubelet", "kube-controller-manager")
SERIES = {
    **{f'up{{job="{job}",metrics_path="/metrics"}}': samples([1] * LENGTH) for job in JOBS},
    f"up{{{NODE}}}": samples([1] * LENGTH),
    f"node_load1{{{NODE}}}": samples([3 if 120 <= n % 1440 < 150 else 0.5 for n in range(LENGTH)]),
    f'node_cpu_seconds_total{{{NODE},cpu="0",mode="idle"}}': samples(
        [50 * n for n in range(LENGTH)]
    ),
}
VALUES = "# My cluster\ngrafana:\n  enabled: true  # for now\n\ndefaultRules:\n  disabled: {}\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With each object in a file that is named as the operator names it."""
    folder = tmp_path_factory.mktemp("p")
    rendered = public_data("kube-prometheus-stack/rules.yaml").read_text()
    for each in filter(None, yaml.safe_load_all(rendered)):
        (folder / f"monitoring-{each['metadata']['name']}-1a2b.yaml").write_text(
            json.dumps(each["spec"])
        )
    with servers.prometheus(folder, SERIES, {"rule_files": ["monitoring-*.yaml"]}) as process:
        yield process


@pytest.fixture(autouse=True)
def _later(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: T0 + LENGTH * MINUTE)


def test_advice_is_values_that_pass_the_gate(server, cli, write):
    text = cli("advise", prometheus=server.url).out
    assert "Values for kube-prometheus-stack" in text and len(text) < 6000, text

    cli("advise", write("values.yaml", VALUES), "--write", prometheus=server.url)
    written = Path("values.yaml").read_text()
    values = yaml.safe_load(written)
    assert written.startswith(VALUES.removesuffix(" {}\n"))
    assert values["kubeScheduler"] == values["kubeProxy"] == {"enabled": False}
    assert "kubeControllerManager" not in values
    assert values["defaultRules"] == {"disabled": {"NodeSystemSaturation": True}}
    assert "# NodeSystemSaturation from kube-prometheus-stack, changed." in written
    flags = {"baseline": write("old.yaml", VALUES), "prometheus": server.url}
    assert "No regressions" in cli("replay", "values.yaml", "--no-regressions", **flags).out

    if os.environ.get("CHART"):
        require_as_rendered(server, Document("values.yaml", written), "kube-prometheus-stack")


def installed_on(server):
    return Installed.on(PrometheusHistory(parse_config({"prometheus": server.url}).prometheus))


def require_as_rendered(server, values, release):
    """With `make test-chart`: Helm gives the rules that are replayed, in distinct objects."""
    command = ["helm", "template", release, os.environ["CHART"], "-n", "monitoring", "-f", "-"]
    done = subprocess.run(command, input=values.text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    objects = [o for o in yaml.safe_load_all(done.stdout) if o and o["kind"] == "PrometheusRule"]
    assert len({each["metadata"]["name"] for each in objects}) == len(objects)
    # Expressions name the release's own jobs, and the server has those of the usual release.
    text = yaml.safe_dump_all(objects)
    rendered, replayed = rules_in("rendered", text), installed_on(server).rules(values)
    assert sorted(rule.name for rule in rendered) == sorted(rule.name for rule in replayed)
    if release == "kube-prometheus-stack":
        assert [r.name for r in rendered if not any(map(r.is_like, replayed))] == []


ALIKE = ("NodeFilesystemAlmostOutOfSpace", "NodeFilesystemAlmostOutOfFiles")
DISABLED = """\
defaultRules:
  disabled: {KubeSchedulerDown: true, TargetDown: "false", Watchdog: 1, KubeJobFailed: off}
kubeProxy: {enabled: "false"}
"""


@pytest.mark.parametrize("release", ["p", "prometheus", "a-release-with-a-very-long-name-indeed"])
def test_rules_are_disabled_and_copied_as_helm_does_it(server, release):
    chart = kube_prometheus_stack.CHART
    copies = [chart.adding([Rule(name=name, expr="x")], True, ALIKE) for name in ALIKE]
    values = with_settings(Document("v", DISABLED), [*copies, *map(chart.disabling, ALIKE)])
    names = {rule.name for rule in installed_on(server).rules(values)}
    assert names.isdisjoint({"KubeSchedulerInstanceUnreachable", "TargetDown", "Watchdog"})
    assert names.issuperset({"KubeJobFailed", "KubeProxyDown", *ALIKE})
    assert len({copy.path[1][:36] for copy in copies}) == 2
    if os.environ.get("CHART"):
        require_as_rendered(server, values, release)


def test_the_gate_fails_a_loss_and_what_it_cannot_judge(server, cli, write):
    new = {
        "defaultRules": {"disabled": {"TargetDown": True}, "rules": {"etcd": False}},
        "nodeExporter": {"enabled": False},
    }
    flags = {"baseline": write("old.yaml", VALUES), "prometheus": server.url, "status": 1}
    text = cli("replay", write("new.yaml", new), "--no-regressions", **flags).out
    assert "simulated failures no longer noticed" in " ".join(text.split())
    assert "defaultRules.rules.etcd" in text and "nodeExporter.enabled" in text


def test_each_chart_uses_its_smallest_means():
    old = Rule(name="R", expr="x > 1", hold=MINUTE)
    longer = Rule(name="R", expr="x > 1", hold=5 * MINUTE)
    higher = Rule(name="R", expr="x > 2", hold=MINUTE)
    stack, victoria = kube_prometheus_stack.CHART, victoria_metrics_stack.CHART
    for chart, new in ((stack, longer), (victoria, longer), (victoria, higher)):
        values = values_in(with_settings(Document("v", ""), chart.overriding([old], [new])))
        assert chart.applied(values, old, "g") == new
    assert stack.overriding([old], [higher]) is None
    assert stack.overriding([Rule(name="R", expr="x > 1")], [longer]) is None
    assert stack.overriding([old, old], [old, longer]) is None
    assert victoria.overriding([old, old], [old, higher]) is None


FLUX = "kind: HelmRelease\nspec:\n  chart: {spec: {chart: kube-prometheus-stack}}\n  values:\n"
ARGO = "kind: Application\nspec:\n  source:\n    chart: kube-prometheus-stack\n    helm:\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "customRules:\ngrafana: {}\n",
        "customRules: {}  # none yet\r\ngrafana: {}\r\n",
        "customRules: {Other: {for: 1m}}\n",
        "customRules:\n    R:\n        for: 1m  # was\n",
        "grafana:\n  note: |\n    text\n# the end\n",
        f"{FLUX}    grafana: {{}}  # off\n  interval: 1h\n---\nkind: Namespace\n",
        f"{ARGO}      valuesObject:\n        grafana: {{}}\n  project: a  # mine\n",
        f"{ARGO}      values: |\n        # mine\n        grafana: {{}}\n  project: a\n",
    ],
)
def test_a_value_is_merged_in_and_every_comment_stays(text):
    edited = with_settings(Document("v", text), [Setting(("customRules", "R", "for"), "5m")])
    assert values_in(edited)["customRules"]["R"] == {"for": "5m"}
    comments = [line.partition("#")[2] for line in text.splitlines() if "#" in line]
    assert [line.partition("#")[2] for line in edited.text.splitlines() if "#" in line] == comments


def test_an_edit_that_would_reach_further_is_refused():
    shared = Document("v", "customRules:\n  Other: &both {for: 1m}\n  R: *both\n")
    with pytest.raises(InputError, match="by hand"):
        with_settings(shared, [Setting(("customRules", "R", "for"), "5m")])


def _installed():
    group = LoadedGroup(name="general.rules", file="f", rules=[Rule(name="R", expr="x", hold=1)])
    return Installed(kube_prometheus_stack.CHART, [group], [])


MINE = "{groups: [{name: g, rules: [{alert: Mine, expr: up == 0}]}]}"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"additionalPrometheusRulesMap: {{a: {MINE}}}", ["R", "Mine"]),
        (f"additionalPrometheusRules: [{MINE}]", ["R", "Mine"]),
        (f"grafana: {{}}\nadditionalPrometheusRuleMap: {{a: {MINE}}}", ["R"]),
        (f"additionalPrometheusRulesMap: {{b: {{}}}}\nadditionalPrometheusRules: [{MINE}]", ["R"]),
        (f"{ARGO}      values: |\n        additionalPrometheusRules: [{MINE}]\n", ["R", "Mine"]),
    ],
)
def test_only_rules_under_a_key_that_the_chart_reads_count(text, names):
    assert [rule.name for rule in _installed().rules(Document("v", text))] == names


@pytest.mark.parametrize(
    ("more", "unjudged"),
    [
        ("    grafana: {enabled: false}", []),
        ("    customRules: {R: {for: 5m}}", []),
        (f"    additionalPrometheusRulesMap: {{a: {MINE}}}", []),
        ("    customRules: {R: {expr: y}}", ["customRules.R.expr"]),
        ("    kubelet: {serviceMonitor: {enabled: false}}", ["kubelet.serviceMonitor.enabled"]),
        (
            "    alertmanager: {config: {route: {receiver: a}}}",
            ["alertmanager.config.route.receiver"],
        ),
        ("    defaultRules: {create: null}", ["defaultRules.create"]),
        ("    customRules:", []),
        (
            "    additionalPrometheusRules: [{name: a, groups: [], additionalLabels: {b: c}}]",
            ["additionalPrometheusRules.0.additionalLabels.b"],
        ),
        ("---\nkind: PrometheusRule\nmetadata: {name: mine}", ["PrometheusRule/mine"]),
        ("  valuesFrom: [{name: a}]", ["spec.valuesFrom.0.name"]),
    ],
)
def test_a_changed_key_is_unjudged_unless_its_effect_is_known(more, unjudged):
    old = f"{FLUX}    crds: {{}}\n"
    assert list(_installed().unjudged(Document("v", old), Document("v", old + more))) == unjudged


def test_names_that_differ_only_in_case_or_punctuation_get_keys_of_their_own():
    names = ["DiskFull", "diskfull", "Disk_Full", "Disk:Full"]
    chart = kube_prometheus_stack.CHART
    settings = [chart.adding([Rule(name=name, expr="x")], False, names) for name in names]
    assert len({setting.path for setting in settings}) == len(names)


def test_a_list_of_the_users_is_never_replaced():
    document = Document("v", f"additionalPrometheusRulesMap: {{alertscore-r: {MINE}}}")
    adding = kube_prometheus_stack.CHART.adding([Rule(name="R", expr="x")], True, ["R"])
    with pytest.raises(InputError, match="by hand"):
        with_settings(document, [adding])


@pytest.mark.parametrize(
    "text",
    [
        "grafana:\n  adminPassword: hunter2\n",
        "{grafana: {token: hunter2}}",
        "grafana:\n  value: hunter2",
    ],
)
def test_a_diff_of_values_shows_no_secret(text):
    document = Document("v", text)
    edited = with_settings(document, [Setting(("customRules", "R", "for"), "5m")])
    shown = diff(document, edited.text)
    assert "hunter2" not in shown and ("5m" in shown or "not shown" in shown)


def test_two_keys_that_would_be_one_object_are_unjudged():
    keys = ", ".join(f"alertscore-{name.lower()}: {MINE}" for name in ALIKE)
    new = Document("v", f"additionalPrometheusRulesMap: {{{keys}}}")
    assert len(list(_installed().unjudged(Document("v", ""), new))) == 2


@pytest.mark.parametrize(
    "text",
    [
        "kube-prometheus-stack:\n  defaultRules: {disabled: {R: true}}\n",
        "kind: HelmRelease\nspec:\n  chartRef: {name: m}\n"
        "  values: {defaultRules: {disabled: {R: 1}}}",
        f"{ARGO}      valuesObject: {{defaultRules: {{disabled: {{R: false}}}}}}\n"
        "      parameters: [{name: defaultRules.disabled.R, value: 'true'}]\n",
    ],
)
def test_values_are_found_in_each_layout_and_the_strongest_wins(text):
    assert _installed().rules(Document("v", text)) == []


def test_a_groups_override_beats_a_rules_and_advice_that_it_would_undo_is_refused():
    old = Rule(name="R", expr="x > 1")
    installed = Installed(victoria_metrics_stack.CHART, [LoadedGroup("g", "f", [old])], [])
    text = "defaultRules:\n  groups: {g: {rules: {R: {spec: {expr: x > 1}}}}}\n"
    both = Document("v", text + "  rules: {R: {spec: {expr: x > 2}}}\n")
    assert installed.rules(both) == [old]
    replacement = Replacement(old, [Rule(name="R", expr="x > 2")])
    proposal = Proposal(rule="R", finding="noisy", basis=[], replacements=[replacement])
    with pytest.raises(InputError, match="a stronger value"):
        ChartValues(installed, Document("v", text), date(2026, 3, 1)).edits([proposal])


def test_victoriametrics_own_rule_files_are_no_chart(tmp_path):
    groups = [
        {"name": name, "rules": [{"alert": "A", "expr": "x"}]}
        for name in ("vm-health", "vmagent", "vmalert")
    ]
    with servers.prometheus(tmp_path, rules=json.dumps({"groups": groups})) as plain:
        history = PrometheusHistory(parse_config({"prometheus": plain.url}).prometheus)
        history.ruler = lambda: Ruler(is_vmalert=True)
        assert Installed.on(history) is None

"""Which release of a file holds the chart's values, and what Argo CD's parameters make of them."""

import pytest

from alertscore.service.formats.rules.values_files import effective_values, helm_flag, values_in
from alertscore.service.formats.text import Document

TWO_RELEASES = """kind: HelmRelease
spec:
  dependsOn: [{name: kube-prometheus-stack}]
  chart: {spec: {chart: loki}}
  values: {loki: {}}
---
kind: HelmRelease
spec:
  chart: {spec: {chart: kube-prometheus-stack}}
  values: {grafana: {}}
"""
APPLICATION = """kind: Application
spec:
  source:
    chart: kube-prometheus-stack
    helm:
      valuesObject:
        kubeEtcd: &on {enabled: true}
        kubeProxy: *on
      parameters:
      - {name: kubeEtcd.enabled, value: "VALUE"}
"""


def test_a_release_that_only_depends_on_the_chart_is_not_its_release():
    assert list(values_in(Document("releases.yaml", TWO_RELEASES))) == ["grafana"]


@pytest.mark.parametrize(
    ("value", "flag"), [("false", False), ("fALSE", False), ("no", True), ("null", None)]
)
def test_a_parameter_is_read_as_helm_reads_it_and_sets_one_value(value, flag):
    values = effective_values(Document("app.yaml", APPLICATION.replace("VALUE", value)))
    assert helm_flag(values, "kubeEtcd", "enabled") is flag
    assert helm_flag(values, "kubeProxy", "enabled") is True

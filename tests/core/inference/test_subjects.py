import pytest

from alertscore.core.inference.subjects import OTHER, SAME, UNKNOWN, Subjects, learn_kinds

SEEN = {("instance", "nas.lan:9100"), ("pod", "api-7d9f-x2"), ("node", "worker-1")}
LOGGED = {("host", "nas"), ("service", "api"), ("host", "worker-1")}


@pytest.mark.parametrize(
    ("incident", "alert", "expected"),
    [
        ({"host": "nas"}, {"instance": "nas.lan:9100"}, SAME),
        ({"host": "NAS.home"}, {"instance": "nas:9100"}, SAME),
        ({"host": "pi, nas"}, {"instance": "nas:9100"}, SAME),
        ({"host": "10.0.0.5"}, {"instance": "10.0.0.5:9100"}, SAME),
        ({"service": "api"}, {"pod": "api-7d9f-x2", "namespace": "shop"}, SAME),
        ({"service": "blog"}, {"instance": "https://blog.example.org/health"}, SAME),
        ({"host": "nas"}, {"instance": "nasty:9100"}, OTHER),
        ({"host": "worker-1"}, {"node": "worker-10"}, OTHER),
        ({"host": "nas", "service": "api"}, {"instance": "nas:9100", "pod": "db-0"}, OTHER),
        ({"host": "nas"}, {"instance": "https://blog.example.org"}, UNKNOWN),
        ({"host": "nas"}, {"instance": "10.0.0.5:9100"}, UNKNOWN),
        ({"rack": "1"}, {"node": "worker-1"}, UNKNOWN),
        ({"service": "api"}, {"instance": "pi:9100"}, UNKNOWN),
        ({}, {"instance": "nas:9100"}, UNKNOWN),
    ],
)
def test_values_decide(incident, alert, expected):
    kinds = learn_kinds(frozenset(LOGGED), frozenset(SEEN))
    assert Subjects([incident], kinds, frozenset()).relations(alert)[0] == expected

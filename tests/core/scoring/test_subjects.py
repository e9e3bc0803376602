import pytest

from alertscore.core.scoring.subjects import OTHER, SAME, UNKNOWN, Subjects, learn_label_map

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
    label_map = learn_label_map(frozenset(LOGGED), frozenset(SEEN))
    assert Subjects([incident], label_map, frozenset()).relations(alert)[0] == expected


@pytest.mark.parametrize(
    ("logged", "seen", "value", "expected"),
    [
        (["nas"], ["nas:9100", "nas-backup:9100"], "nas-backup:9100", OTHER),
        (["nas"], ["nas.lan:9100"], "old_nas.lan:9100", OTHER),
        (["nas.lan"], ["nas.lan:9100"], "old-nas.lan:9100", OTHER),
        (["nas", "nas-backup"], ["nas-backup:9100"], "nas-backup:9100", OTHER),
        (["pi"], ["https://pi.example.org"], "https://pi-hole.example.org", OTHER),
        (["nas", "nas-backup"], ["nas:9100", "nas-backup:9100"], "nas:9100", SAME),
        (["nas"], ["nas:9100"], "nas-node-exporter:9100", SAME),
        (["nas"], ["nas:9100"], "grafana.nas.lan:3000", SAME),
        # With no host of just that name, it is the user's short name for this one.
        (["nas"], ["home-nas:9100", "pi:9100"], "home-nas:9100", SAME),
        (["nas", "nas-backup"], ["nas-backup:9100"], "home-nas:9100", SAME),
        (["any.example.com"], ["any.example.com:9100"], "pi:9100", OTHER),
    ],
)
def test_a_longer_name_is_another_host_if_the_short_one_exists(logged, seen, value, expected):
    label_map = learn_label_map(
        frozenset(("host", host) for host in logged),
        frozenset(("instance", instance) for instance in (*seen, value)),
    )
    subjects = Subjects([{"host": host} for host in logged], label_map, frozenset())
    assert subjects.relations({"instance": value})[0] == expected


def test_a_workloads_pods_stay_its_own_where_another_label_has_its_bare_name():
    seen = {("service", "api"), ("service", "api-gateway"), ("pod", "api-7d9f-x2")}
    label_map = learn_label_map(frozenset({("service", "api")}), frozenset(seen))
    subjects = Subjects([{"service": "api"}], label_map, frozenset())
    assert subjects.relations({"pod": "api-7d9f-x2"})[0] == SAME
    assert subjects.relations({"service": "api-gateway"})[0] == OTHER


def test_a_second_label_that_repeats_a_lookalike_does_not_make_it_the_subject():
    backup = {"instance": "nas-backup:9100", "nodename": "nas-backup"}
    seen = frozenset({("instance", "nas:9100"), *backup.items()})
    label_map = learn_label_map(frozenset({("host", "nas")}), seen)
    assert Subjects([{"host": "nas"}], label_map, frozenset()).relations(backup)[0] == OTHER

import pytest

from alertscore.core.errors import InputError
from alertscore.core.times import HOUR, MINUTE
from alertscore.service.config_sources import load_config
from alertscore.service.scores.settings import resolve
from tests.support.servers import free_port


def test_flags_beat_variables_which_beat_the_file(write, monkeypatch):
    file = write(
        "c.yml",
        "listen: a:1\ndb: file.db\nprometheus: localhost:1\nscoring: {lead: "
        "1h, grace: 1h}\nrules:\n  R: {lead: 2h}\n",
    )
    for name, value in {
        "LISTEN": "b:2",
        "DB": "env.db",
        "SCORING__GRACE": "5m",
        "WINDOWS": "7d,1h",
        "PROMETHEUS__TENANT": "t",
        "PORT": "tcp://from-kubernetes",
    }.items():
        monkeypatch.setenv(f"ALERTSCORE_{name}", value)
    config = load_config(file, listen="c:3", db=None)
    assert (config.listen, config.db, config.windows) == ("c:3", "env.db", ["1h", "7d"])
    assert (config.prometheus.url, config.prometheus.tenant.get_secret_value()) == (
        "http://localhost:1",
        "t",
    )
    own, other = resolve(config, 0, ["R"]), resolve(config, 0, ["S"])
    assert (own.lead, own.grace, other.lead) == (
        2 * HOUR,
        5 * MINUTE,
        HOUR,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "db: x\nscoring:\n  grase: 5m",
            "c.yml, line 3: scoring.grase: unknown key 'grase'; did you mean 'grace'",
        ),
        ("rules:\n  R:\n    lead: 300", "line 3: rules.R.lead: '300' is not a duration"),
        ("rules:\n  R:\n    covers: '{a=~\"(\"}'", "is not a selector"),
        ("webhooks:\n  monitor: {secret: s}", "its `secret` would protect nothing"),
        ("timezone: Mars/Olympus", "no time zone"),
        ("listen: 9877", "must be a host and a port"),
        ("windows: []", "one to ten"),
        ("- a", "must be a mapping"),
        ("db: a\ndb: b", "line 2: 'db' is given twice"),
        ("a: [", "not valid YAML"),
        ("scoring:\n\tlead: 1m", "indent with spaces"),
    ],
)
def test_a_mistake_is_named_with_its_place(write, text, message):
    with pytest.raises(InputError) as error:
        load_config(write("c.yml", text))
    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "token: [hunter2]",
        "token: hunter2\u00e9",
        "tokn: hunter2",
        "token: *hunter2",
        "token: a\ntoken: hunter2",
        "prometheus: ftp://user:hunter2@host",
        "prometheus: http://user:hunter2@host:port",
        "db: mysql://user:hunter2@host/db",
        "db: postgresql://user:hunter2@127.0.0.1:{port}/db",
        "prometheus: http://user:hunter2@127.0.0.1:{port}",
    ],
)
def test_an_error_never_repeats_a_secret(cli, write, text):
    result = cli("check", config=write("c.yml", text.replace("{port}", str(free_port()))), status=2)
    assert "hunter2" not in result.out + result.err


def test_the_token_can_come_from_a_file_that_must_not_be_empty(write):
    assert load_config(token_file=write("token", "abc\n")).token.get_secret_value() == "abc"
    with pytest.raises(InputError, match="not empty"):
        load_config(token_file=write("token", "\n"))

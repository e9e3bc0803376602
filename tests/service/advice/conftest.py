import pytest

from tests.support import servers
from tests.support.data import by_rule, rule_file
from tests.support.worlds import FIRE, metrics_file


@pytest.fixture
def advise(cli, write):
    """Rules may be None, for the file as the last run left it."""
    servers.program("prometheus")

    def run(rules, metrics, incidents=(FIRE,), *flags, **more):
        files = {"metrics": write("m.csv", metrics_file(metrics))}
        if incidents:
            files["incidents"] = write("i.json", list(incidents))
        if rules is not None:
            write("r.yml", rules if isinstance(rules, str) else rule_file(*rules, interval="5m"))
        return cli("advise", "r.yml", *flags, **{"format": "json", **files, **more})

    return run


@pytest.fixture
def fired(cli, write):
    """The alerts of the file's rule R on another history, as (instance, start, end)."""

    def run(metrics):
        later = write("later.csv", metrics_file(metrics))
        alerts = by_rule(cli("replay", "r.yml", metrics=later, format="json").json)["R"]["alerts"]
        return [(each["labels"]["instance"], each["start"], each["end"]) for each in alerts]

    return run

import pytest

from tests.support.data import (
    by_rule,
    metrics_csv,
    rule_file,
)


@pytest.fixture
def replay(cli, write):
    def run(rules, values, incidents=(), group=None, **flags):
        series = values if isinstance(values, dict) else {"nas": values}
        if incidents is not None:
            flags["incidents"] = write("incidents.json", list(incidents))
        file = write("rules.yml", rule_file(*rules, **group or {}))
        result = cli(
            "replay",
            file,
            metrics=write("m.csv", metrics_csv(series)),
            **{"format": "json"} | flags,
        )
        return result if "format" in flags else by_rule(result.json)

    return run

"""The gate on a rule set as a whole."""

import pytest

from tests.support.data import incident, metrics_csv, rule, rule_file

BUMPS = {n + m for n in range(3000, 9000, 500) for m in range(10)}
VALUES = [
    min(99, 80 + (n - 1000) / 2) if 1000 <= n < 1120 else 70 if n in BUMPS else 40
    for n in range(10_000)
]
HOT, TWIN = rule("temp > 80", "Hot"), rule("temp > 81", "Twin")
NOISY, LOGS = rule("temp == 70", "Noisy"), rule('count_over_time({a="b"} |= "x" [5m])', "Logs")


@pytest.fixture
def gate(cli, write):
    def run(old, new, *flags, status=0):
        files = {
            "metrics": write(
                "m.csv",
                metrics_csv({"nas": VALUES})
                .replace("instance", "instance,metric", 1)
                .replace("nas", "nas,temp"),
            ),
            "incidents": write("i.json", [incident(1000, 1120, title="Fire")]),
            "baseline": write("old.yml", rule_file(*old)),
        }
        new = write("new.yml", rule_file(*new))
        return cli("replay", new, "--no-regressions", *flags, status=status, **files).out

    return run


def test_it_judges_only_the_change(gate):
    everything = [HOT, TWIN, NOISY, LOGS, rule("volts > 1", "Dead")]
    assert "No rule differs" in gate(everything, everything)
    assert gate(everything, [TWIN, NOISY]).startswith("No regressions")
    assert "Noisy" not in gate(everything, [TWIN, NOISY])


@pytest.mark.parametrize(
    ("new", "reason", "margin"),
    [
        ([NOISY], "1 incident no longer caught", None),
        ([rule("temp > 95", "Hot")], "caught over 10m later", "--max-delay=45m"),
        ([rule("temp > 60", "Hot")], "more false pages", "--max-extra-pages=20"),
        ([HOT, rule("tmep > 1", "New")], "1 changed rule unable to fire", None),
        ([HOT, rule('temp > 1 and temp{instnace="nas"}', "New")], "unable to fire", None),
    ],
)
def test_what_fails_it(gate, new, reason, margin):
    assert reason in gate([HOT], new, status=1).splitlines()[0]
    if margin:
        gate([HOT], new, margin)


def test_a_rule_that_loses_its_recording_rule_is_dead(gate):
    recorded = [{"record": "host:temp", "expr": "temp"}, rule("host:temp > 80", "Hot"), TWIN]
    assert "nothing would record host:temp" in gate(recorded, recorded[1:], status=1)


def test_what_cannot_be_judged_does_not_pass_and_mending_it_does(gate):
    broken = rule("rate(temp) > 80", "Hot")
    assert gate([HOT], [broken], status=2).startswith("Failed: the change to Hot could not be")
    assert gate([broken], [HOT]).startswith("No regressions")


def test_a_file_that_can_no_longer_be_read_fails_it(cli, write, gate):
    gate([HOT], [HOT])
    for folder in ("before", "after"):
        write(f"{folder}/r.yml", rule_file(HOT))
        write(f"{folder}/old.jsonnet", "{alert: 'A', expr: 'up'}")
    flags = {"metrics": "m.csv", "incidents": "i.json", "baseline": "before"}
    cli("replay", "after", "--no-regressions", **flags)
    write("after/values.yml", "app: {rules: [{alert: A, expr: up == 0, fro: 5m}]}")
    assert (
        "values.yml could not be judged"
        in cli("replay", "after", "--no-regressions", status=1, **flags).out
    )

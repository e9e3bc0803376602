"""`replay`, `tune` and `advise` answer the same question alike."""

import subprocess
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.data import incident, metrics_csv, rule, rule_file

STARTS = range(500, 14_500, 1000)


@pytest.fixture
def world(write):
    def make(incidents, noise=None):
        """Incidents of 40 minutes at these levels, and bursts as long between them."""
        values = [40 + n % 3 for n in range(15_000)]
        for start, level in zip(STARTS, incidents, strict=False):
            values[start : start + 40] = [level] * 40
        for start in range(800, 14_500, 500) if noise else ():
            values[start : start + 40] = [noise] * 40
        log = [incident(s, s + 40, title=f"Outage {s}") for s in STARTS[: len(incidents)]]
        write("r.yml", rule_file(rule("cpu > 80")))
        return {
            "metrics": write("m.csv", metrics_csv({"nas": values})),
            "incidents": write("i.json", log),
        }

    return make


def test_one_input_has_one_finding(cli, world):
    files = world([75, 75])
    for flag in ("--infer", "--no-infer"):
        (replayed,) = cli("replay", "r.yml", flag, format="json", **files).json["rules"]
        assert replayed["finding"]["kind"] == "blind"
    (change,) = cli("advise", "r.yml", format="json", **files).json["changes"]
    assert change["finding"] == "blind"


def test_tune_names_a_loss_and_writes_it_only_when_forced(cli, world):
    files = world([95] * 6 + [85] + [95] * 7, noise=86)
    before = Path("r.yml").read_text()
    refused = cli("tune", "r.yml", "--write", status=1, **files)
    assert "1 incident no longer caught" in refused.out and "Outage 6500" in refused.out
    assert Path("r.yml").read_text() == before
    cli("tune", "r.yml", "--write", "--force", **files)
    assert Path("r.yml").read_text() != before


@pytest.mark.parametrize("command", ["advise", "tune"])
def test_the_file_is_written_though_nobody_reads_the_output(world, command):
    servers.program("prometheus")
    files = world([95] * 14, noise=83)
    before = Path("r.yml").read_text()
    flags = [f"--{name}={path}" for name, path in files.items()]
    process = subprocess.Popen(
        [*servers.ALERTSCORE, command, "r.yml", "--write", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    process.stdout.close()
    process.wait()
    assert Path("r.yml").read_text() != before

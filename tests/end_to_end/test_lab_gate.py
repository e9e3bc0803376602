"""The gate on the generated homelab: a seeded sample of changes. `make bench` tries them all."""

import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import yaml

from alertscore.service import clock
from tests.support import lab, mutations, servers
from tests.support.data import ROOT

SAMPLE = 4


def test_no_harmful_change_passes_and_every_harmless_one_does(tmp_path, cli, monkeypatch):
    folder, truth = lab.copy(tmp_path, 1)
    monkeypatch.setattr(clock, "now", lambda: (lab.END + 3700) * 1000)
    text = (folder / "rules.yml").read_text()
    rules = mutations.rules_of(text)
    candidates = [each for rule in rules for each in mutations.mutations_of(rule)]
    random.Random(1).shuffle(candidates)
    cli("import", folder / "incidents.csv")
    with servers.prometheus(folder, rules=text) as server:
        cli("snapshot", "take", prometheus=server.url)
        cli("snapshot", "export", "snapshots")
        harmless = mutations.harmless_changes(text)
        harmful = {}  # each of another kind
        for mutation in takewhile(lambda _: len(harmful) < SAMPLE, candidates):
            if mutation.kind not in harmful and mutations.weakens(mutation, truth):
                harmful[mutation.kind] = mutation
        assert len(harmful) == SAMPLE

        with mutations.gates(text, server.url, tmp_path / "snapshots", lab.END) as passes:
            for mutation in harmful.values():
                verdicts = passes(mutations.file_of(mutation.applied_to(rules)))
                assert verdicts == {"live": False, "folder": False}, str(mutation)
            for name in ("rename", "new rule for a series to come"):
                assert passes(*harmless[name]) == {"live": True, "folder": True}, name
    few = [rule for rule in rules if rule["alert"] in ("CpuHot", "HostDown")]
    _check_the_shipped_workflow(tmp_path, mutations.file_of(few))


def test_the_advice_passes_the_gate_by_the_ci_guide(tmp_path, cli, monkeypatch):
    """With no service, and so with a store that has never seen the rules."""
    folder, _ = lab.copy(tmp_path, 7)
    monkeypatch.setattr(clock, "now", lambda: (lab.END + 1140) * 1000)
    for name in ("rules", "old-rules"):
        Path(name).mkdir()
        shutil.copy(folder / "rules.yml", name)
    guide = (ROOT / "docs/guides/ci.md").read_text().partition("## With promtool")[0]
    commands = re.findall(r"^alertscore (.+)$", guide, re.MULTILINE)
    cli("import", folder / "incidents.csv")
    with servers.prometheus(folder) as server:
        assert "The patch removes" in cli("advise", "rules/", "--write", prometheus=server.url).out
        for command in commands:
            said = cli(*shlex.split(command.replace("http://localhost:9090", server.url))).out
        assert said.startswith("### No regressions.")
        monkeypatch.setattr(clock, "now", lambda: (lab.END + 200 * 86_400) * 1000)
        cli(*shlex.split(commands[-1]))
        flags = {"incidents": folder / "incidents.csv", "prometheus": server.url}
        cli("replay", "rules/", "--no-regressions", baseline="old-rules/", **flags)


def _check_the_shipped_workflow(tmp_path, text):
    """Run its last step as GitHub would, in a clean clone of a repository of rules."""
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    shutil.copytree(tmp_path / "snapshots", origin / "snapshots")
    (origin / "rules").mkdir()

    def git(*words, folder=origin):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        run = subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)
        return run.stdout.decode().strip()

    def commit(rules):
        (origin / "rules/homelab.yml").write_text(rules)
        git("add", ".")
        git("commit", "-m", "Change the rules")
        return git("rev-parse", "HEAD")

    git("init")
    base = commit(text)
    commit(text.replace("celsius > 85", "celsius > 185"))
    git("clone", origin, clone)
    workflow = yaml.safe_load((ROOT / "deploy/github/alert-rules.yml").read_text())
    step = workflow["jobs"]["no-regressions"]["steps"][-1]

    def run(name, body):
        (tmp_path / name).mkdir()
        summary = tmp_path / name / "summary.md"
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "BASE": base,
            "BODY": body,
            "RUNNER_TEMP": str(tmp_path / name),
            "GITHUB_STEP_SUMMARY": str(summary),
        }
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        status = subprocess.run(shell, cwd=clone, env=environment, capture_output=True).returncode
        return status, summary.read_text()

    status, summary = run("plain", "Raises a limit; $(touch surprise)")
    assert status == 1 and "Fan seized" in summary
    assert summary.startswith("### Failed: 1 incident no longer caught")
    assert len(summary.splitlines()) < 25
    status, summary = run("accepted", "The fan is gone.\r\nAccept: CpuHot\r\n")
    assert status == 0 and "Accepted for CpuHot" in summary
    assert git("status", "--porcelain", folder=clone) == ""

"""Faults, and cases rebuilt from public reports. Each folder's `check` judges the product on it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.data import DATA

CHECKS = sorted(DATA.glob("*/*/check"))


@pytest.mark.parametrize("check", CHECKS, ids=[check.parent.name for check in CHECKS])
def test_a_reported_case(check, tmp_path):
    servers.program("prometheus")
    if "need_prometheus_3()" in check.read_text() and servers.prometheus_generation() < 3:
        pytest.skip("it needs Prometheus 3, which `make test-newer` has")
    folder = shutil.copytree(check.parent, tmp_path / "reported" / check.parent.name)
    shutil.copy(DATA / "reported/lab.py", folder.parent)
    command = [sys.executable, "-B", "check", Path(sys.executable).with_name("alertscore")]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]

"""The advice and `explain` on real servers, by the dataset's own scorer."""

import subprocess
import sys
from pathlib import Path

from tests.support.data import ROOT

GRADER = ROOT.parent / "shared/data/servers/grade.py"


def grade(folder):
    if not GRADER.exists():
        print(f"  skipped: there is no {GRADER}")
        return
    command = Path(sys.executable).with_name("alertscore")
    subprocess.run([sys.executable, "-B", GRADER, command, "--explain=both"], cwd=folder, check=True)

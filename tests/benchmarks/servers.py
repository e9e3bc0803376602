"""The advice and `explain` on real servers, by the dataset's own scorer."""

import importlib
import json
import re
import subprocess
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

from tests.benchmarks.measure import run, show
from tests.support import servers
from tests.support.data import ROOT

GRADER = ROOT.parent / "shared/data/servers/grade.py"


def grade(folder):
    if not GRADER.exists():
        print(f"  skipped: there is no {GRADER}")
        return
    command = Path(sys.executable).with_name("alertscore")
    flags = ["--explain=both", "--json=totals.json"]
    subprocess.run([sys.executable, "-B", GRADER, command, *flags], cwd=folder, check=True)
    for name, row in json.loads((folder / "totals.json").read_text()).items():
        if name.startswith("advise"):
            removed = 100 * (1 - row["false after"] / row["false"])
            show(f"{name}: false firings removed", removed, "%", at_least=22)
            show("  incidents lost", row["LOST"], at_most=0)


def verdicts(folder):
    """Roles and findings against the labels."""
    if not GRADER.exists():
        print(f"  skipped: there is no {GRADER}")
        return
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(GRADER.parent))
    grader = importlib.import_module("grade")
    world = folder / "asd"
    grader.build.build("asd", world)
    counts = Counter()
    for index in (0, 1):
        with grader.Half(world, index).serve() as half:
            for entry in _replayed(grader, half, folder):
                counts += _counted(grader, half, entry)
    for name, count in sorted(counts.items()):
        show(name, count)


def _replayed(grader, half, folder):
    log = grader.log(folder / "log.csv", half.incidents)
    given = [f"--prometheus={half.url}", f"--incidents={log}", "--infer", "--format=json"]
    given += [f"--start={half.start}", f"--end={half.end}"]
    run([*servers.ALERTSCORE, "replay", half.world / "rules.yml", *given], folder)
    return json.loads((folder / "out").read_text())["rules"]


def _counted(grader, half, entry):
    counts, caught = Counter(), set()
    metric = re.search(r"server_m\d+", entry["rule_file"])[0]
    for alert in entry["alerts"]:
        start, end = (
            datetime.fromisoformat(alert[key]).timestamp() if alert[key] else half.end
            for key in ("start", "end")
        )
        host = alert["labels"]["instance"].partition(":")[0]
        touched = half.touched(grader.Firing(entry["rule"], metric, host, start, end))
        caught |= {incident["title"] for incident in touched}
        if any(metric in incident["metrics"] for incident in touched):
            counts["real detections"] += 1
            counts["real detections, called noise or routine"] += alert["outcome"] == "false"
        elif not touched:
            counts["false firings"] += 1
            is_excused = alert["outcome"] in ("collateral", "hit", "repeat")
            counts["false firings, excused by an incident"] += is_excused
            counts["false firings, left as questions"] += alert["role"] == "question"
    is_noisy = counts["false firings"] >= max(3, len(caught))
    kind = entry["finding"]["kind"]
    counts["noisy rules"] += is_noisy
    counts["noisy rules, called healthy"] += is_noisy and kind == "healthy"
    counts["other rules"] += not is_noisy
    counts["other rules, called noisy or routine"] += not is_noisy and kind in ("noisy", "routine")
    return counts

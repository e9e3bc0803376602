import os
import subprocess
import sys
import time
from pathlib import Path
from select import select
from statistics import median

from tests.support import servers
from tests.support.data import ROOT

COMPARED_RELEASE = "fbf2d85"


def run(command, folder):
    """Seconds and peak megabytes of a whole process."""
    began = time.perf_counter()
    with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        peak, ending = 0, os.pidfd_open(process.pid)
        # `process.wait` would poll, and notice the end some milliseconds late.
        while not select([ending], [], [], 0.01)[0]:
            peak = max(peak, megabytes(process, "VmHWM"))
        elapsed = time.perf_counter() - began
        os.close(ending)
    assert process.wait() == 0, (folder / "err").read_text()[-2000:]
    return elapsed, peak


def seconds(command, folder, times=5):
    return median(run(command, folder)[0] for _ in range(times))


def megabytes(process, field="VmRSS"):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def show(what, value, unit="", at_most=None, at_least=None):
    verdict = ""
    if at_most is not None:
        verdict = f"target at most {at_most:,}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"target at least {at_least:,}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{what:<58}{value:>12,.2f} {unit:<9}{verdict}", flush=True)


def earlier_release(folder):
    """The command as it was at the release that the targets are set against; None without git."""
    source = folder / "earlier"
    source.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMPARED_RELEASE], capture_output=True)
    if archive.returncode:
        print(f"  skipped the comparison: this checkout does not have {COMPARED_RELEASE}")
        return None
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", source / "src/alertscore/"], check=True
    )
    for part in ("core", "service"):
        subprocess.run([sys.executable, "-m", "compileall", "-q", source / part], check=True)
    environment = [f"PYTHONPATH={source / 'src'}", f"XDG_CACHE_HOME={source / 'cache'}"]
    return ["env", *environment, *servers.ALERTSCORE]

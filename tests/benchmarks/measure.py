import os
import subprocess
import time
from pathlib import Path
from statistics import median


def run(command, folder):
    """Seconds and peak megabytes of a whole process."""
    began = time.perf_counter()
    with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        peak = 0
        while True:
            try:
                process.wait(0.01)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, megabytes(process, "VmHWM"))
    assert process.returncode == 0, (folder / "err").read_text()[-2000:]
    return time.perf_counter() - began, peak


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

"""Run by .ci/run with the Python of a clean environment that has only the wheel installed."""

import importlib.util
import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import urllib3

import alertscore

assert Path(alertscore.__file__).is_relative_to(sys.prefix)
assert not any(map(importlib.util.find_spec, ["core", "service", "migrations", "deploy"]))
assert json.loads((files("alertscore") / "deploy/grafana/dashboards/overview.json").read_text())[
    "panels"
]

command = [Path(sys.executable).with_name("alertscore"), "demo", "--listen", "127.0.0.1:0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
    try:
        url = next(line.split()[0] for line in demo.stdout if line.startswith("http://"))
        for path, text in {"": "CpuHigh", "static/app.js": "time", "metrics": "f1_ratio"}.items():
            assert text in urllib3.request("GET", url + path, timeout=30).data.decode(), path
    finally:
        demo.terminate()
        demo.communicate()
assert demo.returncode == 0
print("the installed wheel migrates, scores and serves")

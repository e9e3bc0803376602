"""`make bench`, or `make bench ONLY="replay ingest"`. All data is generated, with fixed seeds."""

import os
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import advice, drills, footprint, gate, history, ingest, keeping, servers

BENCHMARKS = {
    "start": footprint.start,
    "replay": history.replay,
    "tune": history.tune,
    "advise": advice.advise,
    "noise": advice.noise,
    "pods": advice.short_lived_pods,
    "cluster": advice.on_a_cluster,
    "explain": advice.explain,
    "servers": servers.grade,
    "verdicts": servers.verdicts,
    "chance": advice.chance,
    "drill": drills.drill,
    "gate": gate.mutate,
    "snapshot": keeping.snapshot,
    "notifications": keeping.notifications,
    "ingest": ingest.ingest,
    "idle": footprint.idle,
    "large": footprint.large,
    "growth": footprint.growth,
}

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
os.environ["TZ"] = "UTC"  # that of the generated data
time.tzset()
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        print(f"== {name}", flush=True)
        BENCHMARKS[name](Path(folder))

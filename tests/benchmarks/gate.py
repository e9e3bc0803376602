"""Every generated change to every rule of the lab, through the gate."""

import subprocess
import sys
from collections import Counter

from tests.benchmarks.measure import show
from tests.support import lab, mutations, servers


def run_when_the_lab_ends(folder, words):
    """The store would count the months since then as time in which no rule fired."""
    program = (
        f"import time; time.time_ns = lambda: {lab.END} * 10**9;"
        "from alertscore.service.__main__ import main; main()"
    )
    command = [sys.executable, "-c", program, *words]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def mutate(folder):
    world, truth = lab.generate(folder / "lab", 1)
    text = (world / "rules.yml").read_text()
    rules = mutations.rules_of(text)
    (folder / "patched.yml").write_text(text)
    counts = Counter()
    with servers.prometheus(world, rules=text) as server:
        live = f"--prometheus={server.url}"
        for words in (
            ["import", world / "incidents.csv"],
            ["snapshot", "take", live],
            ["snapshot", "take", live, f"--start={lab.END - 7 * 86_400}", f"--end={lab.END}"],
            ["snapshot", "export", "snapshots"],
            ["advise", "patched.yml", "--write", live, f"--end={lab.END}"],
        ):
            run_when_the_lab_ends(folder, words)
        harmless = mutations.harmless_changes(text)
        harmless["advice"] = (folder / "patched.yml").read_text(), {}
        with mutations.gates(text, server.url, folder / "snapshots", lab.END) as passes:
            for name, change in harmless.items():
                for where, passed in passes(*change).items():
                    counts["harmless", where, passed] += 1
                    if not passed:
                        print(f"  failed {where}: {name}", flush=True)
            for mutation in (each for rule in rules for each in mutations.mutations_of(rule)):
                is_weaker = mutations.weakens(mutation, truth)
                harm = "it weakens it" if is_weaker else mutations.harm_of(mutation, truth, server)
                for where, passed in passes(mutations.file_of(mutation.applied_to(rules))).items():
                    counts["harmful" if harm else "other", where, passed] += 1
                    if harm and passed:
                        print(f"  passed {where}: {mutation}, though {harm}", flush=True)
    for where in ("live", "folder"):
        for kind, wrong in (("harmful", True), ("harmless", False)):
            total = counts[kind, where, True] + counts[kind, where, False]
            title = f"{where}: of {total} {kind} changes, {'passed' if wrong else 'failed'}"
            show(title, counts[kind, where, wrong], "", at_most=0)
        others = counts["other", where, True] + counts["other", where, False]
        title = f"{where}: of {others} that need not be harmful, failed"
        show(title, counts["other", where, False], "")

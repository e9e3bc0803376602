"""`make limits`: every stated limit, just under and just over, in 1 GB of address space."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from alertscore.service.api.record import MAX_BATCH, PATH
from alertscore.service.config import Limits
from alertscore.service.formats.fields import MAX_LABELS, MAX_NAME, MAX_TEXT
from alertscore.service.formats.text import MAX_FILE
from alertscore.service.formats.yaml_values import MAX_DEPTH, MAX_VALUES
from tests.benchmarks.measure import megabytes
from tests.support import servers
from tests.support.data import T0, alert, at, incident, metrics_csv, rule, rule_file
from tests.support.servers import ALERTSCORE

LIMITS, failures = Limits(), []


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def report(what, passed, began, detail=""):
    print(
        f"{what:<64}{'ok' if passed else 'FAILED':<8}{time.monotonic() - began:6.1f}s", flush=True
    )
    if not passed:
        failures.append(what)
        print("   ", detail[-400:])


def command(what, *words, refusal=None):
    began = time.monotonic()
    ran = subprocess.run([*ALERTSCORE, *words], preexec_fn=capped, capture_output=True, text=True)
    passed = ran.returncode == 2 and refusal in ran.stderr if refusal else ran.returncode == 0
    report(what, passed, began, ran.stderr)


def write(name, parts):
    with Path(name).open("w") as file:
        file.writelines(parts)
    return name


def lines(events):
    return write("events.jsonl", (json.dumps(each) + "\n" for each in events))


def both_sides(what, limit, run, refusal):
    for size, expected in ((limit, None), (limit + 1, refusal)):
        for stale in Path().glob("*.db*"):
            stale.unlink()
        command(f"{what}: {size:,}", *run(size), refusal=expected)


def events():
    for what, limit, make, refusal in (
        ("labels", MAX_LABELS, lambda n: {"labels": dict.fromkeys(range(n), "v")}, "at most"),
        ("a name's length", MAX_NAME, lambda n: {"rule": "r" * n}, "at most"),
        ("a value's length", MAX_TEXT, lambda n: {"labels": {"a": "v" * n}}, "at most"),
    ):
        both_sides(
            what, limit, lambda n, make=make: ("import", lines([alert(1) | make(n)])), refusal
        )
    both_sides(
        "rules",
        LIMITS.rules,
        lambda n: ("import", lines(alert(1, 2, f"R{r}") for r in range(n))),
        "limit",
    )
    labels = {f"label{n}": f"value-{n}" for n in range(40)}
    many = lines(alert(n, n + 1, labels=labels | {"n": n}) for n in range(100_000))
    command("100,000 alerts of 40 labels", "import", many, "--db", "many.db")
    for form in ("jsonl", "json", "csv", "yaml"):
        command(f"  exported as {form}", "export", f"out.{form}", "--db", "many.db")
        command("  and imported", "import", f"out.{form}", "--db", f"{form}.db")
    mixed = [{f"l{bit}": n % 3 for bit in range(12) if n * 37 >> bit & 1} for n in range(3000)]
    shapes = [alert(n, n + 1, labels=own) for n, own in enumerate(mixed)]
    shapes += [incident(10 * n, 10 * n + 5, labels=own) for n, own in enumerate(mixed[:300])]
    command("3,300 events with other label names each", "import", lines(shapes), "--db", "mixed.db")
    command("  reported", "report", "--db", "mixed.db", "--at", at(3000))


def files():
    def padded(size):
        line = json.dumps(alert(1)).ljust(2**16 - 1) + "\n"
        return "import", write("big.jsonl", [*[line] * (size // 2**16), " " * (size % 2**16)])

    def values(count):
        head = ["groups: [{rules: [{alert: R, expr: x}]}]\n", "more:\n"]
        return *FILE_REPLAY, write("r.yml", [*head, *["- v\n"] * (count - 13)])

    def nested(depth):
        text = "groups: [{rules: [{alert: R, expr: x}]}]\nmore: " + "[" * depth + "]" * depth
        return *FILE_REPLAY, write("r.yml", [text])

    write("m.csv", [metrics_csv({"a": [1, 2]})])

    both_sides("a file's bytes", MAX_FILE, padded, "larger than")
    Path("big.jsonl").unlink()
    both_sides("YAML values", MAX_VALUES, values, "values")
    both_sides("YAML nesting", MAX_DEPTH, nested, "nested")
    labels = ", ".join(f"l{n}: v" for n in range(50))
    rows = (f"- {{start: {1772323200 + n}, labels: {{{labels}}}}}\n" for n in range(17_500))
    command("17,500 incidents of 50 labels, in YAML", "import", write("e.yaml", rows))
    rows = (f"{n % 2},{n / 5000},{'g' * 100_000 if n == 7 else n % 9}\n" for n in range(5000))
    command(
        "a group of 100,000 characters", "evaluate", write("t.csv", ["label,score,group\n", *rows])
    )


FILE_REPLAY = "replay", "--metrics", "m.csv", "--incidents", "none.json"


def replays():
    start, rules = T0 // 1000, write("r.yml", [rule_file(rule("x > 50"), interval="1s")])

    def metrics(count, seconds):
        rows = (f"{start + at},{n},99\n" for n in range(count) for at in (0, seconds - 1))
        write("m.csv", ["timestamp,instance,value\n", *rows])
        return "--lookback", "1y", "--format", "json", rules

    both_sides("series", LIMITS.replay_series, lambda n: (*FILE_REPLAY, *metrics(n, 2)), "limit")
    both_sides("steps", LIMITS.replay_steps, lambda n: (*FILE_REPLAY, *metrics(1, n)), "limit")
    both_sides(
        "points, in thousands",
        LIMITS.replay_points // 1000,
        lambda n: (*FILE_REPLAY, *metrics(1000, n)),
        "limit",
    )
    tune = "tune", *FILE_REPLAY[1:], "--for", "0s"
    both_sides(
        "tuned points, in hundreds",
        LIMITS.tune_points // 100,
        lambda n: (*tune, "--thresholds", "50", *metrics(100, n)),
        "limit",
    )
    noise = np.random.default_rng(0).uniform(0, 100, 200_000).round(2)
    write("m.csv", ["timestamp,value\n", *(f"{start + n},{v}\n" for n, v in enumerate(noise))])
    thresholds = ",".join(str(n / 20) for n in range(2000))
    command("2,000 thresholds on 200,000 noisy samples", *tune, "--thresholds", thresholds, rules)

    def candidates(count):
        metrics(1, 10)
        holds = ",".join(f"{n}s" for n in range(20 + (count > LIMITS.tune_candidates)))
        return *tune[:-1], holds, "--thresholds", ",".join(map(str, range(1000))), rules

    both_sides("candidates", LIMITS.tune_candidates, candidates, "limit")


def requests():
    with servers.service(Path.cwd(), "--db", "served.db", preexec_fn=capped) as service:

        def post(what, content, status):
            began = time.monotonic()
            reply = servers.http.post(service.url + PATH, content=content, timeout=120)
            report(what, reply.status_code == status, began, reply.text)

        for extra in (0, 1):
            size = LIMITS.body_bytes + extra
            post(f"a body's bytes: {size:,}", json.dumps(alert(1)).ljust(size), (200, 413)[extra])
            batch = [alert(n, n + 1, f"R{n % 400}") for n in range(MAX_BATCH + extra)]
            post(f"events in a request: {len(batch):,}", json.dumps(batch), (200, 422)[extra])
        post("4,000 incidents", json.dumps([incident(n, n + 1) for n in range(4000)]), 200)
        began, query = time.monotonic(), {"alerts": True, "at": at(5000)}
        with servers.http.stream("GET", service.url + "/api/v1/report", params=query) as reply:
            size = sum(map(len, reply.iter_bytes()))
        peak = megabytes(service.process, "VmHWM")
        report(f"a report of {size >> 20} MB, from {peak:.0f} MB of memory", peak < 500, began)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("events", "files", "replays", "requests"):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write("none.json", ["[]"])
            globals()[name]()
    sys.exit(bool(failures))

"""Small generated histories, one value every five minutes."""

import numpy as np

from tests.support.data import T0, incident

STEP, DAYS = 5, 15
LENGTH = DAYS * 1440 // STEP
FIRE = incident(9000, 9120, title="Fire", labels={"host": "nas"})


def series(*bumps, level=40.0, seed=0):
    """Bumps are (minute, length, value)."""
    values = level + np.random.default_rng(seed).normal(0, 1, LENGTH).round(1)
    for minute, length, value in bumps:
        values[minute // STEP : (minute + length) // STEP] = value
    return values


def bursts(value, lengths=(5, 10), seed=1, count=45):
    """At random times, and none near the fire."""
    chance = np.random.default_rng(seed)
    slots = chance.choice(np.arange(0, DAYS * 1440, 120), count, False)
    return [
        (int(slot + chance.integers(60)), int(chance.choice(lengths)), value)
        for slot in slots
        if abs(slot - 9000) > 300
    ]


def nightly(value, length=70, minute=120):
    return [(day * 1440 + minute, length, value) for day in range(DAYS - 1)]


def metrics_file(metrics):
    """From {"metric@instance": values}."""
    rows = (
        f"{T0 // 1000 + n * STEP * 60},{name.replace('@', ',')},{value}\n"
        for name, values in metrics.items()
        for n, value in enumerate(values.tolist())
        if not np.isnan(value)
    )
    return "time,metric,instance,value\n" + "".join(rows)

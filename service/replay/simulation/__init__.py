"""The third segment of a replay: simulated failures in a copy of a calm stretch."""

"""Simulated failures: what each does to a copy of the samples, and what came of it."""

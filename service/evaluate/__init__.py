"""The `evaluate` use case: scoring any detector from a table of its results."""

"""Use cases that score the stored events."""

"""The running service: its state, jobs and queue of runs."""

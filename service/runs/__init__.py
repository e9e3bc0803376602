"""Replays and tunings inside the service: queued, and run in a process of their own."""

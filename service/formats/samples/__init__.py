"""Samples in files, servers' replies and snapshots."""

"""Replays and tunings: fetching what they need, and shaping their results."""

"""Alerting and recording rules as values."""

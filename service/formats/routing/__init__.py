"""Alertmanager's configuration."""

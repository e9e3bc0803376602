"""Alertmanager, simulated: from firings to the messages that people get."""

"""Precision, recall and F1 for Prometheus alert rules."""

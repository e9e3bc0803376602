"""Incidents, alerts and maintenance in files and request bodies."""

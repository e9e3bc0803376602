"""Inferring which alert belongs to which incident, and which rule answers for it."""

"""Use cases that run rules against history."""

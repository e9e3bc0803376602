"""Use cases that change or list what is stored."""

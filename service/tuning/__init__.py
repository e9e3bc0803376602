"""Use cases that search for a better rule, or score any detector."""

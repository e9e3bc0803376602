"""The search for a better rule, and the honest estimate of how good it is."""

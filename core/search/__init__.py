"""The search for a better rule, which `tune` and `advise` share."""

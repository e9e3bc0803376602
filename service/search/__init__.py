"""What `tune` and `advise` both need of a rule: its signal, and the firings to protect."""

"""Rules in files, Helm values and servers' replies."""

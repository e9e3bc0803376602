"""Rules that come from a Helm chart, and are changed through its values."""

"""The demo: a generated month in the life of a homelab."""

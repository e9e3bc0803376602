"""Results as JSON, text and metrics."""

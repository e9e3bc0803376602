"""Schema migrations, applied at start-up."""

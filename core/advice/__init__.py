"""What to change in a rule, and which series tell of an incident."""

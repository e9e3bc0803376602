"""Use cases that say what to change: one patch for a rule set, and a rule for an incident."""

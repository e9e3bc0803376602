"""Whether a change to a rule set is safe: each side's outcome, their comparison, and the check."""

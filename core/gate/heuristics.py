"""Every threshold that the comparison of two rule sets goes by, with its reason."""

from alertscore.core.times import MINUTE

# An alert that comes no more than this later still counts as the same catch.
MAX_DELAY = 10 * MINUTE

"""The judgements that advice goes by, each with its reason.

They were chosen with the generated homelab and one set of real servers in view. What counts as a
habit is in `core/tuning/heuristics.py`.
"""

from alertscore.core.times import DAY, HOUR, MINUTE

# Edits against noise

# The values of `for` that people write. A long one starts again at every dip, so it may hide an
# outage of any length. Beyond what the drills allow, it is only offered as a choice.
LONGER_HOLDS = [minutes * MINUTE for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 120)]
# The windows that people average over. None is tried that is so many times as long as the habit.
WINDOWS = [minutes * MINUTE for minutes in (10, 15, 20, 30, 45, 60)]
WINDOW_LENGTHS = 4
# An average over more than this delays every alert by so much that leaving out hours hides less.
LONG_WINDOW = 30 * MINUTE
# An average goes on after its series has ended. With a `for` this short, the rule as it was would
# have fired for nearly any such series too.
BRIEF_HOLD = 5 * MINUTE
# A limit is the roundest number that lies between these shares of the habit's height above its
# highest peak.
LEAST_LEVEL_MARGIN = 0.03
MOST_LEVEL_MARGIN = 0.15
# Where a firing that must be kept lies among the habit's, limits are tried that hold less of it.
COVERED_SHARES = (1, 0.75, 0.5)
# Limits are fitted to so many of a rule's largest habits, alone and in pairs.
MOST_TARGETS = 6
# A rule that is off at more times of the day than this is hard to read.
MOST_QUIET_RUNS = 2
# With at most so many events in its range, a few errors make any ratio. A floor lies so many
# times above the habit's traffic.
LOW_TRAFFIC = 30
FLOOR_MARGIN = 2
# An edit that removes less than this share of the noise, or fewer firings, is not worth a review.
LEAST_SHARE_REMOVED = 0.2
FEWEST_REMOVED = 2
# A bolder edit has to remove this share of all the firings that caught nothing.
BOLDER_SHARE = 0.5
# The plainer of two edits is taken if it removes this share of what the other does.
ABOUT_AS_MUCH = 0.85
# With more values than this, a matcher no longer reads like something that an operator wrote.
MOST_VALUES = 6
# An edit is taken back if its habit has not shown for so long, which is two of its weekly turns.
HABIT_GONE = 14 * DAY - HOUR
# Sharper rules

# A new threshold must still catch the incidents if it is moved back by this share of the way, and
# a new `for` if it is so many times as long. What only just catches one would miss the next.
THRESHOLD_MARGIN = 0.25
HOLD_MARGIN = 1.5
# A number is what someone meant by trouble, so moving it across its whole range weighs as much as
# halving `for` so many times.
THRESHOLD_WEIGHT = 4
# About so many more sensitive thresholds are tried.
SHARPER_THRESHOLDS = 24
SHORTER_HOLDS = [minutes * MINUTE for minutes in (0, 1, 2, 3, 5, 10, 15, 20, 30, 45, 60)]
# A condition that keeps breaking off is bridged over one of these. Kubernetes backs off for five
# minutes at most.
BRIDGES = [minutes * MINUTE for minutes in (5, 10, 15)]
# How likely it may be, over all of the rules, that firings at random times would catch as much.
CATCH_CHANCE = 0.05
# The range for `increase` on a counter that was compared as it is, beyond the rule's `for`.
INCREASE_RANGE = 10 * MINUTE
# A range that holds too few samples for a rate is tried at these multiples.
WIDER_RANGES = (2, 5)
SHORT_RANGE = 2 * MINUTE

# Flapping

KEEPS = [minutes * MINUTE for minutes in (5, 10, 15, 20, 30, 45, 60, 120)]
# `keep_firing_for` must bridge the gaps with only this share of its length.
KEEP_MARGIN = 0.75

# Selectors that stopped matching

# A target can be away for some hours and return.
GONE_FOR = 12 * HOUR
# One series succeeds another if it begins this near to the other's end, as across an upgrade.
SUCCESSION = HOUR

# New rules

# Rules are drafted for uncaught incidents among so many of the latest. Each takes a search.
LATEST_INCIDENTS = 12
# A draft with more false alarms than this is not worth showing...
MOST_DRAFT_FALSE_ALARMS = 3
# ...and one is recommended only if it had none in at least so long.
QUIET_FOR = 3 * DAY

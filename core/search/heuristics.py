"""The thresholds that the search for a better rule goes by, each with its reason.

They were chosen with the generated homelab and one set of real servers in view.
"""

import math

from alertscore.core.inference.heuristics import TIME_TOLERANCE
from alertscore.core.times import DAY, HOUR, MINUTE, Millis

# The lengths that people write in a rule: for `for`, for `keep_firing_for`, and in a range.
_USUAL_MINUTES = (0, 1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 120)


def usual_lengths(shortest: Millis = 0, longest: Millis = 2 * HOUR) -> list[Millis]:
    """The lengths that people write, between two bounds."""
    return [n * MINUTE for n in _USUAL_MINUTES if shortest <= n * MINUTE <= longest]


# The values of `for` that a tuning tries, as far as an alert is still worth having that late.
HOLDS = [minutes * MINUTE for minutes in (0, 1, 2, 5, 10, 15, 30)]
# Enough to show a spread, and few enough that each test part still holds incidents.
TIME_FOLDS = 4
# At this F1 there are eight misses or false pages for each catch, so no setting is worth having.
USELESS_F1 = 0.2
# Alerts are slid to so many other times. Beating all of them has a chance of 1 in 40.
SHIFTS = 39
# A slide by less than this share of the window, either way round, barely moves the alerts.
SMALLEST_SHIFT = 0.05
# Incidents are rare, so the thresholds worth trying lie in the tail of a series' values.
TAIL_QUANTILES = (0.9, 0.97, 0.99, 0.997, 0.999)
# Besides those, about so many round numbers lie between the typical value and the most extreme.
# As many are tried for a sharper rule.
THRESHOLD_STEPS = 20
# What operators compare a z-score with, and a value's ratio to its own average.
Z_SCORES = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15)
RATIOS_ABOVE = (1.25, 1.5, 2, 3, 5, 10)
RATIOS_BELOW = (0.8, 0.6, 0.4, 0.2, 0.1)
# Averages are tried over the first two of these that hold enough samples to smooth anything.
SMOOTHING_WINDOWS = [minutes * MINUTE for minutes in (10, 30, 180, 720)]
FEWEST_SMOOTHED = 3
# A series' own baseline needs so many samples, and a history that is so many times as long.
FEWEST_IN_BASELINE = 20
BASELINES_IN_HISTORY = 3

# Habits

# Three days can be one bad week. A habit is new, or has ended, beside a clean stretch as long.
FEWEST_HABIT_DAYS = 4
# A few firings at scattered times look just like a few outages, and on real servers they often
# are. So without a schedule a rule's habits must have twice the least number of firings...
FEWEST_UNSCHEDULED = 2 * FEWEST_HABIT_DAYS
# ...and each must be matched on two other days, so that two outages cannot vouch for each other.
UNSCHEDULED_SIMILAR_DAYS = 2
# A firing is "about as high" as another up to this share of that one's height above the usual
# value, and "about as long" up to this multiple of its length.
ABOUT_AS_HIGH = 0.1
LONGER_BY = 1.5
# What lasts longer than this is a state, not a burst or a job.
LONGEST_HABIT = 12 * HOUR
# A job starts within minutes of its time, and a daily peak in load within hours.
SCHEDULE_TOLERANCES = (TIME_TOLERANCE, HOUR, 2 * HOUR)
# A start this near to a routine's others is part of it. The change of clocks moves it so far.
SCHEDULE_DRIFT = HOUR
# Chance must give such a run of days less than once in so many. Inference asks for more, since a
# firing that it calls routine can never be a catch.
SCHEDULE_SURPRISE = math.log(50)
# Bursts are a habit of the fleet if they come on so many separate occasions.
FEWEST_IN_FLEET = 2 * FEWEST_UNSCHEDULED
# A habit's growth must be too steady for chance: VERY_UNLIKELY, or only UNLIKELY with at most so
# many days, which can never show more.
SHORT_TREND_DAYS = 5

# Edits against noise

# A long `for` starts again at every dip, so it may hide an outage of any length. Beyond what the
# drills allow, it is only offered as a choice.
LONGER_HOLDS = usual_lengths(MINUTE)
# The windows that people average over. Each takes a query of the whole history.
# None is tried that is so many times as long as the habit.
WINDOWS = [minutes * MINUTE for minutes in (10, 15, 20, 30, 60)]
WINDOW_LENGTHS = 4
# A limit is the roundest number that lies between these shares of the habit's height above its
# highest peak.
LEAST_LEVEL_MARGIN = 0.03
MOST_LEVEL_MARGIN = 0.15
# Where a firing that must be kept lies among the habit's, limits are tried that hold less of it.
COVERED_SHARES = (1, 0.75, 0.5)
# Limits are fitted to so many of a rule's largest habits, one at a time.
MOST_TARGETS = 6
# A rule that is off at more times of the day than this is hard to read.
MOST_QUIET_RUNS = 2
# With at most so many events in its range, a few errors make any ratio.
LOW_TRAFFIC = 30
# An edit that removes less than this share of the noise, or fewer firings, is not worth a review.
LEAST_SHARE_REMOVED = 0.2
FEWEST_REMOVED = 2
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
# A threshold says what its author meant by trouble, so it is changed less readily than `for`.
# Moving it across its whole range counts as much as halving `for` so many times.
THRESHOLD_WEIGHT = 4
# A condition that keeps breaking off is bridged over one of these. Kubernetes backs off for five
# minutes at most.
BRIDGES = usual_lengths(5 * MINUTE, 15 * MINUTE)
# The range for `increase` on a counter that was compared as it is, beyond the rule's `for`.
INCREASE_RANGE = 10 * MINUTE
# A range that holds too few samples for a rate is tried at these multiples.
WIDER_RANGES = (2, 5)
SHORT_RANGE = 2 * MINUTE

# Flapping

KEEPS = usual_lengths(5 * MINUTE)

# Selectors that stopped matching

# A target can be away for some hours and return.
GONE_FOR = 12 * HOUR
# One series succeeds another if it begins this near to the other's end, as across an upgrade.
SUCCESSION = HOUR

# New rules

# Rules are drafted for uncaught incidents among so many of the latest. Each takes a search.
LATEST_INCIDENTS = 12
# A draft is recommended only if it had no false alarm in at least so long.
QUIET_FOR = 3 * DAY

"""The judgements that a search goes by, each with its reason."""

from alertscore.core.times import HOUR, MINUTE

# The values of `for` that people write, as far as an alert is still worth having that late.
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
THRESHOLD_STEPS = 20
# What operators compare a z-score with, and a value's ratio to its own average.
DEVIATIONS = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15)
TIMES = (1.25, 1.5, 2, 3, 5, 10)
FRACTIONS = (0.8, 0.6, 0.4, 0.2, 0.1)
# Averages are tried over the first two of these that hold enough samples to smooth anything.
SMOOTHING_WINDOWS = [minutes * MINUTE for minutes in (10, 30, 180, 720)]
FEWEST_SMOOTHED = 3
# A series' own baseline needs so many samples, and a history that is so many times as long.
FEWEST_IN_BASELINE = 20
BASELINES_IN_HISTORY = 3

# Habits. These were chosen with the generated homelab and one set of real servers in view.

# Three days can be one bad week.
FEWEST_HABIT_DAYS = 4
# Any two firings are some period apart. It takes a third to make a schedule.
FEWEST_SCHEDULED = 3
# A few firings at scattered times look just like a few outages, and on real servers they often
# are. So without a schedule a rule's habits must have twice the least number of firings...
FEWEST_UNSCHEDULED = 2 * FEWEST_HABIT_DAYS
# ...and each must be matched on two other days, so that two outages cannot vouch for each other.
UNSCHEDULED_WITNESSES = 2
# A firing is "about as high" as another up to this share of that one's height above the usual
# value, and "about as long" up to this multiple of its length, plus the slack of an evaluation.
ABOUT_AS_HIGH = 0.1
ABOUT_AS_LONG = 1.5
LENGTH_SLACK = MINUTE
# What lasts longer than this is a state, not a burst or a job.
LONGEST_HABIT = 12 * HOUR
# A job starts within the hour, and a daily peak in load within a few.
DAILY_WIDTHS = (HOUR, 2 * HOUR, 4 * HOUR, 6 * HOUR)
WEEKLY_WIDTH = HOUR
# How likely it may be that firings at random times would look as regular.
SCHEDULE_CHANCE = 0.05
# A start this near to the others is part of their schedule. The change of clocks moves it so far.
SCHEDULE_DRIFT = HOUR
# Beyond half of the day, the clock says little.
WIDEST_SCHEDULE = 12 * HOUR
# Logs are late. A firing this near to an incident that nothing caught may be its catch.
LATE_LOG = 2 * HOUR

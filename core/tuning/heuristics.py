"""The judgements that a search goes by, each with its reason."""

from alertscore.core.times import MINUTE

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

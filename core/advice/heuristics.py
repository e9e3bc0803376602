"""The judgements that advice goes by, each with its reason.

They were chosen with the generated homelab and one set of real servers in view. What counts as a
habit is in `core/tuning/heuristics.py`.
"""

from alertscore.core.times import DAY, HOUR, MINUTE

# Exclusions

# The lengths that people write.
LENGTHS = [
    minutes * MINUTE
    for minutes in (1, 2, 3, 5, 10, 15, 20, 25, 30, 40, 45, 60, 75, 90, 120, 150, 180, 240, 300)
] + [hours * HOUR for hours in (6, 8, 10, 12, 15, 18)]
# An exclusion lasts so many times as long as the habit's longest firing, since next week's may be
# longer. One that is tied to some hours leaves less unwatched, so it can afford more.
LENGTH_MARGIN = 1.25
SCHEDULED_LENGTH_MARGIN = 1.5
# Its level is the roundest number that lies between these shares of the habit's height above its
# highest peak.
LEAST_LEVEL_MARGIN = 0.03
MOST_LEVEL_MARGIN = 0.15
# Ratios and percentages end here, and an outage often pins them there. A limit stays below.
CEILINGS = (1.0, 100.0)
# A job does not start on the minute.
HOURS_MARGIN = 15 * MINUTE
# Where a firing that must be kept lies among the habit's, lower levels are tried: these quantiles
# of its peaks.
LOWER_LEVELS = (0.75, 0.5)
# An exclusion that removes less than this share of its habit, or fewer firings, is not worth it.
LEAST_SHARE_REMOVED = 0.25
FEWEST_REMOVED = 2
# Series share one exclusion if their habits' heights and lengths are within these multiples.
LIKE_HEIGHT = 1.25
LIKE_LENGTH = 2
# Beyond these, an expression no longer reads like something that an operator wrote.
MOST_VALUES = 6
MOST_EXCLUSIONS = 12
# Tunnels, bridges and loop devices carry no hardware that could fail, so one that is noisy on every
# host may be left out altogether.
DEVICE_LABELS = ("device", "interface", "dev", "ifName")
VIRTUAL_DEVICE = (
    r"(tun|tap|wg|zt|tailscale|veth|docker|br-|virbr|cali|cni|flannel|lxc|vnet|loop|zram).*|lo"
)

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

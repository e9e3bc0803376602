"""Every threshold that drills go by, with its reason. The search for edits shares some."""

from alertscore.core.times import DAY, HOUR, MINUTE

# What is so many times as high, as long or as frequent is clearly more than what is usual: a
# failure at full force beside a habit, a habit that has grown, or a floor above a habit's traffic.
CLEARLY_MORE = 2
# What is so many times as much as a habit is no part of it: a day of outage, or a lasting breach.
FAR_MORE = 4
# A failure that outlasts its rule's `for` by no more than this is a blip.
BLIP = 5 * MINUTE

# The calm stretch. An hour holds a few scrapes of the slowest exporters, and is cheap to read.
CALM_LENGTH = HOUR
# It is sought no further back than this, so that it has today's targets.
CALM_SEARCH = DAY

# Every subject is drilled if that makes at most so many drills. Otherwise one of each kind is.
MOST_DRILLS = 200
# A rule is watched for its range and its `for`, and then for so many evaluations more...
SPARE_EVALUATIONS = 10
# ...but an outage that only shows after a day of averaging has not been noticed in any useful way.
LONGEST_RANGE = DAY
# A rule that needs more series than this is tried on those that go with one changed series.
MOST_SERIES = 300
# With more samples than this, one rule in one drill would take over a second. It is left out.
MOST_SAMPLES = 3_000_000

# An alert that the calm stretch raises too counts only if it lasts this much longer.
OUTLASTS_CALM = 10 * MINUTE
# Detection is slow after this long. It is twice the longest `for` that is usual.
SLOW = 30 * MINUTE
# Hours are called unwatched if a failure goes unnoticed or untold for longer than this.
UNWATCHED = HOUR

# So many of the latest incidents are drilled again.
PAST_INCIDENTS = 5
# The first hours decide whether an incident is caught.
LONGEST_PAST_INCIDENT = 3 * HOUR
# A series departs from calm if it leaves its range by that range's width, and by this share of its
# usual value, since a steady series has no width to speak of.
DEPARTURE_SHARE = 0.1

# A rule's own breach. Values are multiplied by these, the mildest first.
STEPS_UP = (2, 4, 16, 256, 2**16, 2**32)
STEPS_DOWN = (1 / 2, 1 / 8, 1 / 128, 0)
# Between the last step that does not fire and the first that does, so many more are tried, twice.
FINER_STEPS = 7
REFINEMENTS = 2
# A breach goes this much further than it must, so that noise in other series does not undo it.
BREACH_MARGIN = 1.02
# A severe breach goes so many times as far, which shows a limit that has an upper end.
SEVERE = 4
# A share is not taken past so many times its whole, so `used / total > 80` is never made to fire.
LARGEST_SHARE = 10
# So many subjects are tried to show that a rule can fire, and so many where it was edited.
PROOF_SUBJECTS = 4
GATE_SUBJECTS = 12
# Where a rule has a habit, a breach lasts long enough between two dips for any `for` that the
# advice may write, and so long that one dip barely moves an average.
LONGEST_SAFE_HOLD = 15 * MINUTE
SAMPLES_BETWEEN_DIPS = 19

# With less room than this share of its height below the ceiling, a habit has reached it. A breach
# must then outlast the habit, or go on beyond the hours that are left out.
LEAST_ROOM = 0.02
# A rule that is off for longer than this each day is no longer watching.
MOST_QUIET_HOURS = 8

# An unrelated alert that inhibits a drill for this share of the history has cost real cover.
INHIBITED_SHARE = 0.05
# To estimate that share, the inhibiting rules are evaluated so many times over the history.
INHIBITION_SAMPLES = 700

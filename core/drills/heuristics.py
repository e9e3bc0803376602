"""Every threshold that drills go by, with its reason."""

from alertscore.core.times import DAY, HOUR, MINUTE

# The calm stretch. An hour holds a few scrapes of the slowest exporters, and is cheap to read.
CALM_LENGTH = HOUR
# It is sought no further back than this, so that it has today's targets.
CALM_SEARCH = DAY
# Troubles begin before their log says, and linger after.
CALM_MARGIN = 30 * MINUTE

# Up to so many drills, every subject is tried. Beyond, one of each kind.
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
# A series departs from calm if it leaves its range by so many times that range's width...
DEPARTURE_WIDTHS = 1
# ...and by this share of its usual value, since a steady series has no width to speak of.
DEPARTURE_SHARE = 0.1
# It must do so for this share of the incident, which a burst that came by chance does not.
DEPARTURE_LASTING = 0.5

"""Every threshold that inference goes by, with its reason.

They are judgements, not measurements, and were chosen with the generated homelab of `tests/lab` in
view. Limits that only bound memory, time or a drawing's size stay beside the code that they bound.
"""

import math

from alertscore.core.times import DAY, HOUR, MINUTE, SECOND, WEEK

# What chance would give less often than this is not taken for chance.
UNLIKELY = 0.05
# Weak kinds of evidence, and what is tested many times over, must be this unlikely.
VERY_UNLIKELY = 0.01
# Any two things can line up by chance, and it takes a third to make a pattern. That goes for a
# rule's catches and false alarms, a routine's starts, a storm's alerts, a duplicate's occasions, a
# countdown's falls, and the days and series of a habit.
FEWEST_FOR_PATTERN = 3
# What holds more often than not is the explanation: a schedule of a rule's alerts, a job of the
# days that it need not all set a rule off on, and an incident of a breach that lasts through it.
MAJORITY = 0.5
# Without inference each rule is blamed for every incident, until the user says which are its own.
# That can be asked for a few rules, and gives exact recall. Nobody does it for a whole rule set.
FEWEST_RULES_IN_SET = 5

# Times

# Times this close are "the same", because a log of incidents is written from memory.
TIME_TOLERANCE = 20 * MINUTE
# How far off such a time usually is. No alert can be said to fit an incident better than this.
USUAL_LOG_ERROR = TIME_TOLERANCE // 2
# Logs are late. A firing this near to an incident that nothing caught may be its catch.
LATE_LOG = 2 * HOUR
# The share of time without incidents is rounded up to tenths. When it changes every rule is
# judged again, which one more incident should seldom cause.
QUIET_SHARE_STEPS = 10

# A slow signal is slow in everything. So a gap in a firing is bridged, and a warning may outlast
# its incident, by this share of the firing's own length.
LENGTH_TOLERANCE = 0.25

# With less quiet time than this, an alert has little chance of missing every incident.
FEWEST_QUIET_SHARE = 0.3

# Flap groups and occasions

# An outage can hide a series that would have gone on firing, so gaps are bridged, but none that is
# longer than this. Firing on and off also counts anew after so long.
LONG_GAP = 6 * HOUR
# A rule is rare, and so unlikely to meet an incident by coincidence, if it fires outside incidents
# at most once a week. A short history says little about a rate, so this many are always allowed.
# A drafted rule is only worth showing if it is rare too.
RARE_OCCASIONS = 3
# Rules turn noisy and get fixed, so a rate is taken over this much time around each alert. Over a
# whole year, the quiet months would make the alerts of a noisy month seem rare.
RATE_SPAN = 6 * WEEK

# Linking an alert to an incident

# The alert of a rule that is not rare is linked only if a coincidence is UNLIKELY.
# Lasting for a part of the incident is weaker evidence than fitting both its edges, and merely
# following it must be VERY_UNLIKELY.
LASTS_CHANCE = UNLIKELY / 2
# A subject that has never fired for nothing still might. It is taken to have done so this often.
UNSEEN_FIRINGS = 0.5
# A rule is correlated with incidents if it met so many on their own subjects that chance is
# VERY_UNLIKELY. Then each such alert is linked that is more likely due to the incident than not.
CORRELATED_CHANCE = 0.5
# A firing that covers less of an incident than this is a blip, as a chatty rule makes anyway.
LASTING_SHARE = 1 / 3
# Lengths vary, so one firing or gap counts as "as long" as another from this share of its length.
ABOUT_AS_LONG = 0.8
# Alerts of one rule that start within this of each other are a storm, if they make a pattern and
# are more than the rule has ever had outside incidents.
STORM_WINDOW = 2 * MINUTE

# A firing is beyond its series' habit if it is so many times as long as any other, and this long.
BEYOND_HABIT = 3
SHORTEST_BEYOND_HABIT = 30 * MINUTE

# Early warnings

# A disk can take days to fill. An alert that has stood for longer warns of nothing in particular.
EARLIEST_WARNING = 3 * DAY
# A warning has to resolve with its incident. However slow it is, it may outlast it by no more.
LONGEST_LINGERING = 3 * HOUR

# Aftermath

# Recovery sets off alerts of its own, such as a reboot or a clock that is off, for about so long.
# Until then, an incident still disturbs the rules.
AFTERMATH = 30 * MINUTE
# A condition that begins after this share of an incident, and near its end, is the recovery.
LATE_SHARE = 0.6
# In an incident shorter than this, rough times cannot tell its start from its end.
BRIEF_INCIDENT = TIME_TOLERANCE // 4

# Stuck alerts

# Nobody leaves a real problem alone for this long.
STUCK = 2 * DAY
# In a shorter history it is enough to fire for nearly all of it...
STUCK_SHARE_OF_HISTORY = 0.9
# ...but not for less than this, which one long job can explain.
SHORTEST_STUCK = 6 * HOUR
# A flap group that fires for less of its length than this is flapping, not stuck.
STUCK_FIRING_SHARE = 0.8

# Routine

# A start is compared with so many days on either side, so that a schedule may begin or end.
DAYS_COMPARED = 7
# Every start is tested, so chance must give such a run of days less than once in a thousand.
DAILY_SURPRISE = math.log(1000)
# A weekly run is followed for so many weeks on either side, about the history that servers keep.
WEEKS_COMPARED = 4

# Findings

# One miss may be an incident that was not the rule's to catch.
FEWEST_MISSES = 2
# A series may fairly return once or twice in an incident. So many firings are flapping.
FLAPS = 4
# A finding names one subject only if it has this share of the alerts, or it would mislead.
MAIN_SUBJECT_SHARE = 2 / 3

# Duplicates

# A rule that starts later than this after another is telling of something new.
LONGEST_DUPLICATE_LAG = 2 * HOUR
# The duplicate must repeat this share of the other rule's alerts on its subjects. With less, it is
# the more selective of the two, and perhaps the better.
DUPLICATED_SHARE = 0.8
# Rules that read the same metric are likely duplicates, so few occasions will do. Other rules
# need FEWEST_FOR_PATTERN, and must resolve together too.
FEWEST_ON_ONE_METRIC = 2

# Near misses

# With fewer samples of calm time than this, its upper quantile is a guess.
FEWEST_CALM_SAMPLES = 100
# A value is unusual above this quantile of calm time. The maximum would be set by one spike.
CALM_QUANTILE = 0.995
# It must be unusual for this share of the incident, which a spike is not.
UNUSUAL_SHARE = 0.25
# A condition that keeps breaking off under `for` saw an incident if it held for most of it, and
# otherwise holds for no more than this share of the time.
USUAL_BREACH_SHARE = 0.02
# The first look asks whether UNUSUAL_SHARE of the incident came this much of the way to the
# threshold. The full test asks for half of the way, but the first look has only the hours before
# to tell what is usual, and must not reject too much.
FIRST_LOOK_APPROACH = 0.25

# Countdowns, in hourly values

# Time left rises only when it is renewed, which is seldom.
MOST_RENEWALS = 2
# A day of values, with a few falls in it, is the least that shows a steady rate.
FEWEST_COUNTDOWN_HOURS = 24
# The rate may be off the clock's by this factor either way, since whole days fall in steps.
CLOCK_RATE_ERROR = 1.25
# The units in which an age or a countdown is given.
CLOCK_UNITS = (SECOND, MINUTE, HOUR, DAY, WEEK)

"""The scoring page, followed to the letter: every pair compared, every minute looked at."""

from msgspec.structs import replace

from alertscore.core.record.events import Incident
from alertscore.core.times import MINUTE


def _plain(labels):
    return {n: v.split(":")[0] if n == "instance" else v for n, v in labels.items()}


def recount(rule, alerts, incidents, maintenance, settings, at, window, replayed=False):
    """A replay knows all that happened, so nothing in it waits to settle."""
    settle = 0 if replayed else settings.settle

    def is_settled(i):
        end = i.start + settings.open_incident_limit if i.end is None else i.end
        return at >= (end if replayed else i.start + settle)

    def end_of(event):
        if event.end is None and isinstance(event, Incident):
            return min(at, event.start + settings.open_incident_limit)
        return at if event.end is None else min(at, event.end)

    def agree(one, other):
        one, other = _plain(one.labels), _plain(other.labels)
        return all(one[n] == other[n] for n in one.keys() & other.keys() - settings.ignore_labels)

    def left_out(event):
        return (
            getattr(event, "verdict", None) == "ignore"
            or event.start < (settings.since or 0)
            or any(
                m.start <= event.start <= end_of(m)
                and _plain(m.labels).items() <= _plain(event.labels).items()
                for m in maintenance
            )
        )

    def is_responsible(i):
        covered = settings.covers.matches(i.labels) if settings.covers else not i.rules
        return not left_out(i) and (rule in i.rules or covered)

    def matches(a, i):
        timely = i.start - settings.lead <= a.start <= end_of(i) + settings.grace
        return timely and agree(a, i) and a.verdict != "noise"

    alerts = [a for a in alerts if a.start <= at and not left_out(a)]
    alerts.sort(key=lambda a: (a.start, sorted(a.labels.items())))
    recorded, incidents = incidents, [i for i in incidents if i.start <= at]
    own, implied = [i for i in incidents if is_responsible(i)], []
    for a in alerts:
        if a.verdict == "real" and not any(matches(a, i) for i in own):
            earlier = next((n for n, i in enumerate(implied) if matches(a, i)), None)
            if earlier is None:
                implied.append(Incident(start=a.start, end=end_of(a), labels=a.labels))
            else:
                implied[earlier] = replace(
                    implied[earlier], end=max(implied[earlier].end, end_of(a))
                )
    own += implied
    firsts = [next((a for a in alerts if matches(a, i)), None) for i in own]
    caught = [(i, a) for i, a in zip(own, firsts, strict=True) if a]
    missed = [i for i, a in zip(own, firsts, strict=True) if not a and is_settled(i)]

    def outcome(a):
        if a.verdict == "noise":
            return "false"
        if any(a is first for first in firsts):
            return "hit"
        if any(matches(a, i) for i in own):
            return "repeat"
        if any(matches(a, i) for i in incidents):
            return "collateral"
        if at < a.start + settle:
            return "pending"
        assumed = settings.unmatched == "false_alarm" or (
            settings.unmatched == "auto" and (recorded if replayed else incidents)
        )
        return "false" if assumed else "unreviewed"

    def inside(event):
        return at - window < event.start <= at

    outcomes = [outcome(a) for a in alerts]
    counted = [a for a, o in zip(alerts, outcomes, strict=True) if o in ("hit", "repeat", "false")]
    time = dict.fromkeys(("tp", "fp", "fn", "tn"), 0)
    for minute in range(max(at - window, settings.since or 0), at, MINUTE):
        firing = [a for a in counted if a.start <= minute < end_of(a)]
        wrong = [i for i in [i for i, _ in caught] + missed if i.start <= minute < end_of(i)]
        seen = any(agree(a, i) and a.verdict != "noise" for a in firing for i in wrong)
        time["tp" if seen else "fn" if wrong else "fp" if firing else "tn"] += MINUTE
    timed = [(i, a) for i, a in caught if inside(i) and not any(i is other for other in implied)]
    return {
        "events": (
            sum(inside(i) for i, _ in caught),
            sum(inside(a) and o == "false" for a, o in zip(alerts, outcomes, strict=True)),
            sum(map(inside, missed)),
        ),
        "time": time,
        "outcomes": outcomes,
        "detection": [a.start - i.start for i, a in timed],
        "reset": [
            max(0, max(end_of(a) for a in alerts if matches(a, i)) - i.end)
            for i, _ in timed
            if i.end is not None and i.end <= at
        ],
    }

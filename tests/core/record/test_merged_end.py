from alertscore.core.record.events import Incident
from alertscore.core.record.updates import merged


def test_an_incident_that_is_still_open_has_no_assumed_end():
    whole = merged(Incident(start=1, end=5, end_assumed=True), [Incident(start=2, end=None)])
    assert (whole.end, whole.end_assumed) == (None, False)

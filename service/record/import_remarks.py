"""What a file that is being imported probably did not mean."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from alertscore.core.errors import quoted
from alertscore.core.record.stored import Event
from alertscore.core.times import DAY, Millis
from alertscore.core.wording import counted


def remarks_on_added(added: Sequence[Event], stored: Sequence[Event], now: Millis) -> Iterator[str]:
    """Remarks on the incidents that a file adds to those that were stored."""
    starts: dict[str, list[Millis]] = {}
    for event in sorted(stored, key=lambda event: event.start):
        starts.setdefault(event.title, []).append(event.start)

    def has_twin(event: Event) -> bool:
        alike = starts.get(event.title, [])
        return bisect_left(alike, event.start - DAY) < bisect_left(alike, event.start + DAY)

    if twins := [event for event in added if has_twin(event)]:
        yield (
            f"{counted(len(twins), 'new incident')}, such as {quoted(twins[0].title)}, may be on "
            "record already: one with the same title begins within a day. Check the starts and "
            "the time zone"
        )
    if endless := [event for event in added if event.end is None and event.start < now - DAY]:
        yield (
            f"{counted(len(endless), 'incident')} from over a day ago would still be ongoing; "
            "if that is wrong, add a column `end` or `duration`"
        )

"""What a page says after an action, carried across the redirect."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from alertscore.core.times import SECOND, Millis
from alertscore.service.runtime.service import Service

_KEPT = 50
_DOUBLE_TAP = 5 * SECOND


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    remarks: Sequence[str] = ()
    undo_path: str = ""
    undo: Mapping[str, str] = field(default_factory=dict)  # the form that takes it back


class Notices:
    def __init__(self) -> None:
        self._lock, self._waiting = threading.RLock(), dict[str, Notice]()
        self._last: tuple[object, Millis, Notice] | None = None

    def keep(self, notice: Notice) -> str:
        with self._lock:
            self._waiting[token := secrets.token_hex(6)] = notice
            for stale in list(self._waiting)[:-_KEPT]:
                del self._waiting[stale]
        return token

    def take(self, token: str) -> Notice | None:
        with self._lock:
            return self._waiting.pop(token, None)

    def forget(self) -> None:
        """After a deletion, the same form means to add it again."""
        self._last = None

    def once(self, form: object, now: Millis, action: Callable[[], Notice]) -> Notice:
        """The same form again at once is a double tap, and gets the first one's answer."""
        with self._lock:
            if not (self._last and self._last[0] == form and now - self._last[1] < _DOUBLE_TAP):
                self._last = form, now, action()
            return self._last[2]


_of_service: WeakKeyDictionary[Service, Notices] = WeakKeyDictionary()


def notices(service: Service) -> Notices:
    return _of_service.setdefault(service, Notices())

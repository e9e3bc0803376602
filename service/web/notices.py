"""What a page says after an action, carried across the redirect."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakKeyDictionary

from msgspec import Struct

from alertscore.core.times import SECOND, Millis
from alertscore.service.runtime.service import Service

_KEPT = 50
_DOUBLE_TAP = 5 * SECOND


class Notice(Struct, frozen=True):
    text: str
    remarks: Sequence[str] = ()
    undo_path: str = ""
    undo: Mapping[str, str] = {}  # the form that takes it back

    @classmethod
    def of_edit(cls, text: str, undo: int | None, back: str, remarks: Sequence[str]) -> "Notice":
        """A notice with a button that takes an edit back, if it changed anything."""
        if undo is None:
            return cls(text, remarks)
        return cls(text, remarks, "incident-action", {"action": f"undo {undo}", "back": back})


class Notices:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[str, Notice] = {}
        self._last: tuple[object, Millis, Notice] | None = None

    def keep(self, notice: Notice) -> str:
        """Keep a notice until a page takes it, and return its token. Old ones are dropped."""
        token = secrets.token_hex(6)
        with self._lock:
            self._waiting[token] = notice
            for stale in list(self._waiting)[:-_KEPT]:
                del self._waiting[stale]
        return token

    def take(self, token: str) -> Notice | None:
        """The notice with this token, which is given out only once."""
        with self._lock:
            return self._waiting.pop(token, None)

    def forget(self) -> None:
        """Forget the last form. After a deletion, the same form means to add it again."""
        self._last = None

    def once(self, form: object, now: Millis, action: Callable[[], Notice]) -> Notice:
        """Carry out a form's action. The same form again at once only gets the first answer."""
        with self._lock:
            if self._last:
                last_form, last_time, last_notice = self._last
                if last_form == form and now - last_time < _DOUBLE_TAP:
                    return last_notice
            notice = action()
            self._last = (form, now, notice)
            return notice


_of_service: WeakKeyDictionary[Service, Notices] = WeakKeyDictionary()


def notices(service: Service) -> Notices:
    """A service's notices, made on first use."""
    return _of_service.setdefault(service, Notices())

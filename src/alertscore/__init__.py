"""Precision, recall and F1 for Prometheus alert rules.

The names in `__all__` are the public Python API. `alertscore.core` and `alertscore.service`
are internal, and change without notice.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from alertscore.core.errors import InputError
    from alertscore.service.library import score

__all__ = ["InputError", "score"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: the command line imports this package, and --help needs none of it.
    if name not in __all__:
        raise AttributeError(f"module 'alertscore' has no attribute {name!r}")
    from alertscore.service import library

    return getattr(library, name)

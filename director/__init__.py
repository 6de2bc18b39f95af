"""Does: applies plans to a cloud and its agents. The names in `__all__` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from director.api import Director
    from director.credentials.sources import Sources
    from director.options import Operator, Options
    from planners.errors import DirectorError

__all__ = ["Director", "DirectorError", "Operator", "Options", "Sources"]

_MODULES = {
    "Director": "director.api",
    "DirectorError": "planners.errors",
    "Operator": "director.options",
    "Options": "director.options",
    "Sources": "director.credentials.sources",
}


def __getattr__(name: str) -> object:
    """Import on first use: `director --help` and every agent process import this package, and need none of these."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

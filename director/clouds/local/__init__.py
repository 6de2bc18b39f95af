"""The `local` cloud: a VM is a folder and an agent process with a loopback address."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from director.clouds.local.cloud import LocalCloud

__all__ = ["LocalCloud"]


def __getattr__(name: str) -> Any:
    """Imports the cloud on first use, since planning needs only `defaults`."""
    if name not in __all__:
        raise AttributeError(name)
    from director.clouds.local.cloud import LocalCloud

    return LocalCloud

"""Releases and stemcells as files: finding, checking, unpacking and building them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from director.artifacts.opened import CompiledFile, OpenedRelease, OpenedStemcell
    from director.artifacts.releases import open_release
    from director.artifacts.stemcells import open_stemcell

__all__ = ["CompiledFile", "OpenedRelease", "OpenedStemcell", "open_release", "open_stemcell"]

_MODULES = {"open_release": "releases", "open_stemcell": "stemcells"}


def __getattr__(name: str) -> object:
    """Import on first use: each agent process imports `archives`, and needs none of the rest."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'opened')}"), name)

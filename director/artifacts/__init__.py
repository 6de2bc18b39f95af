"""Releases and stemcells as files: finding, checking, unpacking and building them."""

from typing import TYPE_CHECKING

from planners.lazy import on_first_use

__all__ = ["OpenedRelease", "open_release", "open_stemcell"]

if TYPE_CHECKING:
    from director.artifacts.opened import OpenedRelease
    from director.artifacts.releases import open_release
    from director.artifacts.stemcells import open_stemcell
else:
    __getattr__ = on_first_use(
        __name__, {"OpenedRelease": "opened", "open_release": "releases", "open_stemcell": "stemcells"}
    )

"""A release or stemcell that has been checked. Its paths last as long as the scratch folder it was opened in."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from planners.domain.catalog import Release, Stemcell
from planners.frozen import frozen


@frozen
class CompiledFile:
    """The tarball of a compiled package that a release brings."""

    name: str
    platform: str
    """The `OS/VERSION` of the stemcell that it was compiled on."""
    path: Path


@frozen
class OpenedRelease:
    """A checked release, with the tarballs of its jobs and packages."""

    release: Release
    """The release's metadata. For a release folder its version is empty."""
    commit_hash: str
    uncommitted_changes: bool
    jobs: Mapping[str, Path]
    packages: Mapping[str, Path]
    """The packages' source tarballs, by name.

    An upload leaves out those that the director has. A release folder builds each when it is looked up.
    """
    compiled: tuple[CompiledFile, ...] = ()
    listed_digests: Mapping[Path, str] = field(default_factory=dict)
    """The digest that `release.MF` gives for each tarball. A release folder has none."""
    is_simulated: bool = False
    """Whether its compiled packages are empty, since a simulated cloud made them."""


@frozen
class OpenedStemcell:
    """A checked stemcell, with its image and what its `stemcell.MF` says."""

    stemcell: Stemcell
    image: Path
    cloud_properties: Mapping[str, Any]
    api_version: int | None
    formats: tuple[str, ...]

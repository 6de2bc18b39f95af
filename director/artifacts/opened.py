"""A release or stemcell that has been checked. Its paths last as long as the scratch folder it was opened in."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planners.domain.catalog import Release, Stemcell


@dataclass(frozen=True, slots=True)
class CompiledFile:
    name: str
    platform: str
    """`OS/VERSION` of the stemcell that it was compiled on."""
    path: Path


@dataclass(frozen=True)
class OpenedRelease:
    release: Release
    """The version of a release folder is empty."""
    commit_hash: str
    uncommitted_changes: bool
    jobs: Mapping[str, Path]
    packages: Mapping[str, Path]
    """Source tarballs. An upload leaves out those that the director has. A folder builds each when it is looked up."""
    compiled: tuple[CompiledFile, ...] = ()


@dataclass(frozen=True)
class OpenedStemcell:
    stemcell: Stemcell
    image: Path
    cloud_properties: Mapping[str, Any]
    api_version: int | None
    formats: tuple[str, ...]
